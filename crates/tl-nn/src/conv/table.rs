//! Running and differentiating `Op::Conv`: allocating its tensors, and calling `tl-kernels`.

use tl_kernels::internal::{CHANNELS_LAST, Conv, Epilogue, Op};
use tl_tensor::internal::{
    Backward, Forward, OpTable, Real, data, data_mut, in_order, unary_backward, uninit, view,
    with_real,
};
use tl_tensor::{Result, Tensor};

use super::sizes::checked_conv;
use crate::check;
use crate::geometry::{max_pooling, new_images};
use crate::grad_write::ParamGrads;

const OP: &str = "conv2d";

pub(super) const CONV: OpTable = OpTable {
    forward: |op, ctx| with_real!(OP, ctx.input(1).dtype(), T => forward::<T>(op, ctx)),
    backward: |op, ctx| with_real!(OP, ctx.input_dtype(1), T => backward::<T>(op, ctx)),
    recorded_backward: super::recorded::backward,
};

/// Saves the weight, the channels-last input, and then the argmax if it pools or else an activation's output.
fn forward<T: Real>(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::Conv {
        options,
        activation,
        pool,
    } = *op
    else {
        unreachable!()
    };
    let (input, weight, bias) = (ctx.input(0), ctx.input(1), ctx.optional(2));
    let conv = checked_conv(OP, input.shape(), weight, &options)?;
    check::operand(OP, "the input", input, &conv.input_shape(), T::DTYPE)?;
    if let Some(bias) = bias {
        check::operand(OP, "a bias", bias, &[conv.out_channels], T::DTYPE)?;
    }
    let pool = pool
        .map(|window| {
            max_pooling(
                "max_pool2d",
                &conv.output_shape(),
                &window,
                activation.is_some(),
            )
        })
        .transpose()?;

    let (input, bias) = (
        in_order(input, &CHANNELS_LAST)?,
        bias.map(|bias| in_order(bias, &[0])).transpose()?,
    );
    let (images, bias) = (
        data::<T>(&input)?,
        bias.as_ref().map(Tensor::as_slice).transpose()?,
    );
    let weights = conv.pack(view(weight)?, conv.forward_algorithm(images))?;
    ctx.save_inputs([1])?;
    ctx.save_extra(&input)?;
    let Some(pool) = pool else {
        let mut output = new_images(conv.output_shape(), T::DTYPE)?;
        let epilogue = Epilogue {
            bias,
            activation,
            ..Epilogue::default()
        };
        conv.forward(images, &weights, epilogue, data_mut(&mut output)?)?;
        return if activation.is_some() {
            ctx.save_output(output)
        } else {
            Ok(output)
        };
    };
    let allocate = || new_images(pool.output_shape(), T::DTYPE);
    let (mut output, mut argmax) = (allocate()?, ctx.is_recorded().then(allocate).transpose()?);
    let outputs = (
        data_mut(&mut output)?,
        argmax.as_mut().map(data_mut).transpose()?,
    );
    conv.forward_pooled(images, &weights, bias, &pool, outputs)?;
    argmax.map_or(Ok(()), |argmax| ctx.save_extra(&argmax))?;
    Ok(output)
}

fn backward<T: Real>(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::Conv {
        options,
        activation,
        pool,
    } = *op
    else {
        unreachable!()
    };
    let (mut grad, weight, images) = (ctx.grad(), ctx.input(1), data::<T>(ctx.extra(0))?);
    let conv = checked_conv(OP, ctx.input_shape(0), weight, &options)?;
    if let (Some(f), None) = (activation, pool) {
        grad = unary_backward(f, grad, ctx.output(0))?;
    }
    let mut grad = in_order(&grad, &CHANNELS_LAST)?;
    if let Some(window) = pool {
        // The argmax already says where a ReLU lets the gradient through.
        let (pool, argmax) = (
            max_pooling(OP, &conv.output_shape(), &window, false)?,
            data::<T>(ctx.extra(1))?,
        );
        if conv.visits_argmax_only(&pool) {
            let pooled = conv.pooled_grad(&pool, data(&grad)?, argmax);
            return set_grads::<T>(
                ctx,
                &conv,
                |grads| Ok(pooled.weight_grad(images, grads)?),
                |grad| Ok(pooled.input_grad(view(weight)?, grad)?),
            );
        }
        let mut unpooled = new_images(conv.output_shape(), T::DTYPE)?;
        pool.input_grad(data(&grad)?, argmax, data_mut(&mut unpooled)?);
        grad = unpooled;
    }
    let grad = view(&grad)?;
    set_grads::<T>(
        ctx,
        &conv,
        |grads| Ok(conv.weight_grad(images, grad, grads)?),
        |result| Ok(conv.input_grad(view(weight)?, grad, result)?),
    )
}

/// Computes the gradients that are needed, and no others.
fn set_grads<T: Real>(
    ctx: &mut Backward<'_>,
    conv: &Conv,
    write_params: impl FnOnce([&mut [T]; 2]) -> Result<()>,
    write_input: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<()> {
    if ctx.needs_grad(1) || ctx.needs_grad(2) {
        let ParamGrads { weight, bias } = param_grads(conv, write_params)?;
        ctx.set_grad(1, weight)?;
        ctx.set_grad(2, bias)?;
    }
    ctx.set_grad_with(0, || input_grad(conv, write_input))
}

pub(super) fn param_grads<T: Real>(
    conv: &Conv,
    write: impl FnOnce([&mut [T]; 2]) -> Result<()>,
) -> Result<ParamGrads> {
    let (mut weight, mut bias) = (
        uninit(&conv.weight_shape(), T::DTYPE)?,
        uninit(&[conv.out_channels], T::DTYPE)?,
    );
    write([data_mut(&mut weight)?, data_mut(&mut bias)?])?;
    Ok(ParamGrads { weight, bias })
}

pub(super) fn input_grad<T: Real>(
    conv: &Conv,
    write: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Tensor> {
    let mut grad = new_images(conv.input_shape(), T::DTYPE)?;
    write(data_mut(&mut grad)?)?;
    Ok(grad)
}
