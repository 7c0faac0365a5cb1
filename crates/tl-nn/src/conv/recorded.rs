//! A convolution's gradients as recorded ops. It and its two gradients are each other's derivatives.

use tl_kernels::internal::{CHANNELS_LAST, ConvOptions, Op};
use tl_tensor::internal::{Backward, adjoint, data, in_order, unary_backward, view, with_real};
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
    let input = ctx.as_input(0, ctx.extra(0).clone());
    ctx.set_grad_with(2, || grad.sum([0, 2, 3]))?;
    ctx.set_grad_with(1, || weight_grad(&input, &grad, weight, options))?;
    ctx.set_grad_with(0, || input_grad(&grad, weight, shape, options))
}

pub(super) fn plain(options: ConvOptions) -> Op {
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

pub(super) fn input_grad(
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
        ctx.set_grad_with(0, || CONV.apply(*op, [Some(&images), Some(weight), None]))?;
        ctx.set_grad_with(1, || weight_grad(&images, grad, weight, options_of(op)))
    })
}

/// `like` gives the weight's shape.
pub(super) fn weight_grad(
    input: &Tensor,
    grad: &Tensor,
    like: &Tensor,
    options: ConvOptions,
) -> Result<Tensor> {
    let conv = checked_conv(OP, input.shape(), like, &options)?;
    let result = with_real!(OP, grad.dtype(), T => {
        let images = in_order(input, &CHANNELS_LAST)?;
        table::param_grads::<T>(&conv, |grads| Ok(conv.weight_grad(data(&images)?, view(grad)?, grads)?))
    })?;
    adjoint(&plain(options), [input, grad], result.weight, |op, ctx| {
        let (weight, input, grad) = (ctx.grad(), ctx.input(0), ctx.input(1));
        ctx.set_grad_with(0, || {
            input_grad(grad, &weight, input.shape(), options_of(op))
        })?;
        ctx.set_grad_with(1, || CONV.apply(*op, [Some(input), Some(&weight), None]))
    })
}
