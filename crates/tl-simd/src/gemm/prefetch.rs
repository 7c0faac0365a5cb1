//! Prefetching a matrix a few cache lines at a time, between tiles.

use std::cell::Cell;

use super::Matrix;
use crate::vectors::{CACHE_LINE, prefetch};

/// More requests at once would have to wait for each other.
const MOST_AT_ONCE: usize = 24;

pub(super) struct Prefetcher<T> {
    start: *const T,
    /// How many contiguous runs the matrix has, their length and the distance between them.
    runs: usize,
    len: usize,
    stride: usize,
    lines_at_once: usize,
    /// The next run, and the place in it.
    next: Cell<(usize, usize)>,
}

impl<T> Prefetcher<T> {
    /// Covers `matrix` in about `steps` calls of [`fetch_some`](Self::fetch_some).
    #[inline(always)]
    pub fn new(matrix: Matrix<'_, T>, steps: usize) -> Self {
        let matrix = if matrix.strides[1] == 1 {
            matrix
        } else {
            matrix.transposed()
        };
        let [runs, len] = matrix.size;
        let lines = runs.saturating_mul(len.div_ceil(CACHE_LINE / size_of::<T>()));
        Self {
            start: matrix.data.as_ptr(),
            runs: if matrix.strides[1] == 1 { runs } else { 0 },
            len,
            stride: matrix.strides[0],
            lines_at_once: lines.div_ceil(steps.max(1)).min(MOST_AT_ONCE),
            next: Cell::new((0, 0)),
        }
    }

    #[inline(always)]
    pub fn fetch_some(&self) {
        let (mut run, mut at) = self.next.get();
        for _ in 0..self.lines_at_once {
            if run == self.runs {
                break;
            }
            prefetch(
                self.start
                    .wrapping_add(run.wrapping_mul(self.stride))
                    .wrapping_add(at),
                1,
            );
            at += CACHE_LINE / size_of::<T>();
            if at >= self.len {
                (run, at) = (run + 1, 0);
            }
        }
        self.next.set((run, at));
    }
}
