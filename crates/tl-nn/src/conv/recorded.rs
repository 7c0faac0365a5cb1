//! A convolution's gradients as recorded ops. It and its two gradients are each other's derivatives.

use tl_kernels::internal::{Conv, ConvOptions, Op};
use tl_tensor::internal::{Backward, adjoint, data, unary_backward, view, with_real};
use tl_tensor::{Result, Tensor};

use super::sizes::checked_conv;
use super::table::{self, CONV};
use crate::geometry::max_pooling;
use crate::pool::unpooled;

const OP: &str = "conv2d";

pub(super) fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::Conv {
        options,
        activation,
        pool,
    } = *op
    else {
        unreachable!()
    };
    let (grad, shape, weight) = (ctx.grad(), ctx.input_shape(0), ctx.input(1));
    let conv = checked_conv(OP, shape, weight, &options)?;
    let grad = match (pool, activation) {
        (Some(window), _) => unpooled(
            &max_pooling(OP, &conv.output_shape(), &window, false)?,
            &grad,
            ctx.extra(1),
        )?,
        (None, Some(f)) => unary_backward(f, grad, ctx.output(0))?,
        (None, None) => grad,
    };
    let input = ctx.as_input(0, unpadded(&conv, ctx.extra(0))?);
    ctx.set_grad_with(2, || grad.sum([0, 2, 3]))?;
    ctx.set_grad_with(1, || weight_grad(&input, &grad, weight, options))?;
    ctx.set_grad_with(0, || input_grad(&grad, weight, shape, options))
}

/// The images inside the padded input that the forward pass saved.
fn unpadded(conv: &Conv, padded: &Tensor) -> Result<Tensor> {
    if conv.padded_len().is_none() {
        return Ok(padded.clone());
    }
    let ([batch, channels, height, width], [top, left]) =
        (conv.input_shape(), conv.windows.padding);
    let shape = [batch, height + 2 * top, width + 2 * left, channels];
    padded
        .narrow(0, 0, shape.iter().product())?
        .reshape(shape)?
        .slice((.., top..top + height, left..left + width))?
        .permute([0, 3, 1, 2])
}

fn plain(options: ConvOptions) -> Op {
    Op::Conv {
        options,
        activation: None,
        pool: None,
    }
}

fn options_of(op: &Op) -> ConvOptions {
    let Op::Conv { options, .. } = *op else {
        unreachable!()
    };
    options
}

fn input_grad(
    grad: &Tensor,
    weight: &Tensor,
    shape: &[usize],
    options: ConvOptions,
) -> Result<Tensor> {
    let conv = checked_conv(OP, shape, weight, &options)?;
    let result = with_real!(OP, grad.dtype(), T => {
        table::input_grad::<T>(&conv, |result| Ok(conv.input_grad(view(weight)?, view(grad)?, result)?))
    })?;
    adjoint(&plain(options), [grad, weight], result, |op, ctx| {
        let (images, grad, weight) = (ctx.grad(), ctx.input(0), ctx.input(1));
        ctx.set_grad_with(0, || CONV.apply(*op, [Some(&images), Some(weight)]))?;
        ctx.set_grad_with(1, || weight_grad(&images, grad, weight, options_of(op)))
    })
}

/// `like` gives the weight's shape.
fn weight_grad(
    input: &Tensor,
    grad: &Tensor,
    like: &Tensor,
    options: ConvOptions,
) -> Result<Tensor> {
    let conv = checked_conv(OP, input.shape(), like, &options)?;
    let result = with_real!(OP, grad.dtype(), T => {
        let padded = table::padded::<T>(&conv, input)?;
        table::param_grads::<T>(&conv, |grads| Ok(conv.weight_grad(data(&padded)?, view(grad)?, grads)?))
    })?;
    adjoint(&plain(options), [input, grad], result.weight, |op, ctx| {
        let (weight, input, grad) = (ctx.grad(), ctx.input(0), ctx.input(1));
        ctx.set_grad_with(0, || {
            input_grad(grad, &weight, input.shape(), options_of(op))
        })?;
        ctx.set_grad_with(1, || CONV.apply(*op, [Some(input), Some(&weight)]))
    })
}
