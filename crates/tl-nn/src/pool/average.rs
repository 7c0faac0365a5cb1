//! Average pooling, with fixed or adaptive windows, and its gradient.

use tl_kernels::internal::{AvgPool, CHANNELS_LAST, Op};
use tl_tensor::internal::{
    Backward, OpTable, adjoint, data, data_mut, in_f32, in_order, uninit, with_real,
};
use tl_tensor::{Error, ErrorKind, KeepDim, Result, Tensor, no_grad};

use super::options::AvgPool2dOptions;
use crate::check;
use crate::geometry::{Size2, check_pooling_window, image_batch, new_images, on_batch, slide};

const AVG_POOL: OpTable = OpTable {
    forward: |op, ctx| means(&windows(op.name(), op, ctx.input(0).shape())?, ctx.input(0)),
    backward,
    recorded_backward: backward,
};

/// The mean of each window of each channel, recorded for autograd.
///
/// `input` is `[batch, channels, height, width]`, or one image without the batch dimension.
pub fn avg_pool2d(input: &Tensor, options: AvgPool2dOptions) -> Result<Tensor> {
    on_batch(input, |input| apply(options.op(), input))
}

/// [`avg_pool2d`] without a graph.
pub fn avg_pool2d_forward(input: &Tensor, options: AvgPool2dOptions) -> Result<Tensor> {
    no_grad(|| avg_pool2d(input, options))
}

/// The gradient of the input of [`avg_pool2d_forward`] on a batch, given that of its output.
pub fn avg_pool2d_backward(
    input_shape: &[usize],
    grad_output: &Tensor,
    options: AvgPool2dOptions,
) -> Result<Tensor> {
    input_grad(
        "avg_pool2d_backward",
        &options.op(),
        input_shape,
        grad_output,
    )
}

/// Averages images of any size down, or up, to `output_size`, recorded for autograd.
///
/// `input` is as for [`avg_pool2d`]. The windows are PyTorch's, and may overlap.
pub fn adaptive_avg_pool2d(input: &Tensor, output_size: impl Into<Size2>) -> Result<Tensor> {
    let output = output_size.into().get();
    on_batch(input, |input| {
        image_batch("adaptive_avg_pool2d", input.shape())?;
        match output == [1, 1] && input.dtype().is_floating_point() {
            true => input.mean(KeepDim([2, 3])),
            false => apply(Op::AdaptiveAvgPool { output }, input),
        }
    })
}

/// [`adaptive_avg_pool2d`] without a graph.
pub fn adaptive_avg_pool2d_forward(
    input: &Tensor,
    output_size: impl Into<Size2>,
) -> Result<Tensor> {
    no_grad(|| adaptive_avg_pool2d(input, output_size))
}

/// The gradient of the input of [`adaptive_avg_pool2d_forward`] on a batch, given that of its output.
pub fn adaptive_avg_pool2d_backward(input_shape: &[usize], grad_output: &Tensor) -> Result<Tensor> {
    const OP: &str = "adaptive_avg_pool2d_backward";
    let [_, _, height, width] = image_batch(OP, grad_output.shape())?;
    input_grad(
        OP,
        &Op::AdaptiveAvgPool {
            output: [height, width],
        },
        input_shape,
        grad_output,
    )
}

fn apply(op: Op, input: &Tensor) -> Result<Tensor> {
    in_f32(op.name(), input, |input| AVG_POOL.apply(op, [Some(input)]))
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let grad = ctx.grad();
    let result = input_grad(op.name(), op, ctx.input_shape(0), &grad)?;
    let result = adjoint(op, [&grad], result, |op, ctx| {
        let grad = apply(*op, &ctx.grad())?;
        ctx.set_grad(0, grad)
    })?;
    ctx.set_grad(0, result)
}

/// Checks `op` on a batch of shape `input`, under the given `name`.
fn windows(name: &str, op: &Op, input: &[usize]) -> Result<AvgPool> {
    let [_, _, height, width] = image_batch(name, input)?;
    let refuse = |why| {
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format_args!("{name}: {why}"),
        ))
    };
    match *op {
        Op::AvgPool {
            divisor: Some(0), ..
        } => refuse("the divisor must be at least 1, got 0".into()),
        Op::AvgPool {
            window,
            count_padding,
            divisor,
        } => {
            check_pooling_window(name, &window)?;
            Ok(AvgPool::sliding(
                &slide(name, &window, [height, width])?,
                count_padding,
                divisor,
            )?)
        }
        Op::AdaptiveAvgPool { output } if output.contains(&0) => refuse(format!(
            "the output size must be at least 1, got {output:?}"
        )),
        Op::AdaptiveAvgPool { output } => Ok(AvgPool::adaptive([height, width], output)?),
        _ => unreachable!(),
    }
}

fn means(pool: &AvgPool, images: &Tensor) -> Result<Tensor> {
    let ([batch, channels], [height, width]) =
        ([0, 1].map(|dim| images.shape()[dim]), pool.output());
    let (shape, dtype) = ([batch, channels, height, width], images.dtype());
    if pool.is_global() && images.is_contiguous() && images.dtype().is_floating_point() {
        return images.detach().mean([2, 3])?.reshape(shape);
    }
    let (images, mut output, sizes) = match channels > 1 && images.is_contiguous() && pool.is_wide()
    {
        // Each plane counts as an image of one channel.
        true => (
            images.detach(),
            uninit(&shape, dtype)?,
            [batch * channels, 1],
        ),
        false => (
            in_order(images, &CHANNELS_LAST)?,
            new_images(shape, dtype)?,
            [batch, channels],
        ),
    };
    with_real!("avg_pool2d", dtype, T => {
        pool.run::<T>(sizes, data(&images)?, data_mut(&mut output)?);
        Ok(output)
    })
}

fn input_grad(name: &str, op: &Op, input: &[usize], grad: &Tensor) -> Result<Tensor> {
    let pool = windows(name, op, input)?;
    let [height, width] = pool.output();
    check::operand(
        name,
        "the output's gradient",
        grad,
        &[input[0], input[1], height, width],
        grad.dtype(),
    )?;
    let mut divisors = uninit(&[height, width], grad.dtype())?;
    with_real!(name, grad.dtype(), T => {
        let slots = data_mut::<T>(&mut divisors)?.iter_mut();
        slots.zip(pool.divisors()).for_each(|(slot, divisor)| *slot = divisor as T);
        means(&pool.transposed()?, &grad.detach().try_div(divisors)?)
    })
}
