//! Max pooling of contiguous 1-d signals without an argmax, which needs no change of layout.

use tl_simd::Float;
use tl_simd::internal::{Windows, vectorized};

use super::max::MaxPool;
use crate::parallel::for_each_part;

impl MaxPool {
    /// Pools each row of `values` along `axis` of the windows, into a row of `output`.
    pub fn forward_rows<T: Float>(&self, axis: usize, values: &[T], output: &mut [T]) {
        let Windows {
            input,
            output: counts,
            kernel,
            stride,
            padding,
            dilation,
        } = self.windows;
        let [len, count, kernel, stride, padding, dilation] =
            [input, counts, kernel, stride, padding, dilation].map(|sizes| sizes[axis]);
        for_each_part(output, count, kernel, |start, part| {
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
    }
}

/// Raises each maximum to the next of the `cells` that lie `STRIDE` apart.
#[inline(always)]
fn raise<T: Float, const STRIDE: usize>(maxima: &mut [T], cells: &[T]) {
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
fn larger<T: Float>(max: T, value: T) -> T {
    // A plain choice would become a masked store, which is slow on AMD's CPUs.
    (if value > max { value } else { max }) + if value != value { value } else { -T::ZERO }
}
