//! The gradient of the input, by gathering or by scattering the output's.

use tl_simd::internal::{
    Left, Offsets, Output, Start, Windows, lanes, multiply, multiply_lanewise,
};
use tl_tensor::internal::Real;
use tl_tensor::{Result, Tensor};

use super::ConvShape;
use super::canvas::{Canvas, Padded};
use super::forward::Forward;
use super::weights::Packed;
use crate::pieces::Pieces;

/// The most bytes of gradient that are added to at a time.
const CANVAS_BYTES: usize = 32 << 10;

pub(super) fn grad_input<T: Real>(
    shape: &ConvShape,
    weight: &Tensor,
    grad_output: &Tensor,
) -> Result<Tensor> {
    let lanes = lanes::<T>();
    match reversed(shape) {
        Some(reversed) if reversed.cycles(lanes) <= scatter_cycles(shape, lanes) => {
            gather::<T>(shape, &reversed, weight, grad_output)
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

/// How many taps of a patch lie side by side in memory.
fn taps_per_run(shape: &ConvShape) -> usize {
    match shape.groups == 1 && shape.windows.dilation[1] == 1 {
        true => shape.windows.kernel[1],
        false => 1,
    }
}

fn scatter_cycles(shape: &ConvShape, lanes: usize) -> usize {
    let (groups, run_len) = match shape.is_depthwise() {
        true => (1, shape.in_channels),
        false => (shape.groups, taps_per_run(shape) * shape.group_inputs()),
    };
    let vectors = groups * shape.taps() / taps_per_run(shape) * run_len.div_ceil(lanes);
    // Adding a vector to memory takes longer when it straddles earlier stores.
    let adding = if shape.in_channels.is_multiple_of(lanes) {
        2
    } else {
        4
    };
    (shape.batch * shape.pixels() * vectors).saturating_mul(shape.group_outputs() / 2 + adding)
}

/// Multiplies each pixel's gradient by the weights, and adds the result to its patch.
fn scatter<T: Real>(shape: &ConvShape, weight: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    let (channels, depthwise) = (shape.out_channels, shape.is_depthwise());
    let canvas = Canvas::new(shape, shape.in_channels);
    let most_samples = CANVAS_BYTES / (canvas.image_len * size_of::<T>());
    // The cut decides in which order overlapping patches are added, so only the shape may set it.
    let pieces = Pieces::new(shape.batch, 1, most_samples.min(shape.batch.div_ceil(16)));
    let starts = canvas.patch_starts(pieces.samples_each)?;
    let starts = Offsets::table(&starts);

    let unpadded = ConvShape {
        in_channels: channels,
        windows: Windows {
            input: shape.windows.output,
            padding: [0; 2],
            ..shape.windows
        },
        ..*shape
    };
    let mut grad_output = Padded::new::<T>(grad_output, &unpadded)?;
    let (run_taps, runs) = (taps_per_run(shape), shape.taps() / taps_per_run(shape));
    let (weights, groups, run_len) = if depthwise {
        grad_output = grad_output.with_overrun::<T>(shape.batch)?;
        (Packed::<T>::depthwise(weight, shape)?, 1, channels)
    } else {
        let run_len = run_taps * shape.group_inputs();
        (
            Packed::for_scatter(weight, shape, run_len)?,
            shape.groups,
            run_len,
        )
    };
    let grads = grad_output.values::<T>()?;

    canvas.paint::<T>(shape.batch, pieces, false, |piece, images| {
        let pixels = piece.samples.len() * shape.pixels();
        let grads = &grads[piece.samples.start * shape.pixels() * channels..];
        for group in 0..groups {
            let left = Left {
                data: &grads[group * shape.group_outputs()..],
                rows: Offsets::spaced(pixels, channels),
                depth: Offsets::spaced(shape.group_outputs(), 1),
            };
            for run in 0..runs {
                let images =
                    &mut images[canvas.tap(run * run_taps) + group * shape.group_inputs()..];
                let patches = &mut Output::new(images, starts.part(0..pixels).1, run_len);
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
