//! Along rows.

use crate::vectors::Vectors;
use crate::{Float, math, row};

dispatch! {
    /// The softmax of each row of `len` values, or its `log`. Panics if `input` is too short.
    pub fn softmax(log: bool, input: &[T], len: usize, output: &mut [T]) = softmax_on;
}

dispatch! {
    /// The gradient of the input of [`softmax`], from its `output` and that output's `grad`.
    pub fn softmax_backward(log: bool, output: &[T], grad: &[T], len: usize, result: &mut [T]) =
        softmax_backward_on;
}

#[inline(always)]
fn softmax_on<T: Float, V: Vectors<T>>(v: V, log: bool, input: &[T], len: usize, output: &mut [T]) {
    for (x, y) in input[..output.len()]
        .chunks_exact(len)
        .zip(output.chunks_exact_mut(len))
    {
        // A NaN that the maximum drops still reaches the sum.
        let maxima = row::fold_lanes(
            v,
            x,
            #[inline(always)]
            |a, b| v.max_or_second(a, b),
        );
        let max = v.splat(v.reduce_max(maxima));
        // Reading back a partly stored vector would stall, so the last one is kept as well.
        let mut last = v.zero();
        let [sum] = row::sums(
            v,
            len,
            #[inline(always)]
            |at| {
                last = math::exp_of_negative(v, v.sub(v.load(&x[at.clone()]), max));
                if !log && at.len() == V::LANES {
                    v.store(&mut y[at], last);
                }
                [last]
            },
        );
        if log {
            let log_sum = math::ln(v, v.constant(sum));
            row::for_each_vector(
                v,
                len,
                #[inline(always)]
                |at| {
                    v.store(
                        &mut y[at.clone()],
                        v.sub(v.sub(v.load(&x[at]), max), log_sum),
                    );
                },
            );
        } else {
            let factor = v.constant(1.0 / sum);
            row::for_each_vector(
                v,
                len,
                #[inline(always)]
                |at| {
                    let exp = if at.len() == V::LANES {
                        v.load(&y[at.clone()])
                    } else {
                        last
                    };
                    v.store(&mut y[at], v.mul(exp, factor));
                },
            );
        }
    }
}

#[inline(always)]
fn softmax_backward_on<T: Float, V: Vectors<T>>(
    v: V,
    log: bool,
    output: &[T],
    grad: &[T],
    len: usize,
    result: &mut [T],
) {
    for (i, result) in result.chunks_exact_mut(len).enumerate() {
        let (y, grad) = (&output[i * len..][..len], &grad[i * len..][..len]);
        let [sum] = row::sums(
            v,
            len,
            #[inline(always)]
            |at| {
                let grad = v.load(&grad[at.clone()]);
                [if log {
                    grad
                } else {
                    v.mul(grad, v.load(&y[at]))
                }]
            },
        );
        let minus_sum = v.constant(-sum);
        row::for_each_vector(
            v,
            len,
            #[inline(always)]
            |at| {
                let (y, grad) = (v.load(&y[at.clone()]), v.load(&grad[at.clone()]));
                v.store(&mut result[at], input_gradient(v, log, y, grad, minus_sum));
            },
        );
    }
}

/// From an output `y`, its `grad`, and minus the sum of the gradients, which without `log` are times `y`.
#[inline(always)]
pub(super) fn input_gradient<T: Float, V: Vectors<T>>(
    v: V,
    log: bool,
    y: V::V,
    grad: V::V,
    minus_sum: V::V,
) -> V::V {
    match log {
        true => v.mul_add(math::exp(v, y), minus_sum, grad),
        false => v.mul(y, v.add(grad, minus_sum)),
    }
}
