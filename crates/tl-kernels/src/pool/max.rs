//! Max pooling, and its gradient.
//!
//! An argmax is a pixel's number, counted through the whole batch. It is carried in a float's bits, so
//! that it can share a vector's lanes and masks with the values.

use tl_simd::Float;
use tl_simd::internal::{self as simd, NO_ARGMAX, Windows};

use crate::machine::Machine;
use crate::pieces::{Piece, Pieces};

/// The sizes of a valid max pooling. All of its arrays are channels-last.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool {
    /// The number of images.
    pub batch: usize,
    /// The values in a pixel.
    pub channels: usize,
    /// The positions of the window.
    pub windows: Windows,
    /// Whether the maxima go through ReLU. One that it zeroes has no argmax.
    pub relu: bool,
}

impl MaxPool {
    /// A batch must have fewer pixels.
    pub const MAX_PIXELS: usize = NO_ARGMAX as usize;

    /// `[batch, channels, height, width]`
    pub fn output_shape(&self) -> [usize; 4] {
        let [height, width] = self.windows.output;
        [self.batch, self.channels, height, width]
    }

    /// Writes each window's maximum, and if asked its argmax.
    pub fn forward<T: Float>(&self, images: &[T], output: &mut [T], argmax: Option<&mut [T]>) {
        let Windows {
            input: [height, width],
            kernel,
            ..
        } = self.windows;
        let vectors = (self.channels * size_of::<T>()).div_ceil(Machine::current().vector_bytes);
        let cycles = (self.batch * self.windows_per_image() * vectors)
            .saturating_mul(3 * kernel[0] * kernel[1]);
        let pieces = Pieces::for_threads(self.batch, self.windows.output[0], usize::MAX, cycles);
        tl_par::for_each(
            self.split(pieces, output, argmax),
            |(piece, output, argmax)| {
                let first_row =
                    piece.samples.start * height + self.windows.input_rows(&piece.rows).start;
                self.run_piece(
                    &piece,
                    (&images[first_row * width * self.channels..], self.channels),
                    output,
                    argmax,
                );
            },
        );
    }

    /// Writes the input's gradient: the output's, sent to each window's argmax.
    pub fn input_grad<T: Float>(&self, output_grad: &[T], argmax: &[T], grad: &mut [T]) {
        let (pixels, sizes) = (
            self.pixels(),
            [self.batch, self.channels, self.windows_per_image()],
        );
        scatter(sizes, output_grad, argmax, grad, |sample, number| {
            number
                .to_index_bits()
                .wrapping_sub((sample * pixels) as u32) as usize
        });
    }

    /// Turns `argmax` into PyTorch's indices: `row * width + column` in its own image, or -1 for none.
    pub fn to_indices<T: Float>(&self, argmax: &[T], indices: &mut [i64]) {
        let len = self.windows_per_image() * self.channels;
        for (sample, (indices, argmax)) in indices
            .chunks_exact_mut(len)
            .zip(argmax.chunks(len))
            .enumerate()
        {
            for (index, number) in indices.iter_mut().zip(argmax) {
                *index = match number.to_index_bits() {
                    NO_ARGMAX => -1,
                    number => i64::from(number) - (sample * self.pixels()) as i64,
                };
            }
        }
    }

    /// As [`input_grad`](Self::input_grad), from [indices](Self::to_indices), for an output of
    /// `[batch, channels, windows]`.
    pub fn scatter_indices<T: Float>(
        sizes: [usize; 3],
        output_grad: &[T],
        indices: &[i64],
        grad: &mut [T],
    ) {
        scatter(sizes, output_grad, indices, grad, |_, index| index as usize);
    }

    pub(crate) fn windows_per_image(&self) -> usize {
        self.windows.output[0] * self.windows.output[1]
    }

    /// Each piece with its part of the output, and of the argmax or else an empty slice.
    pub(crate) fn split<'a, T>(
        &self,
        pieces: Pieces,
        output: &'a mut [T],
        argmax: Option<&'a mut [T]>,
    ) -> impl Iterator<Item = (Piece, &'a mut [T], &'a mut [T])> {
        let row_len = self.windows.output[1] * self.channels;
        let argmax_row_len = if argmax.is_some() { row_len } else { 0 };
        let argmax = pieces.split(argmax.unwrap_or_default(), argmax_row_len);
        let parts = pieces.split(output, row_len).zip(argmax);
        parts.map(|((piece, output), (_, argmax))| (piece, output, argmax))
    }

    /// Pools one piece. `input` starts at the first row that it touches, and has its pixels `pixel_stride` apart.
    pub(crate) fn run_piece<T: Float>(
        &self,
        piece: &Piece,
        (input, pixel_stride): (&[T], usize),
        output: &mut [T],
        argmax: &mut [T],
    ) {
        let len = piece.rows.len() * self.windows.output[1] * self.channels;
        let mut argmax = argmax.chunks_exact_mut(len);
        for (index, output) in output.chunks_exact_mut(len).enumerate() {
            let job = simd::MaxPool {
                windows: &self.windows,
                rows: piece.rows.clone(),
                input: &input[index * self.pixels() * pixel_stride..],
                channels: self.channels,
                pixel_stride,
                first_pixel: ((piece.samples.start + index) * self.pixels()) as u32,
                relu: self.relu,
            };
            simd::max_pool(&job, output, argmax.next());
        }
    }

    /// The pixels of one input image.
    fn pixels(&self) -> usize {
        self.windows.input[0] * self.windows.input[1]
    }
}

/// Zeroes `grad`, and adds each value of `output_grad` to the pixel that `pixel(sample, choice)` names,
/// if there is such a pixel.
fn scatter<T: Float, C: Copy + Sync>(
    [batch, channels, windows]: [usize; 3],
    output_grad: &[T],
    choices: &[C],
    grad: &mut [T],
    pixel: impl Fn(usize, C) -> usize + Sync,
) {
    let (len, pixels) = (windows * channels, grad.len() / (batch * channels).max(1));
    let pieces = Pieces::for_threads(batch, 1, usize::MAX, 2 * batch * len + grad.len() / 8);
    tl_par::for_each(pieces.split(grad, pixels * channels), |(piece, images)| {
        for (sample, image) in piece
            .samples
            .zip(images.chunks_exact_mut(pixels * channels))
        {
            image.fill(T::ZERO);
            let grads = output_grad[sample * len..][..len].chunks_exact(channels);
            for (grads, choices) in grads.zip(choices[sample * len..].chunks_exact(channels)) {
                for (channel, (&grad, &choice)) in grads.iter().zip(choices).enumerate() {
                    // Adding zero to a real pixel spares a branch that couldn't be predicted.
                    let pixel = pixel(sample, choice);
                    let grad = [T::ZERO, grad][usize::from(pixel < pixels)];
                    image[pixel.min(pixels - 1) * channels + channel] += grad;
                }
            }
        }
    });
}
