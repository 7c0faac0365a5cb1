//! The gradient of the input, by gathering or by scattering the output's.

use tl_mem::Block;
use tl_simd::internal::{
    Left, Offsets, Output, Sparse, Start, Unpacked, Windows, lanes, multiply, multiply_lanewise,
    multiply_sparse,
};
use tl_tensor::internal::{Real, data, in_order};
use tl_tensor::{Result, Tensor};

use super::canvas::{Canvas, Padded};
use super::forward::Forward;
use super::sparse::Product;
use super::weights::Packed;
use super::{ConvShape, backward_phased};
use crate::geometry::CHANNELS_LAST;
use crate::pieces::Pieces;

/// The most bytes of gradient that are added to at a time.
const CANVAS_BYTES: usize = 32 << 10;

pub(super) fn grad_input<T: Real>(
    shape: &ConvShape,
    weight: &Tensor,
    grad_output: &Tensor,
) -> Result<Tensor> {
    let lanes = lanes::<T>();
    // Scattering gives each image to one thread, so few images are better gathered.
    let beats_scattering = |cycles: usize| {
        let cycles = if shape.batch < 4 { cycles / 2 } else { cycles };
        cycles <= scatter_cycles(shape, lanes) && !Product::GradInput.may_skip::<T>(shape, cycles)
    };
    match reversed(shape) {
        Some(reversed) if beats_scattering(reversed.cycles(lanes)) => {
            gather::<T>(shape, &reversed, weight, grad_output)
        }
        None if backward_phased::cycles(shape, lanes)
            .is_some_and(|cycles| beats_scattering(cycles.saturating_add(2 * weight.numel()))) =>
        {
            backward_phased::gather::<T>(shape, weight, grad_output)
        }
        _ => scatter::<T>(shape, weight, grad_output),
    }
}

/// The convolution that takes the output's gradient to the input's, if there is one.
fn reversed(shape: &ConvShape) -> Option<ConvShape> {
    let Windows {
        input,
        output,
        kernel,
        stride,
        padding,
        dilation,
    } = shape.windows;
    let [top, left] =
        [0, 1].map(|axis| ((kernel[axis] - 1) * dilation[axis]).checked_sub(padding[axis]));
    (stride == [1; 2]).then_some(ConvShape {
        in_channels: shape.out_channels,
        out_channels: shape.in_channels,
        windows: Windows {
            input: output,
            output: input,
            padding: [top?, left?],
            ..shape.windows
        },
        ..*shape
    })
}

/// Convolves the gradient with the flipped kernel. Wasteful where the border or the lanes are.
fn gather<T: Real>(
    shape: &ConvShape,
    reversed: &ConvShape,
    weight: &Tensor,
    grad_output: &Tensor,
) -> Result<Tensor> {
    let by_group = [
        shape.groups,
        shape.group_outputs(),
        shape.group_inputs(),
        shape.taps(),
    ];
    let weight = weight
        .reshape(by_group)?
        .transpose(1, 2)?
        .reshape(reversed.weight())?;
    let grad_output = Padded::new::<T>(grad_output, reversed)?;
    Forward::<T>::new(reversed, &grad_output, &weight, None, true)?.output(false)
}

fn scatter_cycles(shape: &ConvShape, lanes: usize) -> usize {
    let (groups, run_len) = match shape.is_depthwise() {
        true => (1, shape.in_channels),
        false => (shape.groups, shape.run_len()),
    };
    let vectors = groups * shape.runs() * run_len.div_ceil(lanes);
    // Adding a vector to memory takes longer when it straddles cache lines, or is cut short.
    let adding = if run_len.is_multiple_of(lanes) {
        3
    } else {
        3 + 8 * lanes / run_len.max(lanes)
    };
    (shape.batch * shape.pixels() * vectors).saturating_mul(shape.group_outputs() / 2 + adding)
}

/// Multiplies each pixel's gradient by the weights, and adds the result to its patch.
fn scatter<T: Real>(shape: &ConvShape, weight: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    let (channels, depthwise) = (shape.out_channels, shape.is_depthwise());
    let canvas = Canvas::new(shape, shape.in_channels);
    let dense_cycles = scatter_cycles(shape, lanes::<T>());
    // The cut decides in which order overlapping patches are added, so only the shape may set it.
    let samples = match Product::GradInput.may_skip::<T>(shape, dense_cycles) {
        // Each piece then copies all of the weights, which takes enough pixels to repay.
        true => (128 / shape.pixels()).min(shape.batch.div_ceil(2)),
        false => (CANVAS_BYTES / (canvas.image_len * size_of::<T>())).min(shape.batch.div_ceil(16)),
    };
    let pieces = Pieces::new(shape.batch, 1, samples);
    let grad_output = Padded::of_output::<T>(grad_output, shape, [0; 2])?;
    let (runs, filters) = (shape.runs(), in_order(weight, &CHANNELS_LAST)?);
    let filters = data::<T>(&filters)?;
    let (weights, groups, run_len) = if depthwise {
        (Packed::<T>::depthwise(weight, shape)?, 1, channels)
    } else {
        (
            Packed::for_scatter(filters, shape)?,
            shape.groups,
            shape.run_len(),
        )
    };
    let grads = grad_output.values::<T>()?;
    let skips = Product::GradInput.skips(
        shape,
        &grads[..shape.batch * shape.pixels() * channels],
        dense_cycles,
    );
    let order = Order::new(
        shape,
        &canvas,
        pieces.samples_each,
        run_len.next_multiple_of(lanes::<T>()),
    )?;
    let (sources, starts) = (
        Offsets::table(&order.sources),
        Offsets::table(&order.starts),
    );

    canvas.paint::<T>(shape.batch, pieces, false, |piece, images| {
        let pixels = piece.samples.len() * shape.pixels();
        let grads = &grads[piece.samples.start * shape.pixels() * channels..];
        let (sources, starts) = (sources.part(0..pixels).1, starts.part(0..pixels).1);
        for group in 0..groups {
            let left = Left {
                data: &grads[group * shape.group_outputs()..],
                rows: sources,
                depth: Offsets::spaced(shape.group_outputs(), 1),
            };
            for run in 0..runs {
                let images = &mut images[canvas.run(run) + group * shape.group_inputs()..];
                let patches = &mut Output::new(images, starts, run_len);
                if skips {
                    let left = Sparse {
                        data: left.data,
                        rows: left.rows,
                        depth: channels,
                    };
                    let rows = Offsets::spaced(channels, shape.patch_len());
                    multiply_sparse(
                        &left,
                        Unpacked::Rows(&filters[run * run_len..], rows),
                        Start::Output.into(),
                        patches,
                    );
                    continue;
                }
                let kernel = if depthwise {
                    multiply_lanewise
                } else {
                    multiply
                };
                kernel(
                    &left,
                    weights.get(group * runs + run),
                    Start::Output.into(),
                    patches,
                );
            }
        }
    })
}

/// The pixels of some images, in an order that keeps overlapping patches apart: a load that
/// straddles a recent store has to wait until that is in the cache.
struct Order {
    /// Where each pixel's gradient lies.
    sources: Block<usize>,
    /// Where its patch starts.
    starts: Block<usize>,
}

impl Order {
    /// `reach` is how many values are added to at a time.
    fn new(shape: &ConvShape, canvas: &Canvas, samples: usize, reach: usize) -> Result<Self> {
        let in_turn = canvas.patch_starts(samples)?;
        let (mut sources, mut starts) = (Block::new(in_turn.len())?, Block::new(in_turn.len())?);
        let step = shape.windows.stride[1].saturating_mul(canvas.pixel_stride);
        let apart = reach.div_ceil(step);
        let mut slots = sources.iter_mut().zip(starts.iter_mut());
        for image in (0..in_turn.len()).step_by(shape.pixels()) {
            let image = image..image + shape.pixels();
            for band in image.clone().step_by(24 * apart) {
                let end = image.end.min(band + 24 * apart);
                let pixels = (band..band + apart).flat_map(|first| (first..end).step_by(apart));
                for (pixel, (source, start)) in pixels.zip(&mut slots) {
                    (*source, *start) = (pixel * shape.out_channels, in_turn[pixel]);
                }
            }
        }
        Ok(Self { sources, starts })
    }
}
