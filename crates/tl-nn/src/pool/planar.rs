//! Max pooling of contiguous signals without a graph, which needs no change of layout.

use tl_simd::internal::{Windows, vectorized};
use tl_tensor::internal::{Real, Shape, data, data_mut, for_each_part, uninit};
use tl_tensor::{Result, Tensor};

/// Pools the last dimension of `signals`, which is the `axis` of `windows`.
pub(super) fn max_of_signals<T: Real>(
    signals: &Tensor,
    windows: &Windows,
    axis: usize,
) -> Result<Tensor> {
    let Windows {
        input,
        output,
        kernel,
        stride,
        padding,
        dilation,
    } = *windows;
    let [len, count, kernel, stride, padding, dilation] =
        [input, output, kernel, stride, padding, dilation].map(|sizes| sizes[axis]);
    let mut shape = Shape::of(signals.shape());
    shape[signals.ndim() - 1] = count;
    let (values, mut pooled) = (data::<T>(signals)?, uninit(&shape, T::DTYPE)?);
    for_each_part(data_mut::<T>(&mut pooled)?, count, kernel, |start, part| {
        vectorized(
            #[inline(always)]
            || {
                for (maxima, signal) in part
                    .chunks_exact_mut(count)
                    .zip(values[start / count * len..].chunks(len))
                {
                    maxima.fill(T::narrowed(f64::NEG_INFINITY));
                    for reach in (0..kernel).map(|cell| cell * dilation) {
                        // The windows before this one have this cell in the padding.
                        let first = if reach < padding {
                            (padding - reach).div_ceil(stride)
                        } else {
                            0
                        };
                        let cells = signal
                            .get(first * stride + reach - padding..)
                            .unwrap_or_default();
                        let maxima = &mut maxima[first.min(count)..];
                        // The usual strides are vectorised only as constants.
                        match stride {
                            1 => raise(maxima, cells, 1),
                            2 => raise(maxima, cells, 2),
                            _ => raise(maxima, cells, stride),
                        }
                    }
                }
            },
        );
    });
    Ok(pooled)
}

/// Raises each maximum to the next of the `cells` that lie `stride` apart. NaN is the largest.
#[inline(always)]
fn raise<T: Real>(maxima: &mut [T], cells: &[T], stride: usize) {
    let larger = |max: T, value: T| {
        if (value > max) | value.partial_cmp(&value).is_none() {
            value
        } else {
            max
        }
    };
    let steps = cells.chunks_exact(stride);
    if let (Some(max), Some(&value)) = (maxima.get_mut(steps.len()), steps.remainder().first()) {
        *max = larger(*max, value);
    }
    for (max, step) in maxima.iter_mut().zip(steps) {
        *max = larger(*max, step[0]);
    }
}
