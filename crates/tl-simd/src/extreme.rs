//! Largest and smallest values. NaN counts as both.

use crate::vectors::Vectors;
use crate::{Float, row};

dispatch! {
    /// The `largest` or else the smallest of `values`, which must not be empty.
    pub fn extreme(largest: bool, values: &[T]) -> T = extreme_on;
}

dispatch! {
    /// Sets `result[c]` to the extreme of `matrix[r * stride + c]` over one or more `rows`.
    pub fn extreme_of_rows(largest: bool, matrix: &[T], stride: usize, rows: usize, result: &mut [T]) =
        extreme_of_rows_on;
}

#[inline(always)]
fn extreme_on<T: Float, V: Vectors<T>>(v: V, largest: bool, values: &[T]) -> T {
    let lanes = match largest {
        true => row::fold_lanes(
            v,
            values,
            #[inline(always)]
            |a, b| v.max(a, b),
        ),
        false => v.neg(row::fold_lanes(
            v,
            values,
            #[inline(always)]
            |a, b| v.min(a, b),
        )),
    };
    if v.nonzero_lanes(v.select(v.equal(lanes, lanes), v.zero(), lanes)) != 0 {
        return T::narrowed(f64::NAN);
    }
    let max = v.reduce_max(lanes);
    if largest { max } else { -max }
}

#[inline(always)]
fn extreme_of_rows_on<T: Float, V: Vectors<T>>(
    v: V,
    largest: bool,
    matrix: &[T],
    stride: usize,
    rows: usize,
    result: &mut [T],
) {
    let cols = result.len();
    result.copy_from_slice(&matrix[..cols]);
    // Three rows for each store. The last may be repeated.
    for first in (1..rows).step_by(3) {
        let [a, b, c] = [0, 1, 2].map(|i| &matrix[(first + i).min(rows - 1) * stride..][..cols]);
        row::for_each_vector(
            v,
            cols,
            #[inline(always)]
            |at| {
                let (a, b, c) = (
                    v.load(&a[at.clone()]),
                    v.load(&b[at.clone()]),
                    v.load(&c[at.clone()]),
                );
                let old = v.load(&result[at.clone()]);
                let best = match largest {
                    true => v.max(v.max(a, b), v.max(c, old)),
                    false => v.min(v.min(a, b), v.min(c, old)),
                };
                v.store(&mut result[at], best);
            },
        );
    }
}
