//! Choosing a matrix product's algorithm, and how to divide it.

use tl_simd::internal::Matrix;

use super::blocking::Blocking;
use super::cost::Problem;
use super::skip_idle_rows::SkipIdleRows;
use super::skip_zeros::SkipZeros;
use super::{Gemm, long_depth, with_unit_strides};
use crate::algorithm::Algorithm::{self, *};
use crate::machine::Machine;

impl Gemm {
    /// Plans `lhs × rhs` from the sizes and strides alone.
    #[inline]
    pub fn plan<T>(lhs: Matrix<'_, T>, rhs: Matrix<'_, T>, machine: Machine) -> Self {
        Self::for_problem(Problem::new(
            &with_unit_strides(lhs),
            &with_unit_strides(rhs),
            machine,
        ))
    }

    pub(super) fn for_problem(problem: Problem) -> Self {
        let Problem {
            rows,
            cols,
            depth,
            machine,
            ..
        } = problem;
        if rows == 0 || cols == 0 || depth == 0 {
            return Self::dense(problem, Tiles, [rows.max(1), cols.max(1)]);
        }
        match long_depth::algorithm(&problem) {
            Some(algorithm) => Self::dense(problem, algorithm, [rows, cols]),
            None => Self::with_short_depth(problem, !machine.strict),
        }
    }

    /// The quickest of tiles, transposed tiles and dot products, and with `shortcuts` those that may pay.
    pub(super) fn with_short_depth(problem: Problem, shortcuts: bool) -> Self {
        let (
            Problem {
                rows,
                cols,
                machine,
                ..
            },
            transposed,
        ) = (problem, problem.transposed());
        let is_quicker = |algorithm, estimate| {
            machine
                .forced
                .map_or(estimate, |forced| forced == algorithm)
        };
        let transposing = 200.0 + 0.5 * rows as f32 * cols as f32;
        let whole = [
            problem.tile_cycles(rows, cols),
            transposed.tile_cycles(cols, rows),
        ];
        let cycles = whole[0].min(whole[1] + transposing);

        // Dot products round differently, so in strict mode the batch size mustn't choose them.
        if let Some(dot_cycles) = problem.dot_cycles()
            && is_quicker(Dots, dot_cycles < cycles && !machine.strict)
        {
            let share = |len: usize| {
                len.div_ceil(machine.tasks(dot_cycles as usize))
                    .next_multiple_of(8)
            };
            let cell = if rows > cols {
                [share(rows), cols]
            } else {
                [rows, share(cols)]
            };
            return Self::dense(problem, Dots, cell);
        }

        let tasks = machine.tasks(cycles as usize);
        let divide = |problem: &Problem| {
            problem.divide(tasks, &|rows, cols| problem.tile_cycles(rows, cols))
        };
        let ((cell, direct_cycles), ([width, height], transposed_cycles)) = match tasks {
            1 => (([rows, cols], whole[0]), ([cols, rows], whole[1])),
            _ => (divide(&problem), divide(&transposed)),
        };
        let mut plan = match is_quicker(
            TransposedTiles,
            transposed_cycles + transposing < direct_cycles,
        ) {
            true => Self::dense(problem, TransposedTiles, [height, width]),
            false => Self::dense(problem, Tiles, cell),
        };
        if shortcuts && let Some(skip_zeros) = SkipZeros::plan(&problem, cycles) {
            plan.skip_zeros = Some(skip_zeros);
            plan.skip_idle_rows = SkipIdleRows::plan(&problem, plan.cell);
        }
        plan
    }

    #[inline]
    fn dense(problem: Problem, algorithm: Algorithm, cell @ [height, width]: [usize; 2]) -> Self {
        Self {
            blocking: match algorithm {
                TransposedTiles => Blocking::new(&problem.transposed(), [width, height]),
                Tiles => Blocking::new(&problem, cell),
                _ => Blocking::default(),
            },
            problem,
            algorithm,
            cell,
            skip_zeros: None,
            skip_idle_rows: None,
        }
    }
}
