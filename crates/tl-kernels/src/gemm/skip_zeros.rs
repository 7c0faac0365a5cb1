//! Matrix products whose lhs has enough zeros to be worth skipping.

use tl_simd::Float;
use tl_simd::internal::{
    Matrix, Offsets, Output, SPARSE_DEPTH, SPARSE_ROWS, SparseLhs, TileEpilogue, UnpackedRhs,
    density, matmul_sparse, transpose,
};

use super::cost::Problem;
use crate::algorithm::Algorithm;
use crate::parallel::{even_part, parts};

/// How a product would be divided if it skipped zeros. Only the shape decides that.
pub(super) struct SkipZeros {
    dense_cycles: f32,
    pub cell: [usize; 2],
    pub scratch_len: usize,
}

impl SkipZeros {
    /// `None` if no number of zeros would make it take fewer than `dense_cycles`.
    #[inline]
    pub fn plan(problem: &Problem, dense_cycles: f32) -> Option<Self> {
        let Problem {
            rows,
            cols,
            depth,
            lhs_strides,
            machine,
            ..
        } = *problem;
        let may_pay = match machine.forced {
            Some(forced) => matches!(forced, Algorithm::SkipZeros | Algorithm::SkipIdleRows),
            None => {
                dense_cycles >= machine.costs.worth_sampling
                    && problem.sparse_cycles(rows, cols, 0.0) < dense_cycles
            }
        };
        let is_gapless = lhs_strides == [depth, 1] || lhs_strides == [1, rows];
        if !(may_pay && is_gapless && problem.rhs_strides.contains(&1)) {
            return None;
        }
        let cycles = |rows, cols| problem.sparse_cycles(rows, cols, 0.5);
        // Each task copies its own panels and finds its own zeros, so only long ones are cut further.
        let total = cycles(rows, cols) as usize;
        let tasks = machine
            .tasks(total)
            .min(machine.threads.max(machine.tasks(total / 8)));
        let (cell, _) = problem.divide(tasks, &cycles);
        let transposed_rows = if lhs_strides[1] == 1 {
            0
        } else {
            cell[0].min(SPARSE_ROWS)
        };
        Some(Self {
            dense_cycles,
            cell,
            scratch_len: transposed_rows * SPARSE_DEPTH,
        })
    }

    /// Whether `lhs` has enough zeros. The answer doesn't depend on the number of threads.
    pub fn pays<T: Float>(&self, problem: &Problem, lhs: &Matrix<'_, T>) -> bool {
        let density = density(&lhs.data[..problem.rows * problem.depth]);
        problem.sparse_cycles(problem.rows, problem.cols, density) < self.dense_cycles
    }
}

pub(super) fn run<T: Float>(
    lhs: Matrix<'_, T>,
    rhs: Matrix<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
    scratch: &mut [T],
) {
    if lhs.strides[1] == 1 {
        return run_row_major(lhs, rhs, epilogue, output);
    }
    // A column-major lhs is transposed a block at a time.
    let ([all_rows, all_depth], cols) = (lhs.size, rhs.size[1]);
    for (row, rows) in parts(all_rows, even_part(all_rows, SPARSE_ROWS, 1)) {
        for (k, depth) in parts(all_depth, even_part(all_depth, SPARSE_DEPTH, 8)) {
            let block = lhs.part([row, k], [rows, depth]);
            transpose(block.data, block.strides[1], scratch, depth, depth, rows);
            run_row_major(
                Matrix::row_major(scratch, rows, depth, depth),
                rhs.part([k, 0], [depth, cols]),
                epilogue.at([row, 0]).within(k..k + depth, all_depth),
                &mut output.part(row..row + rows, 0..cols),
            );
        }
    }
}

fn run_row_major<T: Float>(
    lhs: Matrix<'_, T>,
    rhs: Matrix<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    let [rows, depth] = lhs.size;
    let lhs = SparseLhs {
        data: lhs.data,
        rows: Offsets::spaced(rows, lhs.strides[0]),
        depth,
    };
    let rhs = match rhs.strides {
        [stride, 1] => UnpackedRhs::Rows(rhs.data, Offsets::spaced(depth, stride)),
        [_, stride] => UnpackedRhs::Columns(rhs.data, stride),
    };
    matmul_sparse(&lhs, rhs, epilogue, output);
}
