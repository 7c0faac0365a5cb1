//! Matrix products of any size and layout, blocked for the caches and divided among the threads.
//!
//! No algorithm's bits depend on the number of threads.

mod batched;
mod blocking;
mod cost;
mod long_depth;
mod plan;
mod prepacked;
mod skip_idle_rows;
mod skip_zeros;
mod tiny;

pub use batched::batched_gemm;
pub use prepacked::PackedMatrix;
pub(crate) use prepacked::multiply_packed;
use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Matrix, Output, Rhs, TileEpilogue, matmul_dots, matmul_tiles, transpose_into,
};

use self::blocking::{Blocking, PackedRhs};
use self::cost::Problem;
use self::skip_idle_rows::SkipIdleRows;
use self::skip_zeros::SkipZeros;
use crate::Result;
use crate::algorithm::Algorithm;
use crate::epilogue::Epilogue;

/// With this many tasks on the same columns, packing those once beats packing them in each.
const SHARE_PACKING_FROM: usize = 4;

/// A plan for `lhs × rhs`, which holds for any matrices of the same sizes and strides.
pub struct Gemm {
    problem: Problem,
    /// What runs unless the data calls for a shortcut.
    pub algorithm: Algorithm,
    /// The rows and columns of the output that make a task.
    cell: [usize; 2],
    blocking: Blocking,
    skip_zeros: Option<SkipZeros>,
    skip_idle_rows: Option<SkipIdleRows>,
}

impl Gemm {
    /// The algorithm that runs on these values.
    pub fn algorithm_for<T: Float>(&self, lhs: &Matrix<'_, T>) -> Algorithm {
        let is_forced = |algorithm| self.problem.machine.forced == Some(algorithm);
        match (&self.skip_zeros, &self.skip_idle_rows) {
            (_, Some(_)) if is_forced(Algorithm::SkipIdleRows) => Algorithm::SkipIdleRows,
            (Some(plan), _) if is_forced(Algorithm::SkipZeros) || plan.pays(&self.problem, lhs) => {
                Algorithm::SkipZeros
            }
            (_, Some(plan)) if plan.pays(lhs) => Algorithm::SkipIdleRows,
            _ => self.algorithm,
        }
    }

    /// Packs `rhs` for any number of runs and threads, if the algorithm reads it packed.
    pub fn pack<T: Float>(&self, rhs: Matrix<'_, T>) -> Result<Option<PackedRhs<T>>> {
        let packs =
            self.algorithm == Algorithm::Tiles && self.blocking.packs_rhs && self.problem.depth > 0;
        packs
            .then(|| self.blocking.pack(with_unit_strides(rhs), self.cell[1]))
            .transpose()
    }

    /// Writes `epilogue(lhs × rhs)` to the row-major `output`. `packed` is `rhs`, from [`pack`](Self::pack).
    pub fn run<T: Float>(
        &self,
        [lhs, rhs]: [Matrix<'_, T>; 2],
        packed: Option<&PackedRhs<T>>,
        epilogue: Epilogue<'_, T>,
        output: &mut [T],
    ) -> Result<()> {
        let (lhs, rhs) = (with_unit_strides(lhs), with_unit_strides(rhs));
        let Problem {
            rows,
            cols,
            depth,
            machine,
            ..
        } = self.problem;
        assert!(lhs.size == [rows, depth] && rhs.size == [depth, cols]);
        match self.algorithm {
            _ if output.is_empty() => return Ok(()),
            Algorithm::SplitDepth => {
                return long_depth::split(&self.problem, [lhs, rhs], epilogue, output);
            }
            Algorithm::HalveDepth => {
                return long_depth::halve(&machine, [lhs, rhs], epilogue, output);
            }
            _ => {}
        }
        // The zeros change from step to step, and the pool must not grow then: every algorithm reserves alike.
        let (tasks, scratch_len) = self.most_tasks_and_scratch();
        let mut scratch = Scratch::new(tasks.min(machine.threads), scratch_len)?;
        let algorithm = self.algorithm_for(&lhs);
        let shares_packing = packed.is_none()
            && self.skip_zeros.is_none()
            && rows.div_ceil(self.cell[0]) >= SHARE_PACKING_FROM;
        let shared = if shares_packing {
            self.pack(rhs)?
        } else {
            None
        };
        let packed = packed.or(shared.as_ref());

        let (in_tile, after) = match algorithm {
            Algorithm::SkipIdleRows => (Addend::Zero.into(), epilogue),
            _ => epilogue.split(),
        };
        let run_cell = |scratch: &mut [T], [row, col]: [usize; 2], cell: &mut Output<'_, T>| {
            let [rows, cols] = cell.size();
            let operands = match depth {
                0 => [
                    Matrix::row_major(&[], rows, 0, 0),
                    Matrix::row_major(&[], 0, cols, 0),
                ],
                _ => [
                    lhs.part([row, 0], [rows, depth]),
                    rhs.part([0, col], [depth, cols]),
                ],
            };
            let packed = packed.map(|packed| packed.strip(col));
            self.run_cell(
                algorithm,
                operands,
                packed,
                in_tile.at([row, col]),
                cell,
                scratch,
            );
            after.apply([row, col], cell);
        };
        let mut output = Output::matrix(output, rows, cols, cols);
        let [height, width] = match (algorithm, &self.skip_zeros) {
            (Algorithm::SkipZeros, Some(plan)) => plan.cell,
            _ => self.cell,
        };
        if height >= rows && width >= cols {
            run_cell(
                scratch.parts().next().unwrap_or_default(),
                [0, 0],
                &mut output,
            );
        } else {
            tl_par::for_each_with(
                scratch.parts(),
                output.grid(height, width),
                |scratch, (at, mut cell)| {
                    run_cell(scratch, at, &mut cell);
                },
            );
        }
        Ok(())
    }

    /// One task's rectangle of the output, on one thread.
    fn run_cell<T: Float>(
        &self,
        algorithm: Algorithm,
        [lhs, rhs]: [Matrix<'_, T>; 2],
        packed: Option<&[T]>,
        epilogue: TileEpilogue<'_, T>,
        cell: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        match (algorithm, &self.skip_idle_rows) {
            _ if lhs.size[1] == 0 => matmul_tiles(&lhs.into(), Rhs::Packed(&[]), epilogue, cell),
            (Algorithm::Dots, _) => matmul_dots(lhs, rhs.transposed(), epilogue, cell),
            (Algorithm::SkipZeros, _) => skip_zeros::run(lhs, rhs, epilogue, cell, scratch),
            (Algorithm::SkipIdleRows, Some(plan)) => plan.run(lhs, rhs, cell, scratch),
            (Algorithm::TransposedTiles, _) => {
                let [rows, cols] = cell.size();
                let (scratch, transposed) = scratch.split_at_mut(self.blocking.scratch_len());
                let output = &mut Output::matrix(transposed, cols, rows, rows);
                let operands = [rhs.transposed(), lhs.transposed()];
                self.blocking
                    .run(operands, None, epilogue.transposed(), output, scratch);
                transpose_into(transposed, rows, cell);
            }
            _ => self
                .blocking
                .run([lhs, rhs], packed, epilogue, cell, scratch),
        }
    }

    /// The most tasks that any of the algorithms has, and the most scratch that a task needs.
    fn most_tasks_and_scratch(&self) -> (usize, usize) {
        let tasks = |[height, width]: [usize; 2]| {
            self.problem.rows.div_ceil(height) * self.problem.cols.div_ceil(width)
        };
        let (mut most, mut len) = (
            tasks(self.cell),
            match self.algorithm {
                Algorithm::Dots => 0,
                Algorithm::TransposedTiles => {
                    self.blocking.scratch_len() + self.cell[0] * self.cell[1]
                }
                _ => self.blocking.scratch_len(),
            },
        );
        if let Some(plan) = &self.skip_zeros {
            (most, len) = (most.max(tasks(plan.cell)), len.max(plan.scratch_len));
        }
        if let Some(plan) = &self.skip_idle_rows {
            len = len.max(plan.scratch_len);
        }
        (most, len)
    }
}

/// A dimension of one element may have any stride, so it gets the one that is cheapest.
#[inline]
fn with_unit_strides<T>(mut matrix: Matrix<'_, T>) -> Matrix<'_, T> {
    for (stride, size) in matrix.strides.iter_mut().zip(matrix.size) {
        if size <= 1 {
            *stride = 1;
        }
    }
    matrix
}
