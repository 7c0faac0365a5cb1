//! Transposed convolution: a convolution's input gradient, used as a forward pass.

use std::borrow::Cow;

use tl_kernels::internal::{CHANNELS_LAST, ConvOptions, Op};
use tl_tensor::internal::{Backward, Forward, OpTable, in_order};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::recorded::{input_grad, plain, weight_grad};
use super::table::CONV;
use super::transposed_options::{ConvTranspose1dOptions, ConvTranspose2dOptions, check_transposed};
use crate::check;
use crate::geometry::{image_batch, on_batch};
use crate::one_dim::AsImage;
use crate::precision::with_wide;

const OP: &str = "conv_transpose2d";
const CONV_TRANSPOSE: OpTable = OpTable {
    forward,
    backward,
    recorded_backward: backward,
};

/// Adds a copy of the kernel for each pixel, scaled by its value, as PyTorch's `conv_transpose2d`
/// does. With a stride, that enlarges the image. Recorded for autograd.
///
/// `input` is `[batch, in_channels, height, width]`, or one image without the batch dimension.
/// `weight` is `[in_channels, out_channels / groups, kernel_height, kernel_width]` and `bias` is
/// `[out_channels]`. A side of `n` pixels becomes
/// `(n − 1) · stride − 2 · padding + dilation · (kernel − 1) + output_padding + 1`.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let image = Tensor::from_slice(&[1.0f32, 10.0], [1, 1, 1, 2])?;
/// let kernel = Tensor::ones([1, 1, 1, 3], DType::F32)?;
/// let wider = conv_transpose2d(&image, &kernel, None, ConvTranspose2dOptions::new().stride(2))?;
/// assert_eq!(wider.to_vec::<f32>()?, [1.0, 1.0, 11.0, 10.0, 10.0]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "deconvolution")]
pub fn conv_transpose2d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: ConvTranspose2dOptions,
) -> Result<Tensor> {
    let op = Op::ConvTranspose {
        options: options.conv.for_kernels(),
        output_padding: options.output_padding,
    };
    with_wide(OP, input, [Some(weight), bias], |input, [weight, bias]| {
        on_batch(input, |input| {
            CONV_TRANSPOSE.apply(op, [Some(input), weight, bias])
        })
    })
}

/// [`conv_transpose2d`] for signals.
///
/// `input` is `[batch, in_channels, length]`, or one signal without the batch dimension. `weight`
/// is `[in_channels, out_channels / groups, kernel_size]` and `bias` is `[out_channels]`.
pub fn conv_transpose1d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: ConvTranspose1dOptions,
) -> Result<Tensor> {
    let as_image = AsImage::new("conv_transpose1d", input.shape(), true)?;
    let (input, weight) = (
        as_image.unsqueeze(input)?,
        as_image.unsqueeze_batch("a weight", weight)?,
    );
    as_image.squeeze(conv_transpose2d(
        &input,
        &weight,
        bias,
        options.for_images(as_image),
    ))
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::ConvTranspose {
        options,
        output_padding,
    } = *op
    else {
        unreachable!()
    };
    let (input, weight) = (ctx.input(0).detach(), ctx.input(1).detach());
    let shape = output_shape(input.shape(), weight.shape(), &options, output_padding)?;
    check::operand(OP, "the input", &input, input.shape(), weight.dtype())?;
    let mut output = input_grad(
        &*extended(&input, &options, output_padding)?,
        &weight,
        &shape,
        options,
    )?;
    if let Some(bias) = ctx.optional(2) {
        check::operand(OP, "a bias", bias, &shape[1..2], weight.dtype())?;
        output.add_(bias.detach().reshape([shape[1], 1, 1])?)?;
    }
    ctx.save_inputs([0, 1]).map(|()| output)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::ConvTranspose {
        options,
        output_padding,
    } = *op
    else {
        unreachable!()
    };
    let (mut grad, input, weight) = (ctx.grad(), ctx.input(0), ctx.input(1));
    if !ctx.is_recorded() {
        // Each of the three gradients below would otherwise copy a view, such as `cat` sends.
        grad = in_order(&grad, &CHANNELS_LAST)?;
    }
    ctx.set_grad_with(2, || grad.sum([0, 2, 3]))?;
    ctx.set_grad_with(1, || {
        weight_grad(
            &grad,
            &*extended(input, &options, output_padding)?,
            weight,
            options,
        )
    })?;
    ctx.set_grad_with(0, || {
        let whole = CONV.apply(plain(options), [Some(&grad), Some(weight), None])?;
        match whole.shape() == input.shape() {
            true => Ok(whole),
            false => whole.slice((.., .., ..input.shape()[2], ..input.shape()[3])),
        }
    })
}

/// The input at the size of the matching convolution's output. That has further rows or columns, here
/// zeros, if the output padding reaches a stride.
fn extended<'a>(
    input: &'a Tensor,
    options: &ConvOptions,
    output_padding: [usize; 2],
) -> Result<Cow<'a, Tensor>> {
    Ok(
        match [0, 1].map(|axis| output_padding[axis] / options.stride[axis]) {
            [0, 0] => Cow::Borrowed(input),
            [rows, cols] => Cow::Owned(input.pad([0, cols, 0, rows])?),
        },
    )
}

fn output_shape(
    input: &[usize],
    weight: &[usize],
    options: &ConvOptions,
    output_padding: [usize; 2],
) -> Result<[usize; 4]> {
    let [batch, in_channels, height, width] = image_batch(OP, input)?;
    let (group_outputs, kernel) = match *weight {
        [inputs, outputs, height, width] if inputs == in_channels => (outputs, [height, width]),
        _ => {
            let message = format_args!(
                "{OP}: for an input of {input:?}, expected a weight of [{in_channels}, out_channels / groups, height, width], got {weight:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
    };
    let out_channels = group_outputs.saturating_mul(options.groups);
    let window = check_transposed(options, output_padding, [in_channels, out_channels], kernel)?;
    let sizes = [0, 1].map(|axis| {
        let last = ([height, width][axis] - 1).saturating_mul(window.stride[axis]);
        last.saturating_add(window.extent()[axis] + output_padding[axis])
            .saturating_sub(2 * window.padding[axis])
    });
    if sizes.contains(&0) {
        let message = format_args!(
            "{OP}: a padding of {:?} leaves nothing of the output for an input of {input:?}",
            window.padding
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok([batch, out_channels, sizes[0], sizes[1]])
}
