//! The gradient of the weights: patches and the output's gradient, multiplied and summed over pixels.

mod skip_zeros;
mod tiles;
mod winograd;

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::Offsets;

use super::padding::PaddedLayout;
use super::{Conv, ConvPass, im2col};
use crate::algorithm::Algorithm;
use crate::layout::Layout;
use crate::pieces::Pieces;
use crate::view::{Dense, View};
use crate::window::CHANNELS_LAST;
use crate::{Result, partials};

/// The pixels summed at a time, so that a panel of their gradient stays in L1.
const PIECE_PIXELS: usize = 256;

/// The fewest pixels that are worth a partial sum.
const PARTIAL_PIXELS: usize = 1024;

/// What is summed, and into how many partial sums.
struct Terms<'a, T> {
    conv: &'a Conv,
    layout: &'a PaddedLayout,
    images: &'a [T],
    grads: &'a [T],
    starts: Offsets<'a>,
    pieces: Pieces,
    /// The pixels in a row of a piece.
    width: usize,
    partials: usize,
}

/// Some pixels' patches and gradients.
struct Band<'a, T> {
    images: &'a [T],
    starts: Offsets<'a>,
    grads: &'a [T],
}

impl<T> Terms<'_, T> {
    /// The values in a partial sum: all weights, then the biases.
    fn partial_len(&self) -> usize {
        (self.conv.patch_len() + 1) * self.conv.out_channels
    }

    fn most_pixels(&self) -> usize {
        self.pieces.samples_each * self.pieces.rows_each * self.width
    }

    fn bands(&self, partial: usize) -> impl Iterator<Item = Band<'_, T>> {
        let (conv, width) = (self.conv, self.width);
        self.pieces.share(partial, self.partials).map(move |piece| {
            let (sample, first) = (piece.samples.start, piece.rows.start * width);
            Band {
                images: &self.images[sample * self.layout.image_len..],
                starts: self.starts.part(first..first + piece.row_count() * width).1,
                grads: &self.grads[(sample * conv.pixels() + first) * conv.out_channels..],
            }
        })
    }
}

impl Conv {
    /// Writes the contiguous gradients of the weight and the bias, given the channels-last input.
    pub fn weight_grad<T: Float>(
        &self,
        images: &[T],
        output_grad: View<'_, T>,
        [weight, bias]: [&mut [T]; 2],
    ) -> Result<()> {
        if self.batch == 0 {
            weight.fill(T::ZERO);
            bias.fill(T::ZERO);
            return Ok(());
        }
        if let Some(depthwise) = self.with_repeated_channels() {
            return depthwise.weight_grad(
                &self.repeat_channels(images)?,
                output_grad,
                [weight, bias],
            );
        }
        let grads = output_grad.dense(&CHANNELS_LAST)?;
        match self.plan(ConvPass::WeightGrad) {
            Algorithm::Winograd4 => {
                return winograd::weight_grad(self, images, &grads, [weight, bias]);
            }
            Algorithm::Im2col => return im2col::weight_grad(self, images, &grads, [weight, bias]),
            _ => {}
        }
        let images = self.padded(Dense::Borrowed(images), self.is_depthwise())?;
        let layout = self.padded_layout(self.in_channels);
        // Very long rows, as of audio, are cut too.
        let [height, width] = match self.windows.output {
            [_, width] if width > PARTIAL_PIXELS => [self.pixels(), 1],
            output => output,
        };
        let pieces = Pieces::new(self.batch, height, PIECE_PIXELS / width);
        let starts = layout.patch_starts(pieces.samples_each)?;
        let patch = layout.patch(0..self.taps(), self.group_inputs())?;
        let (len, pixels) = (weight.len() + bias.len(), self.batch * self.pixels());
        let terms = Terms {
            conv: self,
            layout: &layout,
            images: &images,
            grads: &grads,
            starts: Offsets::table(&starts),
            pieces,
            width,
            partials: partials::count(len, pieces.count(), pixels, PARTIAL_PIXELS),
        };

        let mut scratch_len = tiles::scratch_len(&terms);
        if self.may_skip_zeros(ConvPass::WeightGrad) {
            scratch_len = scratch_len.max(skip_zeros::scratch_len(&terms));
        }
        let mut scratch = Scratch::new(self.machine.threads, scratch_len)?;
        let mut sums = Block::new(terms.partials * len)?;
        let algorithm =
            self.algorithm_for(ConvPass::WeightGrad, &grads[..pixels * self.out_channels]);
        match algorithm {
            Algorithm::SkipZeros => skip_zeros::sum(&terms, &mut sums, &mut scratch),
            _ => tiles::sum(&terms, Offsets::table(&patch), &mut sums, &mut scratch),
        }
        partials::add_up(&mut sums, len);
        let (weights, biases) = sums[..len].split_at(weight.len());
        bias.copy_from_slice(biases);
        if algorithm == Algorithm::SkipZeros {
            self.unpack_filters(weights, weight);
        } else {
            let by_patch = Layout::dense(&self.weight_shape(), &[2, 3, 1, 0]);
            View {
                data: weights,
                layout: &by_patch,
            }
            .copy_to(&[0, 1, 2, 3], weight);
        }
        Ok(())
    }
}
