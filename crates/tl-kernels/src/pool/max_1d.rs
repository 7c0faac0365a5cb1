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
        // The cells of so many windows stay in L1 from one pass over them to the next.
        let block_len = (4096 / stride).max(64);
        for_each_part(output, count, kernel, |start, part| {
            vectorized(
                #[inline(always)]
                || {
                    for (maxima, signal) in part
                        .chunks_exact_mut(count)
                        .zip(values[start / count * len..].chunks(len))
                    {
                        for (block, maxima) in maxima.chunks_mut(block_len).enumerate() {
                            pool_block(
                                signal,
                                block * block_len,
                                [kernel, stride, padding, dilation],
                                maxima,
                            );
                        }
                    }
                },
            );
        });
    }
}

/// Writes the maxima of the windows from number `first` on.
#[inline(always)]
fn pool_block<T: Float>(
    signal: &[T],
    first: usize,
    [kernel, stride, padding, dilation]: [usize; 4],
    maxima: &mut [T],
) {
    maxima.fill(T::narrowed(f64::NEG_INFINITY));
    for start in (0..kernel).map(|cell| first * stride + cell * dilation) {
        // So many windows have this cell in the padding.
        let skipped = if start < padding {
            (padding - start).div_ceil(stride)
        } else {
            0
        };
        let cells = signal
            .get(skipped * stride + start - padding..)
            .unwrap_or_default();
        let maxima = maxima.get_mut(skipped..).unwrap_or_default();
        // The usual strides are vectorised only as constants.
        match stride {
            1 => raise::<T, 1>(maxima, cells),
            2 => raise::<T, 2>(maxima, cells),
            4 => raise::<T, 4>(maxima, cells),
            _ => raise_gathered(maxima, cells, stride),
        }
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

/// As [`raise`], for any stride. Only the copying of the cells is scalar.
#[inline(always)]
fn raise_gathered<T: Float>(maxima: &mut [T], cells: &[T], stride: usize) {
    const BLOCK: usize = 64;
    let mut gathered = [T::ZERO; BLOCK];
    for (maxima, cells) in maxima
        .chunks_mut(BLOCK)
        .zip(cells.chunks(stride.saturating_mul(BLOCK)))
    {
        let gathered = &mut gathered[..cells.len().div_ceil(stride)];
        let steps = cells.chunks_exact(stride);
        if let Some(&value) = steps.remainder().first() {
            gathered[steps.len()] = value;
        }
        gathered
            .iter_mut()
            .zip(steps)
            .for_each(|(value, step)| *value = step[0]);
        raise::<T, 1>(maxima, gathered);
    }
}

/// NaN is the largest.
#[inline(always)]
#[expect(clippy::eq_op, reason = "the test for NaN that is vectorised")]
fn larger<T: Float>(max: T, value: T) -> T {
    // A plain choice would become a masked store, which is slow on AMD's CPUs.
    (if value > max { value } else { max }) + if value != value { value } else { -T::ZERO }
}
