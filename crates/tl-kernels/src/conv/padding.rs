//! Channels-last images with their padding written out, so that every patch looks the same.

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::Windows;

use super::Conv;
use crate::Result;
use crate::parallel::for_each_part;
use crate::pieces::{Piece, Pieces};
use crate::view::{Dense, View};
use crate::window::CHANNELS_LAST;

impl Conv {
    /// The values that [`pad`](Self::pad) writes, or `None` if there is no padding.
    pub fn padded_len(&self) -> Option<usize> {
        let layout = self.padded_layout(self.in_channels);
        (!layout.is_unpadded()).then(|| self.batch * layout.image_len + self.lanes())
    }

    /// Copies `images` to `padded`: channels last, with zeros around each and a spare vector at the end.
    pub fn pad<T: Float>(&self, images: View<'_, T>, padded: &mut [T]) -> Result<()> {
        let (layout, source) = (
            self.padded_layout(self.in_channels),
            images.dense(&CHANNELS_LAST)?,
        );
        let (padded, spare) = padded.split_at_mut(self.batch * layout.image_len);
        spare.fill(T::ZERO);
        let (height, row_len) = (
            self.windows.input[0],
            self.windows.input[1] * self.in_channels,
        );
        let pieces = Pieces::for_threads(self.batch, 1, usize::MAX, padded.len() / 4);
        tl_par::for_each(pieces.split(padded, layout.image_len), |(piece, images)| {
            for (sample, image) in piece.samples.zip(images.chunks_exact_mut(layout.image_len)) {
                let (rows, mut written) = (source[sample * height * row_len..].chunks(row_len), 0);
                for (y, row) in rows.take(height).enumerate() {
                    let start = layout.image_row(y);
                    image[written..start].fill(T::ZERO);
                    written = start + row_len;
                    image[start..written].copy_from_slice(row);
                }
                image[written..].fill(T::ZERO);
            }
        });
        Ok(())
    }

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

    /// `images` as the padded input, copied only if need be.
    pub(super) fn padded<'a, T: Float>(&self, images: View<'a, T>) -> Result<Dense<'a, T>> {
        let Some(len) = self.padded_len() else {
            return images.dense(&CHANNELS_LAST);
        };
        let mut padded = Block::new(len)?;
        self.pad(images, &mut padded)?;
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
        let mut padded = as_input.padded(grad)?;
        if self.is_depthwise() {
            padded = as_input.with_spare_vector(padded)?;
        }
        Ok((padded, as_input.padded_layout(self.out_channels)))
    }

    /// The padded input followed by a spare vector, for kernels that round a pixel up to whole vectors.
    pub(super) fn with_spare_vector<'a, T: Float>(
        &self,
        padded: Dense<'a, T>,
    ) -> Result<Dense<'a, T>> {
        let (len, lanes) = (
            self.batch * self.padded_layout(self.in_channels).image_len,
            self.lanes(),
        );
        if self.in_channels.is_multiple_of(lanes) || padded.len() >= len + lanes {
            return Ok(padded);
        }
        let mut copy = Block::new(len + lanes)?;
        let (images, spare) = copy.split_at_mut(len);
        spare.fill(T::ZERO);
        for_each_part(images, 1 << 14, 1, |start, part| {
            part.copy_from_slice(&padded[start..][..part.len()])
        });
        Ok(Dense::Owned(copy))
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
    fn is_unpadded(&self) -> bool {
        self.windows.padding == [0; 2] && self.pixel_stride == self.channels
    }

    /// Where the patch of each output pixel starts, over `samples` images.
    pub fn patch_starts(&self, samples: usize) -> Result<Block<usize>> {
        let Windows {
            output: [height, width],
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

    /// Where a cell of the kernel lies, from the patch's start. Cells are counted row by row.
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
