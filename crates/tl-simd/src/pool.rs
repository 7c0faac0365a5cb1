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
        (Some(argmax), true) => pool::<T, V, true, true>(v, job, values, argmax),
        (Some(argmax), false) => pool::<T, V, true, false>(v, job, values, argmax),
        (None, true) => pool::<T, V, false, true>(v, job, values, &mut []),
        (None, false) => pool::<T, V, false, false>(v, job, values, &mut []),
    }
}

/// Vectors run past a pixel's last channel. What they write there, the next pixel overwrites.
#[inline(always)]
fn pool<T: Float, V: Vectors<T>, const ARGMAX: bool, const WHOLE_2X2: bool>(
    v: V,
    job: &MaxPool<'_, T>,
    values: &mut [T],
    argmax: &mut [T],
) {
    let &MaxPool {
        input,
        channels,
        pixel_stride,
        relu,
        ..
    } = job;
    let w = *job.windows;
    let width = w.input[1];
    let skipped_pixels = w.input_rows(&job.rows).start * width;
    let first_pixel = job.first_pixel as usize + skipped_pixels;
    let dilation = if WHOLE_2X2 { [1; 2] } else { w.dilation };
    let no_argmax = v.splat(T::from_index_bits(NO_ARGMAX));
    let mut to = 0;
    for row in job.rows.clone() {
        let (top, tall) = if WHOLE_2X2 {
            (row * w.stride[0], 2)
        } else {
            w.cells(0, row)
        };
        for col in 0..w.output[1] {
            let (left, wide) = if WHOLE_2X2 {
                (col * w.stride[1], 2)
            } else {
                w.cells(1, col)
            };
            let mut channel = 0;
            while channel < channels {
                let (mut best, mut best_pixel) = (v.constant(f64::NEG_INFINITY), no_argmax);
                for y in 0..tall {
                    for x in 0..wide {
                        let pixel = (top + y * dilation[0]) * width + left + x * dilation[1]
                            - skipped_pixels;
                        let value = v.load(&input[pixel * pixel_stride + channel..]);
                        let number = v.splat(T::from_index_bits((first_pixel + pixel) as u32));
                        if x + y == 0 {
                            (best, best_pixel) = (value, number);
                        } else {
                            let takes = v.greater_or_nan(value, best);
                            best = v.select(takes, value, best);
                            best_pixel = v.select(takes, number, best_pixel);
                        }
                    }
                }
                if relu {
                    best_pixel = v.select(v.less_or_equal(best, v.zero()), no_argmax, best_pixel);
                    best = v.relu(best);
                }
                v.store(&mut values[to + channel..], best);
                if ARGMAX {
                    v.store(&mut argmax[to + channel..], best_pixel);
                }
                channel += V::LANES;
            }
            to += channels;
        }
    }
}
