//! Weight gradients in which some units are never or hardly ever active.
//!
//! Training a ReLU layer leaves such units beside others that nearly always are. Then the whole is
//! too dense for skipping zeros, but the thin rows can be summed apart, and the tiles get the rest.

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{Finish, Matrix, Output, Start, density, transpose, vectorized};

use super::blocks::{Blocks, DEPTH_BLOCK};
use super::plan::{Shape, even_part, parts};

/// Rows that are sorted into thin and full at a time.
const GROUP: usize = 256;

/// A row is thin with at most one nonzero in this many. Each costs about three times a tile's step.
const THIN: usize = 5;

/// Narrower products would notice the look at their left factor.
const LEAST_COLS: usize = 128;

pub(super) struct ThinRows {
    blocks: Blocks,
    cell: [usize; 2],
    group: usize,
    pub scratch_len: usize,
}

impl ThinRows {
    /// For a left factor without gaps, and `cell`s of the output. Those don't decide whether there is a plan.
    pub fn plan<T: Float>(
        left: &Matrix<'_, T>,
        right: &Matrix<'_, T>,
        finish: &Finish<'_, T>,
        cell: [usize; 2],
    ) -> Option<Self> {
        let ([rows, depth], is_plain) = (
            left.size,
            matches!(finish.start, Start::Zero) && !finish.relu,
        );
        if !is_plain
            || left.strides != [1, rows]
            || right.strides[1] != 1
            || depth > DEPTH_BLOCK
            || right.size[1] < LEAST_COLS
        {
            return None;
        }
        let group = even_part(cell[0], GROUP, 1);
        let turned = Shape::of(&Matrix::row_major(left.data, rows, depth, depth), right);
        let blocks = Blocks::new::<T>(turned, [group, cell[1]]);
        Some(Self {
            scratch_len: blocks.scratch_len() + group * depth,
            blocks,
            cell,
            group,
        })
    }

    /// Whether enough of the first rows are thin.
    pub fn pays<T: Float>(&self, left: &Matrix<'_, T>) -> bool {
        let [rows, depth] = left.size;
        if density(&left.data[..rows * depth]) > 0.95 {
            return false;
        }
        let counts = &mut [0u32; GROUP][..rows.min(GROUP)];
        vectorized(
            #[inline(always)]
            || {
                for column in left.data.chunks(rows).take(depth) {
                    counts
                        .iter_mut()
                        .zip(column)
                        .for_each(|(count, &x)| *count += u32::from(x != T::ZERO));
                }
            },
        );
        let thin = counts
            .iter()
            .filter(|&&count| count as usize * THIN <= depth)
            .count();
        thin * 16 >= counts.len()
    }

    pub fn run<T: Float>(
        &self,
        left: Matrix<'_, T>,
        right: Matrix<'_, T>,
        output: Output<'_, T>,
        scratch: &mut Scratch<T>,
    ) {
        let (cells, depth) = (output.grid(self.cell[0], self.cell[1]), left.size[1]);
        tl_par::for_each_with(scratch.parts(), cells, |scratch, ([top, col], mut cell)| {
            let [height, cols] = cell.size();
            let right = right.part([0, col], [depth, cols]);
            let (scratch, turned) = scratch.split_at_mut(self.blocks.scratch_len());
            for (first, rows) in parts(height, self.group) {
                transpose(
                    &left.data[top + first..],
                    left.strides[1],
                    turned,
                    depth,
                    depth,
                    rows,
                );
                let (mut full, mut count) = ([0; GROUP], 0);
                for row in 0..rows {
                    let weights = &turned[row * depth..][..depth];
                    if weights.iter().filter(|&&x| x != T::ZERO).count() * THIN <= depth {
                        let terms = weights
                            .iter()
                            .copied()
                            .enumerate()
                            .filter(|&(_, x)| x != T::ZERO);
                        weighted_sum_of_rows(terms, right, cell.row(first + row));
                    } else {
                        turned.copy_within(row * depth..(row + 1) * depth, count * depth);
                        (full[count], count) = (first + row, count + 1);
                    }
                }
                if count > 0 {
                    let (left, output) = (
                        Matrix::row_major(turned, count, depth, depth),
                        &mut cell.select_rows(&mut full[..count]),
                    );
                    self.blocks
                        .run(left, right, Start::Zero.into(), output, scratch);
                }
            }
        });
    }
}

/// Sets `sums` to the sum of the contiguous rows of `matrix` that `terms` name, each times its weight.
pub(super) fn weighted_sum_of_rows<T: Float>(
    terms: impl Iterator<Item = (usize, T)>,
    matrix: Matrix<T>,
    sums: &mut [T],
) {
    let mut terms = terms
        .map(|(row, weight)| {
            (
                weight,
                &matrix.data[row * matrix.strides[0]..][..matrix.size[1]],
            )
        })
        .fuse();
    sums.fill(T::ZERO);
    vectorized(
        #[inline(always)]
        || loop {
            match [terms.next(), terms.next(), terms.next(), terms.next()] {
                [Some(a), Some(b), Some(c), Some(d)] => {
                    let values = a.1.iter().zip(b.1).zip(c.1.iter().zip(d.1));
                    for (sum, ((&w, &x), (&y, &z))) in sums.iter_mut().zip(values) {
                        *sum += (a.0 * w + b.0 * x) + (c.0 * y + d.0 * z);
                    }
                }
                last => {
                    for (weight, row) in last.into_iter().flatten() {
                        sums.iter_mut()
                            .zip(row)
                            .for_each(|(sum, &x)| *sum += weight * x);
                    }
                    return;
                }
            }
        },
    );
}
