//! Cache blocking, as in BLIS: loops over KC of the depth, NC columns and MC rows around the tiles.
//!
//! One operand's block stays in L2 while the other's stream past it. That is the MC×KC block of the
//! lhs if all of a task's rows fit, and otherwise the KC×NC block of the rhs.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Matrix, Output, Rhs, TileEpilogue, matmul_tiles, pack, transpose};

use super::cost::Problem;
use crate::Result;
use crate::parallel::{even_part, for_each_part, parts};

/// The most depth in a block. It fixes the order of the sums, so it is the same on every machine.
pub(super) const KC: usize = 256;

/// The rows of a streamed lhs that are transposed at a time. A multiple of every tile's height.
const STREAMED_MC: usize = 48;

#[derive(Default)]
pub(super) struct Blocking {
    mc: usize,
    nc: usize,
    kc: usize,
    /// The values in a packed block of the rhs.
    packed_len: usize,
    lhs_is_resident: bool,
    packs_lhs: bool,
    pub packs_rhs: bool,
    prefetches_rhs: bool,
}

/// A whole rhs in the order that the tiles read it: for each task's columns, its packed blocks in turn.
pub struct PackedRhs<T> {
    values: Block<T>,
    strip_cols: usize,
    strip_len: usize,
}

impl<T> PackedRhs<T> {
    /// The blocks of the task whose columns start at `col`.
    pub(super) fn strip(&self, col: usize) -> &[T] {
        &self.values[col / self.strip_cols * self.strip_len..][..self.strip_len]
    }
}

impl Blocking {
    /// For rectangles of at most `[height, width]`.
    #[inline]
    pub fn new(problem: &Problem, [height, width]: [usize; 2]) -> Self {
        // A resident block leaves half of L2 to the output and to the streamed one, which is reread
        // for each group of rows, and so should be near the size of L1.
        let (resident_bytes, streamed_bytes) = (problem.machine.l2 / 2, 2 * problem.machine.l1);
        let kc = even_part(problem.depth, KC, 8);
        let line_bytes = kc * problem.value_bytes;
        let (packs_lhs, packs_rhs) = (problem.packs_lhs(), problem.packs_rhs());
        let lhs_is_resident = height.saturating_mul(line_bytes) <= resident_bytes;
        let rhs_bytes = if lhs_is_resident {
            streamed_bytes
        } else {
            resident_bytes
        };
        let nc = match width.saturating_mul(line_bytes) <= rhs_bytes {
            true => width,
            false => even_part(width, rhs_bytes / line_bytes, problem.tile_cols()),
        };
        let rhs_is_large = problem
            .depth
            .saturating_mul(problem.cols * problem.value_bytes)
            > streamed_bytes;
        Self {
            mc: if packs_lhs && !lhs_is_resident {
                STREAMED_MC
            } else {
                height
            },
            nc,
            kc,
            packed_len: usize::from(packs_rhs) * kc * problem.padded(nc),
            lhs_is_resident,
            packs_lhs,
            packs_rhs,
            // A resident block is used long enough to hide its packing, and two wouldn't fit in L2.
            prefetches_rhs: lhs_is_resident && rhs_is_large,
        }
    }

    #[inline]
    pub fn scratch_len(&self) -> usize {
        self.packed_len + usize::from(self.packs_lhs) * self.kc * self.mc
    }

    /// Packs every block of `rhs`, for tasks of `strip_cols` columns.
    pub fn pack<T: Float>(&self, rhs: Matrix<'_, T>, strip_cols: usize) -> Result<PackedRhs<T>> {
        let [depth, cols] = rhs.size;
        let (down, across) = (depth.div_ceil(self.kc), strip_cols.div_ceil(self.nc));
        let strip_len = down * across * self.packed_len;
        let mut values = Block::new(cols.div_ceil(strip_cols) * strip_len)?;
        for_each_part(&mut values, self.packed_len, 1, |start, blocks| {
            for (index, packed) in
                (start / self.packed_len..).zip(blocks.chunks_exact_mut(self.packed_len))
            {
                let (first_col, index) = (
                    index / (down * across) * strip_cols,
                    index % (down * across),
                );
                let (width, end) = (
                    strip_cols.min(cols - first_col),
                    cols.min(first_col + strip_cols),
                );
                // The last strip may have fewer blocks across, and so some to spare.
                let across = width.div_ceil(self.nc);
                let (k, col) = (
                    index / across * self.kc,
                    first_col + index % across * self.nc,
                );
                if k < depth {
                    pack(
                        rhs.part([k, col], [self.kc.min(depth - k), self.nc.min(end - col)]),
                        packed,
                    );
                }
            }
        });
        Ok(PackedRhs {
            values,
            strip_cols,
            strip_len,
        })
    }

    /// `output = epilogue(lhs × rhs)`. `prepacked` is this task's [strip](PackedRhs::strip) of `rhs`.
    pub fn run<T: Float>(
        &self,
        [lhs, rhs]: [Matrix<'_, T>; 2],
        mut prepacked: Option<&[T]>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let (packed_rhs, packed_lhs) = scratch.split_at_mut(self.packed_len);
        let ([all_rows, all_cols], all_depth) = (output.size(), lhs.size[1]);
        for (k, depth) in parts(all_depth, self.kc) {
            let epilogue = epilogue.within(k..k + depth, all_depth);
            for (col, cols) in parts(all_cols, self.nc) {
                let block = rhs.part([k, col], [depth, cols]);
                let rhs = if let Some(packed) = prepacked
                    .as_mut()
                    .and_then(|rest| rest.split_off(..self.packed_len))
                {
                    Rhs::Packed(packed)
                } else if self.packs_rhs {
                    pack(block, packed_rhs);
                    match self.block_to_prefetch([k, col], rhs) {
                        Some(next) => Rhs::PackedWithNext(packed_rhs, next),
                        None => Rhs::Packed(packed_rhs),
                    }
                } else {
                    Rhs::Rows(block.data, block.strides[0])
                };
                for (row, rows) in parts(all_rows, self.mc) {
                    let mut lhs = lhs.part([row, k], [rows, depth]);
                    if self.packs_lhs {
                        if col == 0 || !self.lhs_is_resident {
                            transpose(lhs.data, lhs.strides[1], packed_lhs, depth, depth, rows);
                        }
                        lhs = Matrix::row_major(packed_lhs, rows, depth, depth);
                    }
                    let mut block = output.part(row..row + rows, col..col + cols);
                    matmul_tiles(&lhs.into(), rhs, epilogue.at([row, col]), &mut block);
                }
            }
        }
    }

    /// The block of `rhs` that follows the one at `[k, col]`, if it is worth prefetching.
    fn block_to_prefetch<'a, T>(
        &self,
        [k, col]: [usize; 2],
        rhs: Matrix<'a, T>,
    ) -> Option<Matrix<'a, T>> {
        let [depth, cols] = rhs.size;
        let [k, col] = match col + self.nc < cols {
            true => [k, col + self.nc],
            false => [k + self.kc, 0],
        };
        (self.prefetches_rhs && k < depth)
            .then(|| rhs.part([k, col], [self.kc.min(depth - k), self.nc.min(cols - col)]))
    }
}
