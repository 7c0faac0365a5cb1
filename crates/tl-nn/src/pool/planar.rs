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
                            1 => raise::<T, 1>(maxima, cells),
                            2 => raise::<T, 2>(maxima, cells),
                            _ => maxima
                                .iter_mut()
                                .zip(cells.iter().step_by(stride))
                                .for_each(|(max, &value)| *max = larger(*max, value)),
                        }
                    }
                }
            },
        );
    });
    Ok(pooled)
}

/// Raises each maximum to the next of the `cells` that lie `STRIDE` apart.
#[inline(always)]
fn raise<T: Real, const STRIDE: usize>(maxima: &mut [T], cells: &[T]) {
    let (steps, rest) = cells.as_chunks::<STRIDE>();
    if let (Some(max), Some(&value)) = (maxima.get_mut(steps.len()), rest.first()) {
        *max = larger(*max, value);
    }
    // Steps are loaded as vectors only if the compiler believes that all of their cells are used.
    let never = std::hint::black_box(T::narrowed(f64::NEG_INFINITY));
    for (max, step) in maxima.iter_mut().zip(steps) {
        let last = step[STRIDE - 1];
        *max = larger(
            *max,
            std::hint::select_unpredictable(last < never, last, step[0]),
        );
    }
}

/// NaN is the largest.
#[inline(always)]
#[expect(clippy::eq_op, reason = "the test for NaN that is vectorised")]
fn larger<T: Real>(max: T, value: T) -> T {
    // A plain choice would become a masked store, which is slow on AMD's CPUs.
    (if value > max { value } else { max }) + if value != value { value } else { -T::ZERO }
}
