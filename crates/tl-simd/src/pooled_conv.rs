//! A convolution's backward pass when max pooling follows it.
//!
//! Only each window's maximum has a gradient, so each channel gets a list of the pixels that count,
//! and the arithmetic visits nothing else.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::Float;
use crate::offsets::Offsets;
use crate::vectors::{MAX_LANES, Vectors};

/// The most windows in one call.
pub const MAX_WINDOWS: usize = 512;

/// Entries listed at a time: few enough to leave most of the first-level cache to the image.
const LIST_CAPACITY: usize = 2048;

/// Vectors of a patch that are handled at a time. Each takes a vector and a general register.
pub const PASS_VECTORS: usize = 10;

/// The gradient of some pooling windows.
#[derive(Clone, Debug)]
pub struct PooledGrad<'a, T> {
    /// The gradient of each window, channels last.
    pub grads: &'a [T],
    /// The pixel of each window's maximum, as [`max_pool`](crate::pool::max_pool) numbers them.
    pub argmax: &'a [T],
    /// Values per window in `grads` and `argmax`.
    pub stride: usize,
    /// The channels to handle. Rows of the weights count from the first of them.
    pub channels: Range<usize>,
    /// The number of the first of `pixels`. Pixels that aren't in the table are skipped.
    pub first_pixel: u32,
    /// A table of where each pixel's patch starts in the convolution's input.
    pub pixels: Offsets<'a>,
    /// A table of where each vector of a patch lies, from the patch's start. A row of the weights
    /// holds these vectors side by side.
    pub patch: Offsets<'a>,
}

dispatch! {
    /// Adds gradient × patch of `input` to each channel's row of `grad_weight`, and the gradient to
    /// `grad_bias`.
    pub fn gather_patches(
        job: &PooledGrad<'_, T>,
        input: &[T],
        grad_weight: &mut [T],
        grad_bias: &mut [T],
    ) = gather_on;
}

dispatch! {
    /// Adds gradient × the channel's row of `weight` to each patch of `grad_input`.
    pub fn scatter_patches(job: &PooledGrad<'_, T>, weight: &[T], grad_input: &mut [T]) = scatter_on;
}

#[inline(always)]
fn gather_on<T: Float, V: Vectors<T>>(
    v: V,
    job: &PooledGrad<'_, T>,
    input: &[T],
    grad_weight: &mut [T],
    grad_bias: &mut [T],
) {
    let image = (input.as_ptr().cast_mut(), input.len());
    let weights = (grad_weight.as_mut_ptr(), grad_weight.len());
    // SAFETY: gathering reads the image and writes the weights, which is how they are borrowed.
    unsafe { visit::<T, V, true>(v, job, image, weights, grad_bias) }
}

#[inline(always)]
fn scatter_on<T: Float, V: Vectors<T>>(
    v: V,
    job: &PooledGrad<'_, T>,
    weight: &[T],
    grad_input: &mut [T],
) {
    let image = (grad_input.as_mut_ptr(), grad_input.len());
    let weights = (weight.as_ptr().cast_mut(), weight.len());
    // SAFETY: scattering reads the weights and writes the image, which is how they are borrowed.
    unsafe { visit::<T, V, false>(v, job, image, weights, &mut []) }
}

#[derive(Clone, Copy)]
struct Entry<T> {
    offset: u32,
    grad: T,
}

/// The lists of some channels, one after the other.
struct Lists<'a, T> {
    entries: &'a [Entry<T>],
    ends: &'a [usize],
}

/// # Safety
///
/// `image` and `weights` must be valid for their lengths, and writable if `GATHER` makes them the
/// destination.
#[inline(always)]
unsafe fn visit<T: Float, V: Vectors<T>, const GATHER: bool>(
    v: V,
    job: &PooledGrad<'_, T>,
    (image, image_len): (*mut T, usize),
    (weights, weights_len): (*mut T, usize),
    grad_bias: &mut [T],
) {
    let (Some(pixels), Some(patch)) = (job.pixels.as_table(), job.patch.as_table()) else {
        panic!("pixels and patch must be tables");
    };
    let (windows, row_len) = (job.grads.len() / job.stride, patch.len() * V::LANES);
    assert!(windows <= MAX_WINDOWS && job.argmax.len() == job.grads.len());
    assert!(job.channels.end <= job.stride && !pixels.is_empty());
    assert!(job.pixels.span(job.patch.span(V::LANES)) <= image_len);
    assert!(job.channels.len().saturating_mul(row_len) <= weights_len);
    assert!(u32::try_from(job.pixels.span(1)).is_ok());

    let mut entries = [MaybeUninit::<Entry<T>>::uninit(); LIST_CAPACITY];
    let mut ends = [0; MAX_LANES];
    let at_once = V::LANES.min(LIST_CAPACITY / windows.max(1));
    for first in job.channels.clone().step_by(at_once) {
        let (row, count) = (
            first - job.channels.start,
            at_once.min(job.channels.end - first),
        );
        let (masks, mut len) = (live_windows(v, job, first), 0);
        for (lane, end) in ends[..count].iter_mut().enumerate() {
            for (run, halves) in masks[..windows.div_ceil(64) * 2]
                .chunks_exact(2)
                .enumerate()
            {
                let mut mask = u64::from(halves[1][lane]) << 32 | u64::from(halves[0][lane]);
                while mask != 0 {
                    let at =
                        (64 * run + mask.trailing_zeros() as usize) * job.stride + first + lane;
                    // SAFETY: a mask has bits only for windows that exist, and whose pixel is in the table.
                    // At most `count * windows` entries are written.
                    unsafe {
                        let pixel = job
                            .argmax
                            .get_unchecked(at)
                            .to_index_bits()
                            .wrapping_sub(job.first_pixel);
                        entries.get_unchecked_mut(len).write(Entry {
                            offset: *pixels.get_unchecked(pixel as usize) as u32,
                            grad: *job.grads.get_unchecked(at),
                        });
                    }
                    (len, mask) = (len + 1, mask & (mask - 1));
                }
            }
            *end = len;
        }
        let lists = &Lists {
            // SAFETY: the first `len` entries have been written.
            entries: unsafe { std::slice::from_raw_parts(entries.as_ptr().cast(), len) },
            ends: &ends[..count],
        };

        let pass_len = patch
            .len()
            .div_ceil(patch.len().div_ceil(PASS_VECTORS).max(1))
            .max(1);
        for (pass, vectors) in patch.chunks(pass_len).enumerate() {
            let weights = weights.wrapping_add(row * row_len + pass * pass_len * V::LANES);
            let grad_bias = match GATHER && pass == 0 {
                true => &mut grad_bias[row..row + count],
                false => &mut [],
            };
            macro_rules! with_length {
                ($($n:literal)+) => {
                    match vectors.len() {
                        // SAFETY: the assertions cover every patch and every row of weights.
                        $($n => outline!(v, micro_kernel, unsafe {
                            sweep::<T, V, $n, GATHER>(v, lists, vectors, image, weights, row_len, grad_bias)
                        }),)+
                        _ => unreachable!("a pass has at most {PASS_VECTORS} vectors"),
                    }
                };
            }
            with_length!(1 2 3 4 5 6 7 8 9 10);
        }
    }
}

/// For each run of 32 windows, and each of a vector of channels from `first` on, a bit for each window
/// that has a gradient and a pixel in the table.
#[inline(always)]
fn live_windows<T: Float, V: Vectors<T>>(
    v: V,
    job: &PooledGrad<'_, T>,
    first: usize,
) -> [[u32; MAX_LANES]; MAX_WINDOWS / 32] {
    let mut all_masks = [[0; MAX_LANES]; MAX_WINDOWS / 32];
    let (windows, pixels) = (
        job.grads.len() / job.stride,
        job.pixels.count().min(u32::MAX as usize) as u32,
    );
    for (run, slot) in all_masks[..windows.div_ceil(32)].iter_mut().enumerate() {
        let mut masks = [0; MAX_LANES];
        for bit in 0..32.min(windows - 32 * run) {
            let at = (32 * run + bit) * job.stride + first;
            let vectors = [v.load(&job.argmax[at..]), v.load(&job.grads[at..])];
            let (numbers, grads) = bytemuck::cast_slice::<_, T>(&vectors).split_at(V::LANES);
            for lane in 0..V::LANES {
                let is_listed =
                    numbers[lane].to_index_bits().wrapping_sub(job.first_pixel) < pixels;
                masks[lane] |= u32::from(is_listed & (grads[lane] != T::ZERO)) << bit;
            }
        }
        *slot = masks;
    }
    all_masks
}

/// Runs through the lists with `N` vectors of one channel's weights, or their gradient, in
/// registers. Sums the gradients into `grad_bias`, unless it is empty.
///
/// # Safety
///
/// `image` must be valid for a vector at each entry's offset plus each of `vectors`, and `weights`
/// for `N` vectors in each list's row.
#[inline(always)]
unsafe fn sweep<T: Float, V: Vectors<T>, const N: usize, const GATHER: bool>(
    v: V,
    lists: &Lists<'_, T>,
    vectors: &[usize],
    image: *mut T,
    weights: *mut T,
    row_len: usize,
    grad_bias: &mut [T],
) {
    let mut bases = [image; N];
    for (base, &offset) in bases.iter_mut().zip(vectors) {
        *base = image.wrapping_add(offset);
    }
    let mut start = 0;
    for (row, &end) in lists.ends.iter().enumerate() {
        let list = &lists.entries[start..end];
        start = end;
        if list.is_empty() {
            continue;
        }
        // SAFETY: the caller's promise.
        unsafe {
            let weights = weights.add(row * row_len);
            let mut held = [v.zero(); N];
            if GATHER {
                let mut total = v.zero();
                for entry in list {
                    let grad = v.splat(entry.grad);
                    total = v.add(total, grad);
                    for (sum, base) in held.iter_mut().zip(bases) {
                        *sum = v.mul_add(v.read(base.add(entry.offset as usize)), grad, *sum);
                    }
                }
                for (i, sum) in held.into_iter().enumerate() {
                    let to = weights.add(i * V::LANES);
                    v.write(to, v.add(v.read(to), sum));
                }
                if let Some(bias) = grad_bias.get_mut(row) {
                    *bias += bytemuck::cast_slice::<V::V, T>(&[total])[0];
                }
            } else {
                for (i, weight) in held.iter_mut().enumerate() {
                    *weight = v.read(weights.add(i * V::LANES));
                }
                for &Entry { offset, grad } in list {
                    let grad = v.splat(grad);
                    for (weight, base) in held.into_iter().zip(bases) {
                        let to = base.add(offset as usize);
                        v.write(to, v.mul_add(weight, grad, v.read(to)));
                    }
                }
            }
        }
    }
}
