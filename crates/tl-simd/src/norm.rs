//! The statistics of batch norm, and layer norm whole.
//!
//! Squares are always taken around a centre, so a large mean costs no digits.

use crate::vectors::{Vectors, prefetch};
use crate::{Float, row};

dispatch! {
    /// `[Σ u, Σ u (x − center)]`, where `u` is `weights`, or without them `x − center`.
    pub fn centered_sums(x: &[T], weights: Option<&[T]>, center: T) -> [T; 2] = centered_sums_on;
}

dispatch! {
    /// [`centered_sums`] of each column of a matrix: all first sums, and then all second ones.
    pub fn centered_column_sums(x: &[T], weights: Option<&[T]>, centers: &[T], sums: &mut [T]) =
        centered_column_sums_on;
}

#[inline(always)]
fn centered_sums_on<T: Float, V: Vectors<T>>(
    v: V,
    x: &[T],
    weights: Option<&[T]>,
    center: T,
) -> [T; 2] {
    let center = v.splat(center);
    let [first, second] = row::sums(
        v,
        x.len(),
        #[inline(always)]
        |at| {
            let centered = v.sub(v.load(&x[at.clone()]), center);
            let weight = match weights {
                Some(weights) => v.load(&weights[at]),
                None => centered,
            };
            [weight, v.mul(weight, centered)]
        },
    );
    [T::narrowed(first), T::narrowed(second)]
}

#[inline(always)]
fn centered_column_sums_on<T: Float, V: Vectors<T>>(
    v: V,
    x: &[T],
    weights: Option<&[T]>,
    centers: &[T],
    sums: &mut [T],
) {
    // Few enough rows that they stay in cache, however they lie, from one strip of columns to the next.
    const BAND: usize = 8;
    let cols = centers.len();
    sums.fill(T::ZERO);
    let (firsts, seconds) = sums.split_at_mut(cols);
    let band_len = cols * BAND.max(2048 / cols);
    for (band, x) in x.chunks(band_len).enumerate() {
        let weights = weights.map(|weights| &weights[band * band_len..][..x.len()]);
        row::for_each_vector(
            v,
            cols,
            #[inline(always)]
            |at| {
                let center = v.load(&centers[at.clone()]);
                let (mut first, mut second) =
                    (v.load(&firsts[at.clone()]), v.load(&seconds[at.clone()]));
                let mut start = at.start;
                while start < x.len() {
                    // The CPU doesn't foresee the next band from this walk down the columns.
                    prefetch(x.as_ptr().wrapping_add(start + band_len), 1);
                    if let Some(weights) = weights {
                        prefetch(weights.as_ptr().wrapping_add(start + band_len), 1);
                    }
                    // Lanes past the last column hold the next row, and are never stored.
                    let centered = v.sub(v.load(&x[start..]), center);
                    let weight = match weights {
                        Some(weights) => v.load(&weights[start..]),
                        None => centered,
                    };
                    (first, second) = (v.add(first, weight), v.mul_add(weight, centered, second));
                    start += cols;
                }
                v.store(&mut firsts[at.clone()], first);
                v.store(&mut seconds[at], second);
            },
        );
    }
}

/// Rows of `len` values, and what layer norm does with them.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a, T> {
    /// The rows.
    pub input: &'a [T],
    /// The length of a row; at least 1.
    pub len: usize,
    /// How many consecutive rows have a weight and a bias of their own: group norm's groups, or 1.
    pub groups: usize,
    /// The factor of each column of those rows.
    pub weight: Option<&'a [T]>,
    /// What is added to the variance.
    pub eps: f64,
    /// Whether the mean is subtracted. If not, this is RMS norm.
    pub centered: bool,
}

dispatch! {
    /// Normalises as many rows as `output` holds.
    pub fn layer_norm(job: &LayerNorm<'_, T>, bias: Option<&[T]>, output: &mut [T]) = layer_norm_on;
}

dispatch! {
    /// Writes the gradient of as many rows as `result` holds, given their output's `grad`. Unless
    /// `param_grads` is empty, their shares of the weight's and then the bias's gradient go there.
    pub fn layer_norm_backward(job: &LayerNorm<'_, T>, grad: &[T], result: &mut [T], param_grads: &mut [T]) =
        layer_norm_backward_on;
}

/// The most rows whose statistics are taken together, so that their long chains of steps overlap.
const BAND_ROWS: usize = 8;

/// Calls `f` with where each of the first `count` values' rows starts, where its parameters do, its mean,
/// and one over its standard deviation.
#[inline(always)]
fn for_each_row<T: Float, V: Vectors<T>>(
    v: V,
    job: &LayerNorm<'_, T>,
    count: usize,
    mut f: impl FnMut(usize, usize, V::V, V::V),
) {
    const BAND_VALUES: usize = 2048;
    let len = job.len;
    let (mut start, mut params) = (0, 0);
    for band in job.input[..count].chunks(len * (BAND_VALUES / len).clamp(1, BAND_ROWS)) {
        let (mut means, mut scales) = ([0.0; BAND_ROWS], [1.0; BAND_ROWS]);
        if job.centered {
            for (mean, x) in means.iter_mut().zip(band.chunks(len)) {
                [*mean] = row::sums(
                    v,
                    len,
                    #[inline(always)]
                    |at| [v.load(&x[at])],
                );
            }
        }
        means.iter_mut().for_each(|sum| *sum /= len as f64);
        for ((squares, x), &mean) in scales.iter_mut().zip(band.chunks(len)).zip(&means) {
            let mean = v.constant(mean);
            [*squares] = row::sums(
                v,
                len,
                #[inline(always)]
                |at| {
                    let centered = v.sub(v.load(&x[at]), mean);
                    [v.mul(centered, centered)]
                },
            );
        }
        for squares in &mut scales {
            *squares = 1.0 / (*squares * (1.0 / len as f64) + job.eps).sqrt();
        }
        for (_, (&mean, &scale)) in band.chunks(len).zip(means.iter().zip(&scales)) {
            f(start, params, v.constant(mean), v.constant(scale));
            (start, params) = (start + len, params + len);
            if params == job.groups * len {
                params = 0;
            }
        }
    }
}

#[inline(always)]
fn layer_norm_on<T: Float, V: Vectors<T>>(
    v: V,
    job: &LayerNorm<'_, T>,
    bias: Option<&[T]>,
    output: &mut [T],
) {
    let len = job.len;
    for_each_row(
        v,
        job,
        output.len(),
        #[inline(always)]
        |start, params, mean, scale| {
            let (x, y) = (&job.input[start..][..len], &mut output[start..][..len]);
            let (weight, bias) = (
                job.weight.map(|w| &w[params..][..len]),
                bias.map(|b| &b[params..][..len]),
            );
            row::for_each_vector(
                v,
                len,
                #[inline(always)]
                |at| {
                    let mut value = v.mul(v.sub(v.load(&x[at.clone()]), mean), scale);
                    if let Some(weight) = weight {
                        value = v.mul(value, v.load(&weight[at.clone()]));
                    }
                    if let Some(bias) = bias {
                        value = v.add(value, v.load(&bias[at.clone()]));
                    }
                    v.store(&mut y[at], value);
                },
            );
        },
    );
}

#[inline(always)]
fn layer_norm_backward_on<T: Float, V: Vectors<T>>(
    v: V,
    job: &LayerNorm<'_, T>,
    grad: &[T],
    result: &mut [T],
    param_grads: &mut [T],
) {
    let len = job.len;
    let minus_share = -1.0 / len as f64;
    param_grads.fill(T::ZERO);
    let (weight_grad, bias_grad) = param_grads.split_at_mut(param_grads.len() / 2);
    for_each_row(
        v,
        job,
        result.len(),
        #[inline(always)]
        |start, params, mean, scale| {
            let (x, grad) = (&job.input[start..][..len], &grad[start..][..len]);
            let result = &mut result[start..][..len];
            let weight = job.weight.map(|weight| &weight[params..][..len]);
            macro_rules! normalized_and_its_grad {
                ($at:ident) => {
                    (
                        v.mul(v.sub(v.load(&x[$at.clone()]), mean), scale),
                        match weight {
                            Some(weight) => {
                                v.mul(v.load(&grad[$at.clone()]), v.load(&weight[$at.clone()]))
                            }
                            None => v.load(&grad[$at.clone()]),
                        },
                    )
                };
            }
            let [sum, moment] = row::sums(
                v,
                len,
                #[inline(always)]
                |at| {
                    let (normalized, inner) = normalized_and_its_grad!(at);
                    [inner, v.mul(inner, normalized)]
                },
            );
            let (shift, slope) = (
                v.constant(if job.centered { sum * minus_share } else { 0.0 }),
                v.constant(moment * minus_share),
            );
            row::for_each_vector(
                v,
                len,
                #[inline(always)]
                |at| {
                    let (normalized, inner) = normalized_and_its_grad!(at);
                    let value = v.mul(v.mul_add(normalized, slope, v.add(inner, shift)), scale);
                    v.store(&mut result[at.clone()], value);
                    if !weight_grad.is_empty() {
                        let grad = v.load(&grad[at.clone()]);
                        let at = params + at.start..params + at.end;
                        let (for_weight, for_bias) =
                            (&mut weight_grad[at.clone()], &mut bias_grad[at]);
                        v.store(for_weight, v.mul_add(grad, normalized, v.load(for_weight)));
                        v.store(for_bias, v.add(grad, v.load(for_bias)));
                    }
                },
            );
        },
    );
}
