//! Winograd's transforms between tiles of channels-last f32 images and their points.
//!
//! Between the two, a 3×3 convolution is one matrix product for each point. Channels go in the lanes,
//! so there must be at least a vector of them: a last, partial vector overlaps the one before.

mod polynomials;

use std::ops::Range;

use self::polynomials::*;
use crate::Float;
use crate::gemm::{Addend, Output, TileEpilogue};
use crate::offsets::Offsets;
use crate::vectors::Vectors;

/// Square tiles over some rows of each image of a batch, numbered in the order of memory.
///
/// They are aligned to the image, so that a pixel's value doesn't depend on which rows are taken.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// The output pixels along a tile's side: 4 or 2, or 3 for a kernel's gradient.
    pub side: usize,
    /// The rows of each output image that are covered.
    pub rows: Range<usize>,
    /// The pixels in such a row.
    pub width: usize,
}

impl Tiling {
    /// The tiles over one image.
    #[inline]
    pub fn tiles_per_image(&self) -> usize {
        (self.rows.end.div_ceil(self.side) - self.rows.start / self.side)
            * self.width.div_ceil(self.side)
    }

    /// The image, first row and first column of each tile from `first` on.
    #[inline(always)]
    fn corners(&self, first: usize) -> impl Iterator<Item = [usize; 3]> {
        let (side, across) = (self.side, self.width.div_ceil(self.side));
        let (top, within) = (
            self.rows.start / side * side,
            first % self.tiles_per_image(),
        );
        let start = [
            first / self.tiles_per_image(),
            top + within / across * side,
            within % across * side,
        ];
        std::iter::successors(Some(start), move |&[image, y, x]| {
            Some(match (x + side < self.width, y + side < self.rows.end) {
                (true, _) => [image, y, x + side],
                (false, true) => [image, y + side, 0],
                (false, false) => [image + 1, top, 0],
            })
        })
    }
}

/// Pixels to be transformed, and where their points go: point `p` of channel `c` of the `t`-th tile
/// to `p * point_stride + t * channels + c`.
#[derive(Clone, Debug)]
pub struct ToPoints<'a, T> {
    /// The tiles of the convolution's output.
    pub tiling: &'a Tiling,
    /// Which of them.
    pub tiles: Range<usize>,
    /// The side of the square that is read for each: two more than a tile's for the input, 3 for a
    /// kernel, and 4 for the output's gradient. That gets one more point, the sum of its pixels.
    pub reads: usize,
    /// The images.
    pub pixels: &'a [T],
    /// Their height and width. Beyond those, they count as zero.
    pub size: [usize; 2],
    /// How far above and left of its tile a square starts.
    pub padding: [usize; 2],
    /// The channels to transform.
    pub channels: usize,
    /// The distance between pixels.
    pub pixel_stride: usize,
    /// The distance between points.
    pub point_stride: usize,
}

/// Points to be transformed back, which lie as [`ToPoints`] says.
#[derive(Clone, Debug)]
pub struct FromPoints<'a, T> {
    /// The tiles of the output, whose rows are the covered pixels. A `side` of 3 gives a kernel's gradient.
    pub tiling: &'a Tiling,
    /// Which of them.
    pub tiles: Range<usize>,
    /// The points.
    pub points: &'a [T],
    /// The distance between them.
    pub point_stride: usize,
    /// Its addend is a bias for each column, or nothing.
    pub epilogue: TileEpilogue<'a, T>,
}

dispatch! {
    /// Writes the points of some tiles. Panics if a slice is too short, or the floats aren't `f32`.
    pub fn to_points(job: &ToPoints<'_, T>, points: &mut [T]) = to_points_on;
}

dispatch! {
    /// Writes the pixels of some tiles. Panics if a slice is too short, or the floats aren't `f32`.
    pub fn from_points(job: &FromPoints<'_, T>, output: &mut Output<'_, T>) = from_points_on;
}

/// Runs `$driver` with a one-dimensional transform, in a function of that name.
macro_rules! with_transform {
    ($v:ident, $driver:ident, $transform:ident, $job:ident, $result:ident) => {
        outline!(
            $v,
            $transform,
            $driver(
                $v,
                $job,
                $result,
                #[inline(always)]
                move |values| $transform::<T, V>($v, values)
            )
        )
    };
}

#[inline(always)]
fn to_points_on<T: Float, V: Vectors<T>>(v: V, job: &ToPoints<'_, T>, points: &mut [T]) {
    if const { T::IS_F32 } {
        match (job.tiling.side, job.reads) {
            (4, 6) => with_transform!(v, spread, input_4, job, points),
            (4, 3) => with_transform!(v, spread, kernel_4, job, points),
            (4, 4) => with_transform!(v, spread, output_grad_4, job, points),
            (2, 4) => with_transform!(v, spread, input_2, job, points),
            (2, 3) => with_transform!(v, spread, kernel_2, job, points),
            other => unreachable!("no transform for {other:?}"),
        }
    } else {
        unreachable!("Winograd is for f32");
    }
}

#[inline(always)]
fn from_points_on<T: Float, V: Vectors<T>>(
    v: V,
    job: &FromPoints<'_, T>,
    output: &mut Output<'_, T>,
) {
    if const { T::IS_F32 } {
        match job.tiling.side {
            4 => with_transform!(v, collect, output_4, job, output),
            3 => with_transform!(v, collect, kernel_grad_4, job, output),
            2 => with_transform!(v, collect, output_2, job, output),
            other => unreachable!("no transform for tiles of {other}"),
        }
    } else {
        unreachable!("Winograd is for f32");
    }
}

/// Where each vector of `channels` starts.
#[inline(always)]
fn vector_starts(channels: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..channels.div_ceil(lanes)).map(move |vector| (vector * lanes).min(channels - lanes))
}

/// Transforms squares of `IN` × `IN` pixels to `N` × `N` points: first each row, then each column.
#[inline(always)]
fn spread<T: Float, V: Vectors<T>, const IN: usize, const N: usize>(
    v: V,
    job: &ToPoints<'_, T>,
    points: &mut [T],
    transform: impl Fn([V::V; IN]) -> [V::V; N],
) {
    let ToPoints {
        size: [height, width],
        channels,
        pixel_stride,
        point_stride,
        ..
    } = *job;
    let adds_sum = const { IN == 4 && N == 6 };
    let span = Offsets::spaced(N * N + usize::from(adds_sum), point_stride)
        .span(job.tiles.len().saturating_mul(channels));
    assert!(channels >= V::LANES && span <= points.len());
    let image_pixels = height.saturating_mul(width);
    let image_span = Offsets::spaced(image_pixels, pixel_stride).span(channels);
    for (tile, [image, y, x]) in job
        .tiling
        .corners(job.tiles.start)
        .take(job.tiles.len())
        .enumerate()
    {
        let pixels = job.pixels[image * image_pixels * pixel_stride..][..image_span].as_ptr();
        // Those in the padding wrap around, to beyond the image.
        let (top, left) = (
            y.wrapping_sub(job.padding[0]),
            x.wrapping_sub(job.padding[1]),
        );
        let is_inside = left < width && left + IN <= width;
        for channel in vector_starts(channels, V::LANES) {
            let (mut rows, mut sum) = ([[v.zero(); N]; IN], v.zero());
            for (i, row) in rows.iter_mut().enumerate() {
                let y = top.wrapping_add(i);
                if y >= height {
                    continue;
                }
                let first = pixels.wrapping_add(
                    (y * width)
                        .wrapping_add(left)
                        .wrapping_mul(pixel_stride)
                        .wrapping_add(channel),
                );
                let mut values = [v.zero(); IN];
                for (j, value) in values.iter_mut().enumerate() {
                    if is_inside || left.wrapping_add(j) < width {
                        // SAFETY: the pixel is in the image, whose span was checked, and the vector within its channels.
                        *value = unsafe { v.read(first.wrapping_add(j * pixel_stride)) };
                    }
                }
                if adds_sum {
                    values.iter().for_each(
                        #[inline(always)]
                        |&value| sum = v.add(sum, value),
                    );
                }
                *row = transform(values);
            }
            let first = points.as_mut_ptr().wrapping_add(tile * channels + channel);
            for j in 0..N {
                let mut column = [v.zero(); IN];
                for (value, row) in column.iter_mut().zip(&rows) {
                    *value = row[j];
                }
                for (i, point) in transform(column).into_iter().enumerate() {
                    // SAFETY: the span of all points was checked.
                    unsafe { v.write(first.add((i * N + j) * point_stride), point) };
                }
            }
            if adds_sum {
                // SAFETY: as above.
                unsafe { v.write(first.add(N * N * point_stride), sum) };
            }
        }
    }
}

/// Transforms `N` × `N` points to squares of `OUT` × `OUT` pixels: first each column, then each row.
#[inline(always)]
fn collect<T: Float, V: Vectors<T>, const N: usize, const OUT: usize>(
    v: V,
    job: &FromPoints<'_, T>,
    output: &mut Output<'_, T>,
    transform: impl Fn([V::V; N]) -> [V::V; OUT],
) {
    let (
        Tiling {
            rows: covered,
            width,
            ..
        },
        [pixels, channels],
    ) = (job.tiling, output.size());
    let span =
        Offsets::spaced(N * N, job.point_stride).span(job.tiles.len().saturating_mul(channels));
    assert!(channels >= V::LANES && span <= job.points.len());
    let pixel_stride = output.rows.step().expect("the pixels are evenly spaced");
    let bias = match job.epilogue.addend {
        Addend::ColumnBias(bias) => Some(bias),
        Addend::Zero => None,
        _ => unreachable!("a convolution's bias is for its columns"),
    };
    let [low, high] = job
        .epilogue
        .bounds
        .unwrap_or([T::narrowed(f64::NEG_INFINITY), T::narrowed(f64::INFINITY)]);
    let (low, high) = (v.splat(low), v.splat(high));
    for (tile, [image, y, x]) in job
        .tiling
        .corners(job.tiles.start)
        .take(job.tiles.len())
        .enumerate()
    {
        assert!(
            (image + 1)
                .saturating_mul(covered.len())
                .saturating_mul(*width)
                <= pixels
        );
        for channel in vector_starts(channels, V::LANES) {
            let first = job.points.as_ptr().wrapping_add(tile * channels + channel);
            let mut rows = [[v.zero(); N]; OUT];
            for j in 0..N {
                let mut column = [v.zero(); N];
                for (i, point) in column.iter_mut().enumerate() {
                    // SAFETY: the span of all points was checked.
                    *point = unsafe { v.read(first.add((i * N + j) * job.point_stride)) };
                }
                for (row, value) in rows.iter_mut().zip(transform(column)) {
                    row[j] = value;
                }
            }
            let bias = match bias {
                Some(bias) => v.load(&bias[channel..]),
                None => v.zero(),
            };
            for (i, row) in rows.into_iter().enumerate() {
                if !covered.contains(&(y + i)) {
                    continue;
                }
                let first = (image * covered.len() + y + i - covered.start) * width + x;
                for (j, sum) in transform(row).into_iter().enumerate() {
                    if x + j < *width {
                        let value = v.min_or_second(high, v.max_or_second(low, v.add(sum, bias)));
                        // SAFETY: the pixel is one of the output's rows, as was asserted, and the vector within it.
                        unsafe {
                            v.write(output.data.add((first + j) * pixel_stride + channel), value)
                        };
                    }
                }
            }
        }
    }
}
