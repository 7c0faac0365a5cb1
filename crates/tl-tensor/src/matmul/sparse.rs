//! Matrix products whose left factor has enough zeros to be worth skipping.

use tl_mem::Scratch;
use tl_par::internal::task_count;
use tl_simd::Float;
use tl_simd::internal::{
    Finish, Matrix, Offsets, Output, SPARSE_DEPTH, SPARSE_ROWS, Sparse, Unpacked, density,
    multiply_sparse, transpose,
};

use super::plan::{Shape, even_part, parts};

/// A shorter product would notice the look at its left factor.
const LEAST_CYCLES: f32 = 30_000.0;

/// How a product would be divided if it skipped zeros. Only the shape decides that.
pub(super) struct Skipping {
    shape: Shape,
    dense_cycles: f32,
    cell: [usize; 2],
    pub tasks: usize,
    pub scratch_len: usize,
}

impl Skipping {
    /// `None` if no number of zeros would make it take fewer than `dense_cycles`.
    pub fn plan<T: Float>(
        shape: Shape,
        left: &Matrix<'_, T>,
        right: &Matrix<'_, T>,
        dense_cycles: f32,
    ) -> Option<Self> {
        let cycles = |rows, cols, density| shape.sparse_cycles::<T>(rows, cols, density);
        let gapless = left.strides == [shape.depth, 1] || left.strides == [1, shape.rows];
        if dense_cycles < LEAST_CYCLES
            || !gapless
            || !right.strides.contains(&1)
            || cycles(shape.rows, shape.cols, 0.0) >= dense_cycles
        {
            return None;
        }
        // Each task copies its own panels and finds its own zeros, so only long ones are cut further.
        let total = cycles(shape.rows, shape.cols, 0.5) as usize;
        let tasks = task_count(total).min(tl_par::num_threads().max(task_count(total / 8)));
        let (cell, _) = shape.divide_by::<T>(tasks, |rows, cols| cycles(rows, cols, 0.5));
        let turned_rows = if left.strides[1] == 1 {
            0
        } else {
            cell[0].min(SPARSE_ROWS)
        };
        Some(Self {
            shape,
            dense_cycles,
            cell,
            tasks,
            scratch_len: turned_rows * SPARSE_DEPTH,
        })
    }

    /// Whether `left` has enough zeros. The answer doesn't depend on the number of threads.
    pub fn pays<T: Float>(&self, left: &Matrix<'_, T>) -> bool {
        let Shape {
            rows, cols, depth, ..
        } = self.shape;
        let density = density(&left.data[..rows * depth]);
        self.shape.sparse_cycles::<T>(rows, cols, density) < self.dense_cycles
    }

    pub fn run<T: Float>(
        &self,
        left: Matrix<'_, T>,
        right: Matrix<'_, T>,
        finish: Finish<'_, T>,
        output: Output<'_, T>,
        scratch: &mut Scratch<T>,
    ) {
        let cells = output.grid(self.cell[0], self.cell[1]);
        tl_par::for_each_with(scratch.parts(), cells, |scratch, ([row, col], mut cell)| {
            let [rows, cols] = cell.size();
            let left = left.part([row, 0], [rows, self.shape.depth]);
            let right = right.part([0, col], [self.shape.depth, cols]);
            let finish = finish.at([row, col]);
            if left.strides[1] == 1 {
                multiply_rows(left, right, finish, &mut cell);
            } else {
                multiply_columns(left, right, finish, &mut cell, scratch);
            }
        });
    }
}

/// For a left factor with contiguous rows.
fn multiply_rows<T: Float>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    let [rows, depth] = left.size;
    let left = Sparse {
        data: left.data,
        rows: Offsets::spaced(rows, left.strides[0]),
        depth,
    };
    let right = match right.strides {
        [stride, 1] => Unpacked::Rows(right.data, Offsets::spaced(depth, stride)),
        [_, stride] => Unpacked::Columns(right.data, stride),
    };
    multiply_sparse(&left, right, finish, output);
}

/// For a left factor with contiguous columns, which is turned a block at a time.
fn multiply_columns<T: Float>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
    scratch: &mut [T],
) {
    let ([all_rows, all_depth], cols) = (left.size, right.size[1]);
    for (row, rows) in parts(all_rows, even_part(all_rows, SPARSE_ROWS, 1)) {
        for (k, depth) in parts(all_depth, even_part(all_depth, SPARSE_DEPTH, 8)) {
            let block = left.part([row, k], [rows, depth]);
            transpose(block.data, block.strides[1], scratch, depth, depth, rows);
            multiply_rows(
                Matrix::row_major(scratch, rows, depth, depth),
                right.part([k, 0], [depth, cols]),
                finish.at([row, 0]).within(k..k + depth, all_depth),
                &mut output.part(row..row + rows, 0..cols),
            );
        }
    }
}
