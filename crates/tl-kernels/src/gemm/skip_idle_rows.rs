//! Weight gradients in which some units are never or hardly ever active.
//!
//! Training a ReLU layer leaves such units beside others that nearly always are. The whole lhs is then
//! too dense for skipping zeros, but the idle rows can be summed apart, and the tiles get the rest.

use tl_simd::Float;
use tl_simd::internal::{Addend, Matrix, Output, density, transpose, vectorized};

use super::blocking::{Blocking, KC};
use super::cost::Problem;
use crate::parallel::{even_part, parts};

/// Rows that are sorted into idle and active at a time.
const GROUP: usize = 256;

/// A row is idle with at most one nonzero in this many. Each costs about three times a tile's step.
const IDLE: usize = 5;

/// Below this width, counting the zeros costs more than it saves.
const LEAST_COLS: usize = 128;

pub(super) struct SkipIdleRows {
    blocking: Blocking,
    group: usize,
    pub scratch_len: usize,
}

impl SkipIdleRows {
    /// For tasks of `cell` rows and columns, which don't decide whether there is a plan.
    pub fn plan(problem: &Problem, cell: [usize; 2]) -> Option<Self> {
        let Problem {
            rows, cols, depth, ..
        } = *problem;
        if problem.lhs_strides != [1, rows]
            || problem.rhs_strides[1] != 1
            || depth > KC
            || cols < LEAST_COLS
        {
            return None;
        }
        let group = even_part(cell[0], GROUP, 1);
        let mut row_major = *problem;
        row_major.lhs_strides = [depth, 1];
        let blocking = Blocking::new(&row_major, [group, cell[1]]);
        Some(Self {
            scratch_len: blocking.scratch_len() + group * depth,
            blocking,
            group,
        })
    }

    /// Whether enough of the first rows are idle.
    pub fn pays<T: Float>(&self, lhs: &Matrix<'_, T>) -> bool {
        let [rows, depth] = lhs.size;
        if density(&lhs.data[..rows * depth]) > 0.95 {
            return false;
        }
        let counts = &mut [0u32; GROUP][..rows.min(GROUP)];
        vectorized(
            #[inline(always)]
            || {
                for column in lhs.data.chunks(rows).take(depth) {
                    counts
                        .iter_mut()
                        .zip(column)
                        .for_each(|(count, &x)| *count += u32::from(x != T::ZERO));
                }
            },
        );
        let idle = counts
            .iter()
            .filter(|&&count| count as usize * IDLE <= depth)
            .count();
        idle * 16 >= counts.len()
    }

    /// Writes the bare product, with no epilogue.
    pub fn run<T: Float>(
        &self,
        lhs: Matrix<'_, T>,
        rhs: Matrix<'_, T>,
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let [height, depth] = lhs.size;
        let (scratch, group) = scratch.split_at_mut(self.blocking.scratch_len());
        for (first, rows) in parts(height, self.group) {
            transpose(
                &lhs.data[first..],
                lhs.strides[1],
                group,
                depth,
                depth,
                rows,
            );
            let (mut active, mut count) = ([0; GROUP], 0);
            for row in 0..rows {
                let weights = &group[row * depth..][..depth];
                if weights.iter().filter(|&&x| x != T::ZERO).count() * IDLE <= depth {
                    let terms = weights
                        .iter()
                        .copied()
                        .enumerate()
                        .filter(|&(_, x)| x != T::ZERO);
                    weighted_sum_of_rows(terms, rhs, output.row(first + row));
                } else {
                    group.copy_within(row * depth..(row + 1) * depth, count * depth);
                    (active[count], count) = (first + row, count + 1);
                }
            }
            if count > 0 {
                let lhs = Matrix::row_major(group, count, depth, depth);
                let output = &mut output.select_rows(&mut active[..count]);
                self.blocking
                    .run([lhs, rhs], None, Addend::Zero.into(), output, scratch);
            }
        }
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
