//! The gradient of the weights: patches and the output's gradient, multiplied and summed over pixels.

mod dense;
mod sparse;

use tl_mem::Scratch;
use tl_simd::internal::{Offsets, lanes};
use tl_tensor::internal::{Real, data, data_mut, in_order, uninit};
use tl_tensor::{Result, Tensor};

use super::canvas::{Canvas, Padded};
use super::sparse::Product;
use super::{ConvShape, partials};
use crate::geometry::CHANNELS_LAST;
use crate::grad_write::ParamGrads;
use crate::pieces::Pieces;

/// The pixels summed at a time, so that a panel of their gradient stays in the first-level cache.
const PIECE_PIXELS: usize = 256;

/// The fewest pixels that are worth a partial sum.
const PARTIAL_PIXELS: usize = 1024;

/// What is summed, and into how many partial sums.
struct Terms<'a, T> {
    shape: &'a ConvShape,
    canvas: &'a Canvas,
    images: &'a [T],
    grads: &'a [T],
    starts: Offsets<'a>,
    pieces: Pieces,
    /// The pixels in a row of a piece.
    width: usize,
    partials: usize,
}

/// Some pixels' patches and gradients.
struct Stretch<'a, T> {
    images: &'a [T],
    starts: Offsets<'a>,
    grads: &'a [T],
}

impl<T> Terms<'_, T> {
    /// The values in a partial sum: all weights, then the biases.
    fn partial_len(&self) -> usize {
        (self.shape.patch_len() + 1) * self.shape.out_channels
    }

    fn most_pixels(&self) -> usize {
        self.pieces.samples_each * self.pieces.rows_each * self.width
    }

    fn stretches(&self, partial: usize) -> impl Iterator<Item = Stretch<'_, T>> {
        let (shape, width) = (self.shape, self.width);
        self.pieces.share(partial, self.partials).map(move |piece| {
            let (sample, first) = (piece.samples.start, piece.rows.start * width);
            Stretch {
                images: &self.images[sample * self.canvas.image_len..],
                starts: self.starts.part(first..first + piece.row_count() * width).1,
                grads: &self.grads[(sample * shape.pixels() + first) * shape.out_channels..],
            }
        })
    }
}

pub(super) fn grad_params<T: Real>(
    shape: &ConvShape,
    input: &Padded,
    grad_output: &Tensor,
) -> Result<ParamGrads> {
    if shape.batch == 0 {
        return Ok(ParamGrads {
            weight: Tensor::zeros(shape.weight(), T::DTYPE)?,
            bias: Tensor::zeros([shape.out_channels], T::DTYPE)?,
        });
    }
    let input = match shape.is_depthwise() {
        true => &input.with_overrun::<T>(shape.batch)?,
        false => input,
    };
    let grad_output = in_order(grad_output, &CHANNELS_LAST)?;
    // Very long rows, as of audio, are cut too.
    let [height, width] = match shape.windows.output {
        [_, width] if width > PARTIAL_PIXELS => [shape.pixels(), 1],
        output => output,
    };
    let pieces = Pieces::new(shape.batch, height, PIECE_PIXELS / width);
    let starts = input.canvas.patch_starts(pieces.samples_each)?;
    let patch = input.canvas.patch(0..shape.taps(), shape.group_inputs())?;
    let terms = Terms {
        shape,
        canvas: &input.canvas,
        images: input.values::<T>()?,
        grads: data::<T>(&grad_output)?,
        starts: Offsets::table(&starts),
        pieces,
        width,
        partials: partials::count(
            (shape.patch_len() + 1) * shape.out_channels,
            pieces.count(),
            shape.batch * shape.pixels(),
            PARTIAL_PIXELS,
        ),
    };

    // Tiles read the patches across their rows here, which costs them a tenth.
    let dense_cycles = (shape.cycles(lanes::<T>()) / 10).saturating_mul(11);
    let mut scratch_len = dense::scratch_len(&terms);
    if Product::GradWeight.may_skip::<T>(shape, dense_cycles) {
        scratch_len = scratch_len.max(sparse::scratch_len(&terms));
    }
    let mut scratch = Scratch::new(tl_par::num_threads(), scratch_len)?;
    let (len, channels) = (terms.partial_len(), shape.out_channels);
    let mut sums = uninit(&[terms.partials * len], T::DTYPE)?;
    let values = data_mut::<T>(&mut sums)?;
    let skips = Product::GradWeight.skips(shape, &terms.grads[..grad_output.numel()], dense_cycles);
    if skips {
        sparse::sum(&terms, values, &mut scratch);
    } else {
        dense::sum(&terms, Offsets::table(&patch), values, &mut scratch);
    }
    partials::add_up(values, len);
    let (weights, biases) = values[..len].split_at(len - channels);
    let bias = Tensor::from_slice(biases, [channels])?;
    let weight = if skips {
        partials::to_weight(shape, weights)?
    } else {
        let [_, inputs, height, width] = shape.weight();
        let by_patch = sums
            .narrow(0, 0, len - channels)?
            .reshape([height, width, inputs, channels])?;
        in_order(&by_patch.permute([3, 2, 0, 1])?, &[0, 1, 2, 3])?
    };
    Ok(ParamGrads { weight, bias })
}
