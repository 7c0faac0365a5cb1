//! Depthwise convolution of a channels-last image, with a channel in each lane.
//!
//! Neighbouring output pixels are summed together, so that each input is loaded once for all the taps
//! of a kernel row that use it. The padding is never written out.

use std::ops::Range;

use crate::Float;
use crate::gemm::{Addend, TileEpilogue};
use crate::pool::Windows;
use crate::vectors::Vectors;

/// The output pixels whose sums are in registers.
const PIXELS: usize = 8;

/// The output rows that take turns, so that the input rows that they share stay in L1.
const BAND: usize = 4;

/// Some rows of the output of one image.
#[derive(Clone, Debug)]
pub struct Depthwise<'a, T> {
    /// The geometry.
    pub windows: &'a Windows,
    /// The rows to compute.
    pub rows: Range<usize>,
    /// The whole image.
    pub input: &'a [T],
    /// Values per pixel, which are at least a vector.
    pub channels: usize,
    /// For each tap, a weight for each channel, padded to whole vectors.
    pub weights: &'a [T],
    /// Its addend is nothing, or a bias for each channel.
    pub epilogue: TileEpilogue<'a, T>,
}

impl<T> Depthwise<'_, T> {
    /// Whether [`depthwise`] takes these windows.
    pub fn supports(windows: &Windows) -> bool {
        windows.stride[1] <= 2
            && windows.dilation[1] == 1
            && windows.kernel[1] + 2 * PIXELS <= u64::BITS as usize
    }
}

dispatch! {
    /// Writes the rows to `output`. Panics if a slice is too short.
    pub fn depthwise(job: &Depthwise<'_, T>, output: &mut [T]) = depthwise_on;
}

#[inline(always)]
fn depthwise_on<T: Float, V: Vectors<T>>(v: V, job: &Depthwise<'_, T>, output: &mut [T]) {
    let (w, channels) = (job.windows, job.channels);
    let holds = |len: usize, [rows, cols]: [usize; 2], each: usize| {
        rows.saturating_mul(cols).saturating_mul(each) <= len
    };
    assert!(Depthwise::<T>::supports(w) && channels >= V::LANES);
    assert!(holds(job.input.len(), w.input, channels));
    assert!(holds(
        job.weights.len(),
        w.kernel,
        channels.next_multiple_of(V::LANES)
    ));
    assert!(holds(output.len(), [job.rows.len(), w.output[1]], channels));
    // SAFETY: all that has just been checked.
    unsafe {
        match w.stride[1] {
            1 => tiles::<T, V, 1>(v, job, output),
            _ => tiles::<T, V, 2>(v, job, output),
        }
    }
}

/// # Safety
///
/// The slices must have the lengths that `job` implies.
#[inline(always)]
unsafe fn tiles<T: Float, V: Vectors<T>, const STRIDE: usize>(
    v: V,
    job: &Depthwise<'_, T>,
    output: &mut [T],
) {
    let (w, channels) = (*job.windows, job.channels);
    let (row_len, tap_stride) = (w.input[1] * channels, channels.next_multiple_of(V::LANES));
    let unbounded = [f64::NEG_INFINITY, f64::INFINITY].map(T::narrowed);
    let [low, high] = job.epilogue.bounds.unwrap_or(unbounded);
    let (low, high) = (v.splat(low), v.splat(high));
    for (band, x) in tile_corners(&job.rows, w.output[1]) {
        let first_col = (x * STRIDE).wrapping_sub(w.padding[1]);
        let inside = cols_inside(x * STRIDE, w.padding[1], w.input[1]);
        let pixels = PIXELS.min(w.output[1] - x);
        for vector in 0..channels.div_ceil(V::LANES) {
            // The last vector overlaps the one before it, if need be.
            let channel = (vector * V::LANES).min(channels - V::LANES);
            let bias = match job.epilogue.addend {
                Addend::ColumnBias(bias) => v.load(&bias[channel..]),
                _ => v.zero(),
            };
            let column = job
                .input
                .as_ptr()
                .wrapping_add(first_col.wrapping_mul(channels))
                .wrapping_add(channel);
            for y in band..job.rows.end.min(band + BAND) {
                let mut sums = [bias; PIXELS];
                for kernel_y in 0..w.kernel[0] {
                    let input_y =
                        (y * w.stride[0] + kernel_y * w.dilation[0]).wrapping_sub(w.padding[0]);
                    if input_y < w.input[0] {
                        let mut row = KernelRow {
                            input: column.wrapping_add(input_y * row_len),
                            inside,
                            weights: job
                                .weights
                                .as_ptr()
                                .wrapping_add(kernel_y * w.kernel[1] * tap_stride + channel),
                            strides: [channels, tap_stride],
                        };
                        let mut taps = w.kernel[1];
                        // SAFETY: the row is in the image, `inside` tells which columns are, and the taps are the kernel's.
                        unsafe {
                            while taps >= 3 {
                                row.add_taps::<V, 3, STRIDE>(v, &mut sums);
                                taps -= 3;
                            }
                            while taps > 0 {
                                row.add_taps::<V, 1, STRIDE>(v, &mut sums);
                                taps -= 1;
                            }
                        }
                    }
                }
                let first = ((y - job.rows.start) * w.output[1] + x) * channels + channel;
                let to = output.as_mut_ptr().wrapping_add(first);
                for (i, sum) in sums.into_iter().enumerate() {
                    if i < pixels {
                        let value = v.min_or_second(high, v.max_or_second(low, sum));
                        // SAFETY: the pixel is in the output, and has these channels.
                        unsafe { v.write(to.add(i * channels), value) };
                    }
                }
            }
        }
    }
}

/// The first row and column of each tile of the output.
#[inline(always)]
fn tile_corners(rows: &Range<usize>, width: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
    rows.clone()
        .step_by(BAND)
        .flat_map(move |y| (0..width).step_by(PIXELS).map(move |x| (y, x)))
}

/// A bit for each column of the padded image from `start` on, which is set unless it is padding.
#[inline(always)]
fn cols_inside(start: usize, padding: usize, width: usize) -> u64 {
    let before = |col: usize| !u64::MAX.unbounded_shl(col.saturating_sub(start).min(64) as u32);
    before(padding + width) & !before(padding)
}

/// The taps of one row of the kernel that are still to be added, for a vector of channels.
struct KernelRow<T> {
    /// What the next tap multiplies for the first output pixel.
    input: *const T,
    /// [`cols_inside`] from there on.
    inside: u64,
    weights: *const T,
    /// The distances between input pixels and between taps.
    strides: [usize; 2],
}

impl<T: Float> KernelRow<T> {
    /// # Safety
    ///
    /// A vector must be readable at `TAPS` more taps, and at each column that is `inside`.
    #[inline(always)]
    unsafe fn add_taps<V: Vectors<T>, const TAPS: usize, const STRIDE: usize>(
        &mut self,
        v: V,
        sums: &mut [V::V; PIXELS],
    ) {
        let mut weights = [v.zero(); TAPS];
        for weight in &mut weights {
            // SAFETY: the caller's promise.
            *weight = unsafe { v.read(self.weights) };
            self.weights = self.weights.wrapping_add(self.strides[1]);
        }
        // Spelt out, since the compiler won't unroll a loop with this many branches.
        macro_rules! columns {
            ($($col:literal)*) => {$(
                if const { $col < (PIXELS - 1) * STRIDE + TAPS } && self.inside & (1 << $col) != 0 {
                    let from = self.input.wrapping_add(self.strides[0].wrapping_mul($col));
                    // SAFETY: the caller's promise.
                    let input = unsafe { v.read(from) };
                    for (pixel, sum) in sums.iter_mut().enumerate() {
                        if let Some(&weight) = weights.get(usize::wrapping_sub($col, pixel * STRIDE)) {
                            *sum = v.mul_add(input, weight, *sum);
                        }
                    }
                }
            )*};
        }
        columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        self.input = self.input.wrapping_add(TAPS * self.strides[0]);
        self.inside >>= TAPS;
    }
}
