//! Channels-last images with their padding written out, so that every patch looks the same.

use tl_mem::{Block, Scratch};
use tl_simd::internal::{Windows, lanes};
use tl_tensor::internal::{Real, data, data_mut, in_order, uninit, uninit_in_order};
use tl_tensor::{Result, Tensor};

use super::ConvShape;
use crate::geometry::CHANNELS_LAST;
use crate::pieces::{Piece, Pieces};

/// Where the values of a convolution's padded input lie.
#[derive(Clone, Copy, Debug)]
pub(super) struct Canvas {
    windows: Windows,
    channels: usize,
    taps_per_run: usize,
    pub pixel_stride: usize,
    pub row_stride: usize,
    pub image_len: usize,
}

impl Canvas {
    pub fn new(shape: &ConvShape, pixel_stride: usize) -> Self {
        let Windows { input, padding, .. } = shape.windows;
        let row_stride = (input[1] + 2 * padding[1]) * pixel_stride;
        Self {
            windows: shape.windows,
            channels: shape.in_channels,
            taps_per_run: shape.taps_per_run(),
            pixel_stride,
            row_stride,
            image_len: (input[0] + 2 * padding[0]) * row_stride,
        }
    }

    /// Whether it is just a channels-last tensor.
    fn is_plain(&self) -> bool {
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

    /// Where a [run](ConvShape::runs) starts, from the patch's start.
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

    /// Where row `y` of the image proper starts.
    fn image_row(&self, y: usize) -> usize {
        let [top, left] = self.windows.padding;
        (top + y) * self.row_stride + left * self.pixel_stride
    }

    /// Copies a row of pixels between a plain image and the canvas, in either direction.
    fn copy_row<T: Copy>(&self, from: &[T], from_stride: usize, to: &mut [T], to_stride: usize) {
        let (width, channels) = (self.windows.input[1], self.channels);
        if from_stride == to_stride {
            return to[..width * channels].copy_from_slice(&from[..width * channels]);
        }
        for (from, to) in from
            .chunks(from_stride)
            .zip(to.chunks_mut(to_stride))
            .take(width)
        {
            to[..channels].copy_from_slice(&from[..channels]);
        }
    }

    /// Builds the input's gradient, `samples` images at a time at most: `draw` adds it to a zeroed
    /// canvas, which is then cropped. With `overrun`, the canvas has a spare vector at its end.
    pub fn paint<T: Real>(
        &self,
        batch: usize,
        pieces: Pieces,
        overrun: bool,
        draw: impl Fn(&Piece, &mut [T]) + Sync,
    ) -> Result<Tensor> {
        let [height, width] = self.windows.input;
        let mut grad = uninit_in_order(
            &[batch, self.channels, height, width],
            &CHANNELS_LAST,
            T::DTYPE,
        )?;
        let row_len = width * self.channels;
        let in_place = self.is_plain() && !overrun;
        let len = if in_place {
            0
        } else {
            pieces.samples_each * self.image_len + lanes::<T>()
        };
        let mut scratch = Scratch::<T>::new(pieces.threads(), len)?;
        let parts = pieces.split(data_mut::<T>(&mut grad)?, height * row_len);
        tl_par::for_each_with(scratch.parts(), parts, |canvas, (piece, images)| {
            if in_place {
                images.fill(T::ZERO);
                return draw(&piece, images);
            }
            canvas.fill(T::ZERO);
            draw(&piece, canvas);
            for (image, canvas) in images
                .chunks_exact_mut(height * row_len)
                .zip(canvas.chunks(self.image_len))
            {
                for (y, row) in image.chunks_exact_mut(row_len).enumerate() {
                    self.copy_row(
                        &canvas[self.image_row(y)..],
                        self.pixel_stride,
                        row,
                        self.channels,
                    );
                }
            }
        });
        Ok(grad)
    }
}

/// A convolution's input on its canvas. The forward pass makes it, and keeps it for backward.
#[derive(Clone, Debug)]
pub(super) struct Padded {
    values: Tensor,
    pub canvas: Canvas,
}

impl Padded {
    pub fn new<T: Real>(input: &Tensor, shape: &ConvShape) -> Result<Self> {
        let canvas = Canvas::new(shape, shape.in_channels);
        let input = in_order(input, &CHANNELS_LAST)?;
        if canvas.is_plain() {
            return Ok(Self {
                values: input,
                canvas,
            });
        }

        let images_len = shape.batch * canvas.image_len;
        let mut values = uninit(&[images_len + lanes::<T>()], T::DTYPE)?;
        let (images, spare) = data_mut::<T>(&mut values)?.split_at_mut(images_len);
        spare.fill(T::ZERO);
        let ([height, width], source) = (shape.windows.input, data::<T>(&input)?);
        let row_len = width * shape.in_channels;
        let pieces = Pieces::for_threads(shape.batch, 1, usize::MAX, images_len / 4);
        tl_par::for_each(pieces.split(images, canvas.image_len), |(piece, images)| {
            for (sample, image) in piece.samples.zip(images.chunks_exact_mut(canvas.image_len)) {
                let mut written = 0;
                for (y, row) in source[sample * height * row_len..]
                    .chunks(row_len)
                    .take(height)
                    .enumerate()
                {
                    let start = canvas.image_row(y);
                    image[written..start].fill(T::ZERO);
                    written = start + row_len;
                    image[start..written].copy_from_slice(row);
                }
                image[written..].fill(T::ZERO);
            }
        });
        Ok(Self { values, canvas })
    }

    /// The gradient of the output of `shape`, with `padding` around it.
    pub fn of_output<T: Real>(
        grad: &Tensor,
        shape: &ConvShape,
        padding: [usize; 2],
    ) -> Result<Self> {
        let as_input = ConvShape {
            in_channels: shape.out_channels,
            windows: Windows {
                input: shape.windows.output,
                padding,
                ..shape.windows
            },
            ..*shape
        };
        let padded = Self::new::<T>(grad, &as_input)?;
        match shape.is_depthwise() {
            true => padded.with_overrun::<T>(shape.batch),
            false => Ok(padded),
        }
    }

    /// The same, followed by a spare vector, for kernels that read whole vectors of an odd run.
    pub fn with_overrun<T: Real>(&self, batch: usize) -> Result<Self> {
        let (source, len) = (data::<T>(&self.values)?, batch * self.canvas.image_len);
        if self.canvas.channels.is_multiple_of(lanes::<T>()) || source.len() >= len + lanes::<T>() {
            return Ok(self.clone());
        }
        let mut values = uninit(&[len + lanes::<T>()], T::DTYPE)?;
        let (images, spare) = data_mut::<T>(&mut values)?.split_at_mut(len);
        spare.fill(T::ZERO);
        let share = len.div_ceil(tl_par::internal::task_count(len / 4)).max(1);
        tl_par::for_each(
            images.chunks_mut(share).zip(source.chunks(share)),
            |(to, from)| {
                to.copy_from_slice(&from[..to.len()]);
            },
        );
        Ok(Self { values, ..*self })
    }

    pub fn values<T: Real>(&self) -> Result<&[T]> {
        data::<T>(&self.values)
    }
}
