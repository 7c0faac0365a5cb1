//! Down the columns of a stack of matrices, each of `len` rows that lie `stride` apart.

use crate::gemm::Output;
use crate::vectors::Vectors;
use crate::{Float, math, row};

/// Columns taken together: rows long enough for the prefetcher, whose running values stay in cache.
const STRIP: usize = 512;

dispatch! {
    /// The softmax of each column, or its `log`. Panics if `input` is too short.
    pub fn softmax_columns(log: bool, input: &[T], len_and_stride: [usize; 2], output: &mut Output<'_, T>) =
        forward_on;
}

dispatch! {
    /// The gradient of the input of [`softmax_columns`], from its `output` and that output's `grad`.
    pub fn softmax_columns_backward(
        log: bool,
        output: &[T],
        grad: &[T],
        len_and_stride: [usize; 2],
        result: &mut Output<'_, T>,
    ) = backward_on;
}

/// The first row and column of each strip of each matrix, and its width.
#[inline(always)]
fn strips([rows, cols]: [usize; 2], len: usize) -> impl Iterator<Item = [usize; 3]> {
    let across = move |top| {
        (0..cols)
            .step_by(STRIP)
            .map(move |left| [top, left, STRIP.min(cols - left)])
    };
    (0..rows).step_by(len).flat_map(across)
}

/// Runs the statements with `$at` naming the positions of each vector of a row.
macro_rules! across {
    ($v:ident, $width:expr, |$at:ident| $body:expr) => {
        row::for_each_vector(
            $v,
            $width,
            #[inline(always)]
            |$at| $body,
        )
    };
}

#[inline(always)]
fn forward_on<T: Float, V: Vectors<T>>(
    v: V,
    log: bool,
    input: &[T],
    [len, stride]: [usize; 2],
    output: &mut Output<'_, T>,
) {
    let [mut maxima, mut sums] = [[T::ZERO; STRIP]; 2];
    for [top, left, width] in strips(output.size(), len) {
        let (maxima, sums) = (&mut maxima[..width], &mut sums[..width]);
        let x = |row: usize| &input[row * stride + left..][..width];
        maxima.copy_from_slice(x(top));
        // A NaN that the maximum drops still reaches the sum.
        for x in (top + 1..top + len).map(x) {
            across!(v, width, |at| {
                let max = v.max_or_second(v.load(&maxima[at.clone()]), v.load(&x[at.clone()]));
                v.store(&mut maxima[at], max)
            });
        }
        sums.fill(T::ZERO);
        for row in top..top + len {
            let (x, y) = (x(row), &mut output.row(row)[left..][..width]);
            across!(v, width, |at| {
                let shifted = v.sub(v.load(&x[at.clone()]), v.load(&maxima[at.clone()]));
                let exp = math::exp_of_negative(v, shifted);
                v.store(&mut y[at.clone()], if log { shifted } else { exp });
                let sum = v.add(v.load(&sums[at.clone()]), exp);
                v.store(&mut sums[at], sum)
            });
        }
        across!(v, width, |at| {
            let sum = v.load(&sums[at.clone()]);
            v.store(
                &mut sums[at],
                if log {
                    math::ln(v, sum)
                } else {
                    v.div(v.constant(1.0), sum)
                },
            )
        });
        for row in top..top + len {
            let y = &mut output.row(row)[left..][..width];
            across!(v, width, |at| {
                let (value, norm) = (v.load(&y[at.clone()]), v.load(&sums[at.clone()]));
                v.store(
                    &mut y[at],
                    if log {
                        v.sub(value, norm)
                    } else {
                        v.mul(value, norm)
                    },
                )
            });
        }
    }
}

#[inline(always)]
fn backward_on<T: Float, V: Vectors<T>>(
    v: V,
    log: bool,
    output: &[T],
    grad: &[T],
    [len, stride]: [usize; 2],
    result: &mut Output<'_, T>,
) {
    let mut minus_sums = [T::ZERO; STRIP];
    for [top, left, width] in strips(result.size(), len) {
        let minus_sums = &mut minus_sums[..width];
        let rows =
            |row: usize| [output, grad].map(|values| &values[row * stride + left..][..width]);
        minus_sums.fill(T::ZERO);
        for [y, grad] in (top..top + len).map(rows) {
            across!(v, width, |at| {
                let grad = v.load(&grad[at.clone()]);
                let term = if log {
                    grad
                } else {
                    v.mul(grad, v.load(&y[at.clone()]))
                };
                let sum = v.sub(v.load(&minus_sums[at.clone()]), term);
                v.store(&mut minus_sums[at], sum)
            });
        }
        for row in top..top + len {
            let ([y, grad], result) = (rows(row), &mut result.row(row)[left..][..width]);
            across!(v, width, |at| {
                let (y, grad) = (v.load(&y[at.clone()]), v.load(&grad[at.clone()]));
                let minus_sum = v.load(&minus_sums[at.clone()]);
                v.store(
                    &mut result[at],
                    super::rows::input_gradient(v, log, y, grad, minus_sum),
                )
            });
        }
    }
}
