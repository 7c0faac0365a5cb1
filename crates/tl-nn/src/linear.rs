//! The fully connected op: `input · weightᵀ + bias`, and its gradients.

use std::borrow::Cow;

use tl_kernels::internal::{Op, Shape, Unary, column_sums};
use tl_tensor::internal::{
    Backward, Forward, OpTable, data, data_mut, gemm, in_order, unary_backward, uninit, widened,
    with_real,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use crate::check;
use crate::grad_write::{GradWrite, ParamGrads};
use crate::precision::with_wide;

const LINEAR: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// `input · weightᵀ + bias`, recorded for autograd.
///
/// `input` is `[.., in_features]` with any leading dimensions, `weight` is
/// `[out_features, in_features]` and `bias` is `[out_features]`. All are f64, or each is f32,
/// f16 or bf16: those are computed in f32, and the result has the input's dtype.
pub fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    checked("linear", input, weight, bias, None)
}

/// [`linear`], and then `activation` in the same pass.
pub(crate) fn apply(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    activation: Option<Unary>,
) -> Result<Tensor> {
    checked("linear", input, weight, bias, activation)
}

/// [`linear`] without a graph.
pub fn linear_forward(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    no_grad(|| checked("linear_forward", input, weight, bias, None))
}

fn checked(
    op: &str,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    activation: Option<Unary>,
) -> Result<Tensor> {
    with_wide(op, input, [Some(weight), bias], |input, [wide, bias]| {
        let weight = wide.unwrap_or(weight);
        check_features(op, "the input", input, weight, 1)?;
        if let Some(bias) = bias {
            check::operand(op, "a bias", bias, &weight.shape()[..1], weight.dtype())?;
        }
        LINEAR.apply(Op::Linear { activation }, [Some(input), Some(weight), bias])
    })
}

/// All gradients of [`linear_forward`], given that of its output: writes those of the weight and
/// the bias, and returns the input's. If it fails, nothing is written.
pub fn linear_backward(
    input: &Tensor,
    weight: &Tensor,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    write: GradWrite,
) -> Result<Tensor> {
    const OP: &str = "linear_backward";
    check::alike(OP, ("the weight", weight), ("its gradient", grad_weight))?;
    let grads = checked_grad_params(OP, input, grad_output, grad_weight, grad_bias.as_deref())?;
    let grad_input = checked_grad_input(OP, weight, grad_output)?;
    write.store(grads, grad_weight, grad_bias)?;
    Ok(grad_input)
}

/// The gradient of the input of [`linear_forward`], given that of its output.
pub fn linear_backward_input(weight: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    checked_grad_input("linear_backward_input", weight, grad_output)
}

fn checked_grad_input(op: &str, weight: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    let (weight, grad) = (widened(weight)?, widened(grad_output)?);
    check_features(op, "the output's gradient", &grad, &weight, 0)?;
    input_grad(&weight, &grad)?.to_dtype(grad_output.dtype())
}

/// Writes the gradients of the weight and the bias of [`linear_forward`], given that of its output.
/// A first layer needs no more. If it fails, nothing is written.
pub fn linear_backward_weight(
    input: &Tensor,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    write: GradWrite,
) -> Result<()> {
    const OP: &str = "linear_backward_weight";
    let grads = checked_grad_params(OP, input, grad_output, grad_weight, grad_bias.as_deref())?;
    write.store(grads, grad_weight, grad_bias)
}

/// Checks that the last dimension of `tensor` is the weight's dimension `dim`.
fn check_features(
    op: &str,
    name: &str,
    tensor: &Tensor,
    weight: &Tensor,
    dim: usize,
) -> Result<()> {
    let (shape, weight_shape) = (tensor.shape(), weight.shape());
    if weight_shape.len() != 2 {
        let message = format_args!(
            "{op}: expected a weight of [out_features, in_features], got {weight_shape:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    let features = weight_shape[dim];
    if shape.last() != Some(&features) {
        let message = format_args!(
            "{op}: {name} has shape {shape:?}, but a weight of {weight_shape:?} expects its last dimension to be {features}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    check::real(op, weight.dtype())?;
    check::operand(op, name, tensor, shape, weight.dtype())
}

/// The shape of `tensor` with another last dimension.
fn with_features(tensor: &Tensor, features: usize) -> Shape {
    let mut shape = Shape::of(tensor.shape());
    shape[tensor.ndim() - 1] = features;
    shape
}

/// `tensor` with its leading dimensions merged.
fn as_rows(tensor: &Tensor) -> Result<Cow<'_, Tensor>> {
    let (leading, features) = tensor.shape().split_at(tensor.ndim() - 1);
    Ok(match leading {
        [_] => Cow::Borrowed(tensor),
        _ => Cow::Owned(
            tensor
                .detach()
                .reshape([leading.iter().product(), features[0]])?,
        ),
    })
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::Linear { activation } = *op else {
        unreachable!()
    };
    ctx.save_inputs([0, 1])?;
    let (input, weight) = (ctx.input(0), ctx.input(1));
    let bias = match ctx.optional(2) {
        Some(bias) if !bias.is_contiguous() => Some(Cow::Owned(in_order(bias, &[0])?)),
        bias => bias.map(Cow::Borrowed),
    };
    let shape = with_features(input, weight.shape()[0]);
    let output = gemm(
        [(&*as_rows(input)?, false), (weight, true)],
        bias.as_deref(),
        activation,
        &shape,
    )?;
    if activation.is_some() {
        ctx.save_output(output)
    } else {
        Ok(output)
    }
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let (grad, input, weight) = (before_activation(op, ctx)?, ctx.input(0), ctx.input(1));
    ctx.set_grad_with(2, || bias_grad(&grad))?;
    ctx.set_grad_with(1, || weight_grad(input, &grad))?;
    ctx.set_grad_with(0, || input_grad(weight, &grad))
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let (grad, input, weight) = (before_activation(op, ctx)?, ctx.input(0), ctx.input(1));
    let count = grad.shape()[..grad.ndim() - 1].iter().product();
    let rows = |x: &Tensor| x.reshape([count, x.shape()[x.ndim() - 1]]);
    ctx.set_grad_with(2, || rows(&grad)?.sum(0))?;
    ctx.set_grad_with(1, || rows(&grad)?.transpose(0, 1)?.matmul(&rows(input)?))?;
    ctx.set_grad_with(0, || linear(&grad, &weight.transpose(0, 1)?, None))
}

/// The gradient of the sums that the fused activation, if any, was applied to.
fn before_activation(op: &Op, ctx: &mut Backward<'_>) -> Result<Tensor> {
    match *op {
        Op::Linear {
            activation: Some(f),
        } => unary_backward(f, ctx.grad(), ctx.output(0)),
        _ => Ok(ctx.grad()),
    }
}

fn input_grad(weight: &Tensor, grad: &Tensor) -> Result<Tensor> {
    gemm(
        [(&*as_rows(grad)?, false), (weight, false)],
        None,
        None,
        &with_features(grad, weight.shape()[1]),
    )
}

fn weight_grad(input: &Tensor, grad: &Tensor) -> Result<Tensor> {
    let (inputs, grads) = (as_rows(input)?, as_rows(grad)?);
    gemm(
        [(&grads, true), (&inputs, false)],
        None,
        None,
        &[grads.shape()[1], inputs.shape()[1]],
    )
}

fn bias_grad(grad: &Tensor) -> Result<Tensor> {
    let grads = in_order(&*as_rows(grad)?, &[0, 1])?;
    let mut sums = uninit(&grads.shape()[1..], grad.dtype())?;
    with_real!("linear", grad.dtype(), T => Ok(column_sums::<T>(data(&grads)?, grads.shape()[0], data_mut(&mut sums)?)?))?;
    Ok(sums)
}

fn checked_grad_params(
    op: &str,
    input: &Tensor,
    grad_output: &Tensor,
    for_weight: &Tensor,
    for_bias: Option<&Tensor>,
) -> Result<ParamGrads> {
    let (input, grad_output, for_weight) = (
        &widened(input)?,
        &widened(grad_output)?,
        &widened(for_weight)?,
    );
    check_features(op, "the input", input, for_weight, 1)?;
    let (outputs, dtype) = (for_weight.shape()[0], for_weight.dtype());
    check::operand(
        op,
        "the output's gradient",
        grad_output,
        &with_features(input, outputs),
        dtype,
    )?;
    if let Some(for_bias) = for_bias {
        check::operand(
            op,
            "the bias's gradient",
            &widened(for_bias)?,
            &[outputs],
            dtype,
        )?;
    }
    Ok(ParamGrads {
        weight: weight_grad(input, grad_output)?,
        bias: bias_grad(grad_output)?,
    })
}
