//! Channels-last images with their padding written out, so that every patch looks the same.

use std::ops::Range;

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::Windows;

use super::Conv;
use crate::Result;
use crate::pieces::{Piece, Pieces};
use crate::view::{Dense, View};
use crate::window::CHANNELS_LAST;

impl Conv {
    /// Where the padded input's values lie, with `pixel_stride` between pixels.
    pub(super) fn padded_layout(&self, pixel_stride: usize) -> PaddedLayout {
        let Windows { input, padding, .. } = self.windows;
        let row_stride = (input[1] + 2 * padding[1]) * pixel_stride;
        PaddedLayout {
            windows: self.windows,
            channels: self.in_channels,
            taps_per_run: self.taps_per_run(),
            pixel_stride,
            row_stride,
            image_len: (input[0] + 2 * padding[0]) * row_stride,
        }
    }

    /// Channels-last `images` with zeros around each. With `reads_whole_vectors`, a whole vector can be read at any value.
    pub(super) fn padded<'a, T: Float>(
        &self,
        images: Dense<'a, T>,
        reads_whole_vectors: bool,
    ) -> Result<Dense<'a, T>> {
        let (layout, lanes) = (self.padded_layout(self.in_channels), self.lanes());
        let len = self.batch * layout.image_len;
        if layout.is_unpadded()
            && (!reads_whole_vectors
                || self.in_channels.is_multiple_of(lanes)
                || images.len() >= len + lanes)
        {
            return Ok(images);
        }
        let mut padded = Block::new(len + lanes)?;
        let (whole, end) = padded.split_at_mut(len);
        end.fill(T::ZERO);
        let rows = self.windows.input[0] + 2 * self.windows.padding[0];
        let pieces = Pieces::for_threads(self.batch, rows, usize::MAX, len / 4);
        tl_par::for_each(pieces.split(whole, layout.row_stride), |(piece, part)| {
            layout.pad_rows(&images, piece.samples, piece.rows, part);
        });
        Ok(Dense::Owned(padded))
    }

    /// The output's gradient with `padding` around it, ready for the tiles, and its layout.
    pub(super) fn padded_output_grad<'a, T: Float>(
        &self,
        grad: View<'a, T>,
        padding: [usize; 2],
    ) -> Result<(Dense<'a, T>, PaddedLayout)> {
        let as_input = Self {
            in_channels: self.out_channels,
            windows: Windows {
                input: self.windows.output,
                padding,
                ..self.windows
            },
            ..*self
        };
        let padded = as_input.padded(grad.dense(&CHANNELS_LAST)?, self.is_depthwise())?;
        Ok((padded, as_input.padded_layout(self.out_channels)))
    }
}

/// Where the values of a convolution's padded input lie.
#[derive(Clone, Copy, Debug)]
pub(super) struct PaddedLayout {
    windows: Windows,
    channels: usize,
    taps_per_run: usize,
    pub pixel_stride: usize,
    pub row_stride: usize,
    pub image_len: usize,
}

impl PaddedLayout {
    /// Whether it is just a channels-last tensor.
    pub fn is_unpadded(&self) -> bool {
        self.windows.padding == [0; 2] && self.pixel_stride == self.channels
    }

    /// The rows of the padded input that these rows of the output, one or more, depend on.
    pub fn rows_under(&self, rows: &Range<usize>) -> Range<usize> {
        let Windows {
            kernel,
            stride,
            dilation,
            ..
        } = self.windows;
        rows.start * stride[0]..(rows.end - 1) * stride[0] + (kernel[0] - 1) * dilation[0] + 1
    }

    /// Writes `rows` of the padded form of some of the channels-last `images` to `padded`, and returns that.
    pub fn pad_rows<'a, T: Float>(
        &self,
        images: &[T],
        samples: Range<usize>,
        rows: Range<usize>,
        padded: &'a mut [T],
    ) -> &'a [T] {
        let Windows {
            input: [height, width],
            padding: [top, _],
            ..
        } = self.windows;
        let (row_len, skipped) = (width * self.channels, rows.start * self.row_stride);
        for (sample, image) in samples.zip(padded.chunks_mut(self.image_len)) {
            let mut written = 0;
            for y in rows.start.saturating_sub(top)..height.min(rows.end.saturating_sub(top)) {
                let start = self.image_row(y) - skipped;
                image[written..start].fill(T::ZERO);
                written = start + row_len;
                image[start..written]
                    .copy_from_slice(&images[(sample * height + y) * row_len..][..row_len]);
            }
            image[written..rows.len() * self.row_stride].fill(T::ZERO);
        }
        padded
    }

    /// Where the patch of each output pixel starts, over `samples` images.
    pub fn patch_starts(&self, samples: usize) -> Result<Block<usize>> {
        self.patch_starts_of_rows(samples, self.windows.output[0])
    }

    /// The same, for the first `height` rows of each.
    pub fn patch_starts_of_rows(&self, samples: usize, height: usize) -> Result<Block<usize>> {
        let Windows {
            output: [_, width],
            stride,
            ..
        } = self.windows;
        let mut starts = Block::new(samples * height * width)?;
        let step = stride[1].wrapping_mul(self.pixel_stride);
        for (sample, image) in starts.chunks_exact_mut(height * width).enumerate() {
            for (y, row) in image.chunks_exact_mut(width).enumerate() {
                let mut next = sample * self.image_len + y * stride[0] * self.row_stride;
                for start in row {
                    *start = next;
                    next = next.wrapping_add(step);
                }
            }
        }
        Ok(starts)
    }

    /// Where a tap lies, from the patch's start. Taps are counted row by row.
    pub fn tap(&self, tap: usize) -> usize {
        let Windows {
            kernel: [_, width],
            dilation,
            ..
        } = self.windows;
        tap / width * dilation[0] * self.row_stride + tap % width * dilation[1] * self.pixel_stride
    }

    /// Where a [run](Conv::runs) starts, from the patch's start.
    pub fn run(&self, run: usize) -> usize {
        self.tap(run * self.taps_per_run)
    }

    /// Where the first `channels` channels of each of `taps` lie, from the patch's start.
    pub fn patch(
        &self,
        taps: impl ExactSizeIterator<Item = usize>,
        channels: usize,
    ) -> Result<Block<usize>> {
        let mut offsets = Block::new(taps.len() * channels)?;
        for (tap, offsets) in taps.zip(offsets.chunks_exact_mut(channels)) {
            for (offset, value) in offsets.iter_mut().zip(self.tap(tap)..) {
                *offset = value;
            }
        }
        Ok(offsets)
    }

    /// Where row `y` of the image itself starts.
    fn image_row(&self, y: usize) -> usize {
        let [top, left] = self.windows.padding;
        (top + y) * self.row_stride + left * self.pixel_stride
    }

    /// Writes an input's gradient to the channels-last `grad`. For each piece of whole images,
    /// `accumulate` adds it to zeros in this layout, and the padding is then cropped. They are followed
    /// by `spare` values, which it may add anything to.
    pub fn accumulate_and_crop<T: Float>(
        &self,
        pieces: Pieces,
        spare: usize,
        grad: &mut [T],
        accumulate: &(dyn Fn(&Piece, &mut [T]) + Sync),
    ) -> Result<()> {
        let [height, width] = self.windows.input;
        let (row_len, in_place) = (width * self.channels, self.is_unpadded() && spare == 0);
        let len = if in_place {
            0
        } else {
            pieces.samples_each * self.image_len + spare
        };
        let mut scratch = Scratch::<T>::new(pieces.threads(), len)?;
        tl_par::for_each_with(
            scratch.parts(),
            pieces.split(grad, height * row_len),
            |padded, (piece, images)| {
                if in_place {
                    images.fill(T::ZERO);
                    return accumulate(&piece, images);
                }
                padded.fill(T::ZERO);
                accumulate(&piece, padded);
                for (image, padded) in images
                    .chunks_exact_mut(height * row_len)
                    .zip(padded.chunks(self.image_len))
                {
                    for (y, row) in image.chunks_exact_mut(row_len).enumerate() {
                        self.crop_row(&padded[self.image_row(y)..], row);
                    }
                }
            },
        );
        Ok(())
    }

    fn crop_row<T: Copy>(&self, padded: &[T], row: &mut [T]) {
        if self.pixel_stride == self.channels {
            return row.copy_from_slice(&padded[..row.len()]);
        }
        for (pixel, padded) in row
            .chunks_exact_mut(self.channels)
            .zip(padded.chunks(self.pixel_stride))
        {
            pixel.copy_from_slice(&padded[..self.channels]);
        }
    }
}
