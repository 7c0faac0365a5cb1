//! Max pooling and its reverse, on channels-last batches.

use tl_simd::internal::{MaxPool, NO_WINNER, Windows, max_pool};
use tl_tensor::internal::{Real, data, data_mut, in_order, uninit_in_order};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::MaxPool2dOptions;
use crate::geometry::{CHANNELS_LAST, Sliding, image_batch};
use crate::pieces::{Piece, Pieces};

/// All sizes of a valid pooling.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolShape {
    batch: usize,
    channels: usize,
    pub windows: Windows,
}

/// The result of max pooling. Both tensors are channels-last.
pub(crate) struct Pooled {
    pub values: Tensor,
    /// The winning pixels, numbered through the whole batch and carried in the bits of floats.
    pub winners: Option<Tensor>,
}

impl PoolShape {
    pub fn new(op: &str, input: &[usize], options: MaxPool2dOptions) -> Result<Self> {
        let [batch, channels, height, width] = image_batch(op, input)?;
        let MaxPool2dOptions {
            kernel,
            stride,
            padding,
            dilation,
            ceil_mode,
        } = options;
        let sliding = Sliding {
            kernel,
            stride,
            padding,
            dilation,
        };
        sliding.check_for_pooling(op)?;
        if batch.saturating_mul(height).saturating_mul(width) >= NO_WINNER as usize {
            let message = format_args!(
                "{op}: expected fewer than {NO_WINNER} pixels in a batch, got {input:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Self {
            batch,
            channels,
            windows: sliding.over(op, [height, width], ceil_mode)?,
        })
    }

    pub fn output(&self) -> [usize; 4] {
        [
            self.batch,
            self.channels,
            self.windows.output[0],
            self.windows.output[1],
        ]
    }

    pub fn windows_per_image(&self) -> usize {
        self.windows.output[0] * self.windows.output[1]
    }

    /// The pixels of one input image.
    pub fn pixels(&self) -> usize {
        self.windows.input[0] * self.windows.input[1]
    }

    /// Pools `input`. With `relu`, as if it had gone through ReLU first.
    pub fn forward<T: Real>(
        &self,
        input: &Tensor,
        relu: bool,
        keep_winners: bool,
    ) -> Result<Pooled> {
        let input = in_order(input, &CHANNELS_LAST)?;
        let images = data::<T>(&input)?;
        let Windows {
            input: [height, width],
            output,
            kernel,
            ..
        } = self.windows;
        let vectors = self.channels.div_ceil(tl_simd::internal::lanes::<T>());
        let cycles = (self.batch * self.windows_per_image() * vectors)
            .saturating_mul(3 * kernel[0] * kernel[1]);
        let pieces = Pieces::for_threads(self.batch, output[0], usize::MAX, cycles);
        let threads = std::iter::repeat_n((), pieces.threads());
        self.run::<T, _>(
            pieces,
            threads,
            self.channels,
            relu,
            keep_winners,
            |(), piece, pool_piece| {
                let first_row =
                    piece.samples.start * height + self.windows.input_rows(&piece.rows).start;
                pool_piece(&images[first_row * width * self.channels..]);
            },
        )
    }

    /// Pools pieces of the output in parallel. For each, `supply` passes on the input: from the
    /// first row that the piece touches, with pixels `pixel_stride` apart.
    pub fn run<T: Real, S: Send>(
        &self,
        pieces: Pieces,
        states: impl Iterator<Item = S>,
        pixel_stride: usize,
        relu: bool,
        keep_winners: bool,
        supply: impl Fn(&mut S, &Piece, &mut dyn FnMut(&[T])) + Sync,
    ) -> Result<Pooled> {
        let allocate = || uninit_in_order(&self.output(), &CHANNELS_LAST, T::DTYPE);
        let mut values = allocate()?;
        let mut winners = keep_winners.then(allocate).transpose()?;
        let row_len = self.windows.output[1] * self.channels;
        let all_winners = winners
            .as_mut()
            .map(data_mut::<T>)
            .transpose()?
            .unwrap_or_default();
        let parts = pieces
            .split(data_mut::<T>(&mut values)?, row_len)
            .zip(pieces.split(all_winners, if keep_winners { row_len } else { 0 }));
        tl_par::for_each_with(states, parts, |state, ((piece, values), (_, winners))| {
            supply(state, &piece, &mut |input| {
                let len = piece.rows.len() * row_len;
                let mut winners = winners.chunks_exact_mut(len);
                for (index, values) in values.chunks_exact_mut(len).enumerate() {
                    let job = MaxPool {
                        windows: &self.windows,
                        rows: piece.rows.clone(),
                        input: &input[index * self.pixels() * pixel_stride..],
                        channels: self.channels,
                        pixel_stride,
                        first_pixel: ((piece.samples.start + index) * self.pixels()) as u32,
                        relu,
                    };
                    max_pool(&job, values, winners.next());
                }
            });
        });
        Ok(Pooled { values, winners })
    }

    /// The input's gradient: the output's, sent to each window's winner.
    pub fn unpool<T: Real>(&self, grad: &Tensor, winners: &Tensor) -> Result<Tensor> {
        let [height, width] = self.windows.input;
        let (winners, pixels) = (data::<T>(winners)?, self.pixels());
        send_to_pixels::<T, _>(
            [self.batch, self.channels, height, width],
            grad,
            winners,
            |sample, winner| {
                winner
                    .to_index_bits()
                    .wrapping_sub((sample * pixels) as u32) as usize
            },
        )
    }
}

/// Adds each value of `grad` to the pixel that `pixel(sample, choice)` names, if there is such a
/// pixel, in images of `shape` that start as zeros. `choices` is channels-last.
pub(super) fn send_to_pixels<T: Real, C: Copy + Sync>(
    shape: [usize; 4],
    grad: &Tensor,
    choices: &[C],
    pixel: impl Fn(usize, C) -> usize + Sync,
) -> Result<Tensor> {
    let [batch, channels, height, width] = shape;
    let grad = in_order(grad, &CHANNELS_LAST)?;
    let (grads, len) = (
        data::<T>(&grad)?,
        grad.shape()[1..].iter().product::<usize>(),
    );
    let mut result = uninit_in_order(&shape, &CHANNELS_LAST, T::DTYPE)?;
    let pixels = height * width;
    let pieces = Pieces::for_threads(batch, 1, usize::MAX, 2 * grad.numel() + result.numel() / 8);
    tl_par::for_each(
        pieces.split(data_mut::<T>(&mut result)?, pixels * channels),
        |(piece, images)| {
            for (sample, image) in piece
                .samples
                .zip(images.chunks_exact_mut(pixels * channels))
            {
                image.fill(T::ZERO);
                let grads = grads[sample * len..][..len].chunks_exact(channels);
                for (grads, choices) in grads.zip(choices[sample * len..].chunks_exact(channels)) {
                    for (channel, (&grad, &choice)) in grads.iter().zip(choices).enumerate() {
                        // Adding zero to a real pixel spares a branch that couldn't be predicted.
                        let pixel = pixel(sample, choice);
                        let grad = [T::ZERO, grad][usize::from(pixel < pixels)];
                        image[pixel.min(pixels - 1) * channels + channel] += grad;
                    }
                }
            }
        },
    );
    Ok(result)
}
