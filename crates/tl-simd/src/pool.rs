//! Max pooling of channels-last images.

use std::ops::Range;

use crate::Float;
use crate::vectors::Vectors;

/// The argmax of a window that passes no gradient on.
pub const NO_ARGMAX: u32 = u32::MAX;

/// How windows slide over an image. Each pair is for the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    /// The image's size, without padding.
    pub input: [usize; 2],
    /// How many windows there are.
    pub output: [usize; 2],
    /// The cells in a window.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// How far before the image the first window starts.
    pub padding: [usize; 2],
    /// The distance between a window's cells.
    pub dilation: [usize; 2],
}

impl Windows {
    /// Along `axis`, the first cell of `window` that lies in the image, and how many do.
    #[inline(always)]
    fn cells(&self, axis: usize, window: usize) -> (usize, usize) {
        let (start, padding) = (window * self.stride[axis], self.padding[axis]);
        let (kernel, dilation) = (self.kernel[axis], self.dilation[axis]);
        let end = padding + self.input[axis];
        if start >= padding && start + (kernel - 1) * dilation < end {
            return (start - padding, kernel);
        }
        let skipped = padding.saturating_sub(start).div_ceil(dilation);
        let reached = kernel.min(end.saturating_sub(start).div_ceil(dilation));
        (
            start + skipped * dilation - padding,
            reached.saturating_sub(skipped),
        )
    }

    /// The image rows that the windows in `rows` touch.
    pub fn input_rows(&self, rows: &Range<usize>) -> Range<usize> {
        let clip = |row: usize| row.saturating_sub(self.padding[0]).min(self.input[0]);
        let last = (rows.end - 1) * self.stride[0] + (self.kernel[0] - 1) * self.dilation[0];
        clip(rows.start * self.stride[0])..clip(last + 1)
    }
}

/// Some rows of one image's windows.
#[derive(Clone, Debug)]
pub struct MaxPool<'a, T> {
    /// The geometry.
    pub windows: &'a Windows,
    /// The rows of windows to compute.
    pub rows: Range<usize>,
    /// The image, from the first of [`Windows::input_rows`] on.
    pub input: &'a [T],
    /// Values per pixel.
    pub channels: usize,
    /// The distance between pixels in `input`.
    pub pixel_stride: usize,
    /// The number given to the image's first pixel; the others follow row by row.
    pub first_pixel: u32,
    /// Whether the maxima go through ReLU. Windows that it zeroes have [`NO_ARGMAX`].
    pub relu: bool,
}

dispatch! {
    /// Writes each window's maximum to `values`, channels last, and the number of the pixel that
    /// held it to `argmax`, as [`Float::from_index_bits`]. As in PyTorch, the first of equal values
    /// wins, and the last NaN.
    pub fn max_pool(job: &MaxPool<'_, T>, values: &mut [T], argmax: Option<&mut [T]>) = max_pool_on;
}

#[inline(always)]
fn max_pool_on<T: Float, V: Vectors<T>>(
    v: V,
    job: &MaxPool<'_, T>,
    values: &mut [T],
    argmax: Option<&mut [T]>,
) {
    let w = job.windows;
    let whole_2x2 = (w.kernel, w.padding, w.dilation) == ([2; 2], [0; 2], [1; 2])
        && (0..2).all(|axis| (w.output[axis] - 1) * w.stride[axis] + 2 <= w.input[axis]);
    match (argmax, whole_2x2) {
        (Some(argmax), true) => pool_2x2::<T, V, true>(v, job, values, argmax),
        (Some(argmax), false) => pool::<T, V, true>(v, job, values, argmax),
        (None, true) => pool_2x2::<T, V, false>(v, job, values, &mut []),
        (None, false) => pool::<T, V, false>(v, job, values, &mut []),
    }
}

/// A window's largest value so far, and the number of its pixel.
#[derive(Clone, Copy)]
struct Best<V>(V, V);

#[inline(always)]
fn better<T: Float, V: Vectors<T>>(v: V, best: Best<V::V>, next: Best<V::V>) -> Best<V::V> {
    let takes = v.greater_or_nan(next.0, best.0);
    Best(
        v.select(takes, next.0, best.0),
        v.select(takes, next.1, best.1),
    )
}

#[inline(always)]
fn pixel_number<T: Float, V: Vectors<T>>(v: V, number: usize) -> V::V {
    v.splat(T::from_index_bits(number as u32))
}

/// Vectors run past a pixel's last channel. What they write there, the next pixel overwrites.
#[inline(always)]
fn write<T: Float, V: Vectors<T>, const ARGMAX: bool>(
    v: V,
    Best(mut value, mut pixel): Best<V::V>,
    relu: bool,
    (values, argmax): (&mut [T], &mut [T]),
    at: usize,
) {
    if relu {
        let no_argmax = pixel_number(v, NO_ARGMAX as usize);
        pixel = v.select(v.less_or_equal(value, v.zero()), no_argmax, pixel);
        value = v.relu(value);
    }
    v.store(&mut values[at..], value);
    if ARGMAX {
        v.store(&mut argmax[at..], pixel);
    }
}

#[inline(always)]
fn pool<T: Float, V: Vectors<T>, const ARGMAX: bool>(
    v: V,
    job: &MaxPool<'_, T>,
    values: &mut [T],
    argmax: &mut [T],
) {
    let (
        &MaxPool {
            input,
            channels,
            pixel_stride,
            relu,
            ..
        },
        w,
    ) = (job, *job.windows);
    let width = w.input[1];
    let skipped_pixels = w.input_rows(&job.rows).start * width;
    let first_pixel = job.first_pixel as usize + skipped_pixels;
    let mut to = 0;
    for row in job.rows.clone() {
        let (top, tall) = w.cells(0, row);
        for col in 0..w.output[1] {
            let (left, wide) = w.cells(1, col);
            let mut channel = 0;
            while channel < channels {
                let mut best = Best(
                    v.constant(f64::NEG_INFINITY),
                    pixel_number(v, NO_ARGMAX as usize),
                );
                for y in 0..tall {
                    for x in 0..wide {
                        let pixel = (top + y * w.dilation[0]) * width + left + x * w.dilation[1]
                            - skipped_pixels;
                        let value = v.load(&input[pixel * pixel_stride + channel..]);
                        let next = Best(value, pixel_number(v, first_pixel + pixel));
                        best = if x + y == 0 {
                            next
                        } else {
                            better(v, best, next)
                        };
                    }
                }
                write::<T, V, ARGMAX>(v, best, relu, (values, argmax), to + channel);
                channel += V::LANES;
            }
            to += channels;
        }
    }
}

/// For windows of 2×2 pixels that all lie within the image.
#[inline(always)]
fn pool_2x2<T: Float, V: Vectors<T>, const ARGMAX: bool>(
    v: V,
    job: &MaxPool<'_, T>,
    values: &mut [T],
    argmax: &mut [T],
) {
    let (
        &MaxPool {
            input,
            channels,
            pixel_stride,
            relu,
            ..
        },
        w,
    ) = (job, *job.windows);
    let (width, row_stride) = (w.input[1], w.input[1].saturating_mul(pixel_stride));
    let first_pixel = job.first_pixel as usize + job.rows.start * w.stride[0] * width;
    // From here on, a window's last vector would pass the end of the input.
    let whole_end = input
        .len()
        .saturating_sub(row_stride)
        .saturating_sub(pixel_stride)
        .saturating_sub(V::LANES - 1);
    let mut to = 0;
    for row in 0..job.rows.len() {
        for col in 0..w.output[1] {
            let pixel = row * w.stride[0] * width + col * w.stride[1];
            let mut channel = 0;
            while channel < channels {
                let at = pixel * pixel_stride + channel;
                let mut cells = [Best(v.zero(), v.zero()); 4];
                for (i, cell) in cells.iter_mut().enumerate() {
                    let from = at + i / 2 * row_stride + i % 2 * pixel_stride;
                    let value = match at < whole_end {
                        // SAFETY: a whole vector follows each of the window's pixels.
                        true => unsafe { v.read(input.as_ptr().add(from)) },
                        false => v.load(&input[from..]),
                    };
                    *cell = Best(
                        value,
                        pixel_number(v, first_pixel + pixel + i / 2 * width + i % 2),
                    );
                }
                let best = better(
                    v,
                    better(v, cells[0], cells[1]),
                    better(v, cells[2], cells[3]),
                );
                write::<T, V, ARGMAX>(v, best, relu, (values, argmax), to + channel);
                channel += V::LANES;
            }
            to += channels;
        }
    }
}
