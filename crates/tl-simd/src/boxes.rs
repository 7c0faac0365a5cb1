//! Sums over rectangles of channels-last images: average pooling, and its gradient.

use std::ops::Range;

use crate::vectors::Vectors;
use crate::{Float, row};

/// The `[start, end, divisor]` of a rectangle along one axis.
pub type Span = [usize; 3];

/// A grid of rectangles over one image.
#[derive(Clone, Copy, Debug)]
pub struct Boxes<'a, T> {
    /// The pixels, row by row.
    pub image: &'a [T],
    /// Pixels per row.
    pub width: usize,
    /// Values per pixel.
    pub channels: usize,
    /// The rows of each row of rectangles.
    pub rows: &'a [Span],
    /// The columns of each column of rectangles.
    pub cols: &'a [Span],
}

dispatch! {
    /// Writes each rectangle's sum, divided by both of its divisors, channels last.
    pub fn box_means(boxes: &Boxes<'_, T>, output: &mut [T]) = box_means_on;
}

/// Vectors run past a pixel's last channel. What they write there, the next pixel overwrites.
#[inline(always)]
fn box_means_on<T: Float, V: Vectors<T>>(v: V, boxes: &Boxes<'_, T>, output: &mut [T]) {
    let &Boxes {
        image,
        width,
        channels,
        ..
    } = boxes;
    let mut to = 0;
    for (row, &[top, bottom, tall]) in boxes.rows.iter().enumerate() {
        // In a gradient, the rows of one window are alike.
        if row > 0 && boxes.rows[row - 1] == boxes.rows[row] {
            let len = boxes.cols.len() * channels;
            output.copy_within(to - len..to, to);
            to += len;
            continue;
        }
        if channels == 1 {
            let output = &mut output[to..][..boxes.cols.len()];
            means_of_plane(
                v,
                &image[top * width..bottom * width],
                width,
                tall,
                boxes.cols,
                output,
            );
            to += output.len();
            continue;
        }
        for &[left, right, wide] in boxes.cols {
            let (rectangle, mut channel) = ([top..bottom, left..right], 0);
            while const { V::IS_TUNED } && channel + 4 * V::LANES <= channels {
                mean::<T, V, 4>(
                    v,
                    boxes,
                    &rectangle,
                    tall * wide,
                    channel,
                    &mut output[to..],
                );
                channel += 4 * V::LANES;
            }
            while channel < channels {
                mean::<T, V, 1>(
                    v,
                    boxes,
                    &rectangle,
                    tall * wide,
                    channel,
                    &mut output[to..],
                );
                channel += V::LANES;
            }
            to += channels;
        }
    }
}

/// Writes `N` vectors of one rectangle's `pixel`, from `channel` on. Only a lone vector may pass the image's end.
#[inline(always)]
fn mean<T: Float, V: Vectors<T>, const N: usize>(
    v: V,
    boxes: &Boxes<'_, T>,
    [rows, cols]: &[Range<usize>; 2],
    divisor: usize,
    channel: usize,
    pixel: &mut [T],
) {
    let mut sums = [v.zero(); N];
    // Row by row, which keeps the rounding error of a large rectangle small.
    for y in rows.clone() {
        let mut row_sums = [v.zero(); N];
        for x in cols.clone() {
            let values = &boxes.image[(y * boxes.width + x) * boxes.channels + channel..];
            let values = if N > 1 {
                &values[..N * V::LANES]
            } else {
                values
            };
            for (i, sum) in row_sums.iter_mut().enumerate() {
                *sum = v.add(*sum, v.load(&values[i * V::LANES..]));
            }
        }
        for (sum, row_sum) in sums.iter_mut().zip(row_sums) {
            *sum = v.add(*sum, row_sum);
        }
    }
    for (i, sum) in sums.into_iter().enumerate() {
        let mean = if divisor == 1 {
            sum
        } else {
            v.div(sum, v.constant(divisor as f64))
        };
        v.store(&mut pixel[channel + i * V::LANES..], mean);
    }
}

/// One row of rectangles over `rows` of one channel, where vectors can only run along a row.
#[inline(always)]
fn means_of_plane<T: Float, V: Vectors<T>>(
    v: V,
    rows: &[T],
    width: usize,
    tall: usize,
    cols: &[Span],
    output: &mut [T],
) {
    output.fill(T::ZERO);
    for pixels in rows.chunks_exact(width) {
        for (sum, &[left, right, _]) in output.iter_mut().zip(cols) {
            *sum += match pixels[left..right] {
                [a] => a,
                [a, b] => a + b,
                [a, b, c] => a + b + c,
                ref long => T::narrowed(
                    row::sums(
                        v,
                        long.len(),
                        #[inline(always)]
                        |at| [v.load(&long[at])],
                    )[0],
                ),
            };
        }
    }
    for (sum, &[.., wide]) in output
        .iter_mut()
        .zip(cols)
        .filter(|(_, span)| tall * span[2] != 1)
    {
        *sum = *sum / T::narrowed(tall as f64 * wide as f64);
    }
}
