//! How one thread works through its rectangle of a product, a cacheful at a time.

use tl_simd::Float;
use tl_simd::internal::{Finish, Matrix, Output, Right, multiply, pack, panel_width, transpose};

use super::plan::{Shape, even_part, parts};

/// The depth handled at a time. The cut depends on nothing else, so it fixes the order of the sums.
pub(super) const DEPTH_BLOCK: usize = 256;

/// The bytes of the factor that stays: half of a small second-level cache.
const STAYING_BYTES: usize = 256 << 10;

/// The bytes of the right factor packed at a time while the left one stays.
const PASSING_BYTES: usize = 64 << 10;

/// The rows of the left factor copied at a time, where it has to be, while the right one stays.
const PASSING_ROWS: usize = 48;

pub(super) struct Blocks {
    shape: Shape,
    /// The size of a block.
    rows: usize,
    cols: usize,
    depth: usize,
    /// Whether all rows of the left factor stay in the cache as the right one passes by.
    left_stays: bool,
    packs_left: bool,
    packs_right: bool,
}

impl Blocks {
    /// For rectangles of at most `[height, width]`.
    pub fn new<T: Float>(shape: Shape, [height, width]: [usize; 2]) -> Self {
        let depth = even_part(shape.depth, DEPTH_BLOCK, 8);
        let line_bytes = depth * size_of::<T>();
        let (packs_left, packs_right) = (shape.packs_left(), shape.packs_right());
        let left_stays = height.saturating_mul(line_bytes) <= STAYING_BYTES;
        let packed_bytes = if left_stays {
            PASSING_BYTES
        } else {
            STAYING_BYTES
        };
        let cols = match width.saturating_mul(line_bytes) <= packed_bytes {
            true => width,
            false => even_part(width, packed_bytes / line_bytes, panel_width::<T>()),
        };
        Self {
            shape,
            rows: if packs_left && !left_stays {
                PASSING_ROWS
            } else {
                height
            },
            cols,
            depth,
            left_stays,
            packs_left,
            packs_right,
        }
    }

    fn packed_len(&self) -> usize {
        usize::from(self.packs_right) * self.depth * self.shape.padded(self.cols)
    }

    pub fn scratch_len(&self) -> usize {
        self.packed_len() + usize::from(self.packs_left) * self.depth * self.rows
    }

    /// The block of `right` that follows the one at `[k, col]`, if it is worth fetching early.
    fn block_after<'a, T>(
        &self,
        [k, col]: [usize; 2],
        right: Matrix<'a, T>,
    ) -> Option<Matrix<'a, T>> {
        let [depth, cols] = right.size;
        let [k, col] = match col + self.cols < cols {
            true => [k, col + self.cols],
            false => [k + self.depth, 0],
        };
        // A large block is used long enough to hide its packing, and two wouldn't fit in the cache.
        let distant = self.shape.depth * self.shape.cols > STAYING_BYTES / size_of::<T>();
        (self.left_stays && distant && k < depth).then(|| {
            right.part(
                [k, col],
                [self.depth.min(depth - k), self.cols.min(cols - col)],
            )
        })
    }

    pub fn run<T: Float>(
        &self,
        left: Matrix<'_, T>,
        right: Matrix<'_, T>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let (packed, left_rows) = scratch.split_at_mut(self.packed_len());
        let [all_rows, all_cols] = output.size();
        for (k, depth) in parts(self.shape.depth, self.depth) {
            let finish = finish.within(k..k + depth, self.shape.depth);
            for (col, cols) in parts(all_cols, self.cols) {
                let block = right.part([k, col], [depth, cols]);
                let right = if self.packs_right {
                    pack(block, packed);
                    match self.block_after([k, col], right) {
                        Some(next) => Right::PackedBefore(packed, next),
                        None => Right::Packed(packed),
                    }
                } else {
                    Right::Rows(block.data, block.strides[0])
                };
                for (row, rows) in parts(all_rows, self.rows) {
                    let mut left = left.part([row, k], [rows, depth]);
                    if self.packs_left {
                        if col == 0 || !self.left_stays {
                            transpose(left.data, left.strides[1], left_rows, depth, depth, rows);
                        }
                        left = Matrix::row_major(left_rows, rows, depth, depth);
                    }
                    let mut block = output.part(row..row + rows, col..col + cols);
                    multiply(&left.into(), right, finish.at([row, col]), &mut block);
                }
            }
        }
    }
}
