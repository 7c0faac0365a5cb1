//! The fully connected op: `input · weightᵀ + bias`, and its gradients.

use std::borrow::Cow;

use tl_mem::Block;
use tl_simd::internal::{Finish, Matrix, Output, Start, sum_rows};
use tl_tensor::internal::{
    Backward, BackwardContext, Real, Shape, as_matrix, cast, data, data_mut, gemm, in_order,
    is_recording, record_from, uninit, widened, with_real,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use crate::check;
use crate::fusion::{record_relu, sources_of};
use crate::grad_write::{GradWrite, ParamGrads};
use crate::precision::with_wide;

/// `input · weightᵀ + bias`, recorded for autograd.
///
/// `input` is `[.., in_features]` with any leading dimensions, `weight` is
/// `[out_features, in_features]` and `bias` is `[out_features]`. All are f64, or each is f32,
/// f16 or bf16: those are computed in f32, and the result has the input's dtype.
pub fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    linear_then(input, weight, bias, false)
}

/// [`linear`], optionally followed by ReLU in the same pass.
pub fn linear_then(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    relu: bool,
) -> Result<Tensor> {
    with_wide(
        "linear",
        input,
        [Some(weight), bias],
        |input, [wide, bias]| recorded(input, wide.unwrap_or(weight), bias, relu),
    )
}

fn recorded(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>, relu: bool) -> Result<Tensor> {
    let output = forward("linear", input, weight, bias, relu)?;
    if !is_recording(&[input, weight, bias.unwrap_or(weight)]) {
        return Ok(output);
    }
    let op = LinearBackward {
        input: input.detach(),
        weight: weight.detach(),
    };
    let output = record_from(op, &sources_of([Some(input), Some(weight), bias]), output)?;
    if relu {
        record_relu(output)
    } else {
        Ok(output)
    }
}

/// [`linear`] without a graph.
pub fn linear_forward(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    const OP: &str = "linear_forward";
    no_grad(|| {
        with_wide(OP, input, [Some(weight), bias], |input, [wide, bias]| {
            forward(OP, input, wide.unwrap_or(weight), bias, false)
        })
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
    cast(
        &with_real!(op, weight.dtype(), T => grad_input::<T>(&weight, &grad))?,
        grad_output.dtype(),
    )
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
fn with_features(tensor: &Tensor, features: usize) -> Result<Shape> {
    let mut shape = Shape::new(tensor.shape())?;
    shape[tensor.ndim() - 1] = features;
    Ok(shape)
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

/// `finish(left × right)` as a new tensor of `shape`.
fn product<T: Real>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    finish: Finish<'_, T>,
    shape: &[usize],
) -> Result<Tensor> {
    let mut result = uninit(shape, T::DTYPE)?;
    let (rows, cols) = (left.size[0], right.size[1]);
    gemm(
        left,
        right,
        finish,
        Output::matrix(data_mut(&mut result)?, rows, cols, cols),
    )?;
    Ok(result)
}

fn forward(
    op: &str,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    relu: bool,
) -> Result<Tensor> {
    check_features(op, "the input", input, weight, 1)?;
    let outputs = weight.shape()[0];
    let bias = match bias {
        Some(bias) => {
            check::operand(op, "a bias", bias, &[outputs], weight.dtype())?;
            Some(if bias.is_contiguous() {
                Cow::Borrowed(bias)
            } else {
                Cow::Owned(in_order(bias, &[0])?)
            })
        }
        None => None,
    };
    let rows = as_rows(input)?;
    with_real!(op, weight.dtype(), T => {
        let start = match &bias {
            Some(bias) => Start::ColumnBias(bias.as_slice::<T>()?),
            None => Start::Zero,
        };
        let (left, right) = (as_matrix(&rows)?, as_matrix(weight)?.transposed());
        product(left, right, Finish { start, relu }, &with_features(input, outputs)?)
    })
}

fn grad_input<T: Real>(weight: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    let (rows, shape) = (
        as_rows(grad_output)?,
        with_features(grad_output, weight.shape()[1])?,
    );
    product::<T>(
        as_matrix(&rows)?,
        as_matrix(weight)?,
        Start::Zero.into(),
        &shape,
    )
}

fn grad_weight<T: Real>(input: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    let (inputs, grads) = (as_rows(input)?, as_rows(grad_output)?);
    let shape = [grads.shape()[1], inputs.shape()[1]];
    product::<T>(
        as_matrix(&grads)?.transposed(),
        as_matrix(&inputs)?,
        Start::Zero.into(),
        &shape,
    )
}

fn grad_bias<T: Real>(grad_output: &Tensor) -> Result<Tensor> {
    // More rows than this are summed a band at a time, and the bands in f64.
    const FEW_ROWS: usize = 256;
    const BAND: usize = 16;
    let grads = in_order(&*as_rows(grad_output)?, &[0, 1])?;
    let (rows, outputs, grads) = (grads.shape()[0], grads.shape()[1], data::<T>(&grads)?);
    let mut result = uninit(&[outputs], T::DTYPE)?;
    let sums = data_mut::<T>(&mut result)?;
    sums.fill(T::ZERO);
    if rows <= FEW_ROWS {
        sum_rows(grads, outputs, rows, sums);
        return Ok(result);
    }
    let mut totals = Block::<f64>::zeroed(outputs)?;
    for first in (0..rows).step_by(BAND) {
        sum_rows(
            &grads[first * outputs..],
            outputs,
            BAND.min(rows - first),
            sums,
        );
        for (total, sum) in totals.iter_mut().zip(&mut *sums) {
            *total += std::mem::take(sum).widened();
        }
    }
    for (sum, &total) in sums.iter_mut().zip(&*totals) {
        *sum = T::narrowed(total);
    }
    Ok(result)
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
        &with_features(input, outputs)?,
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
    with_real!(op, dtype, T => Ok(ParamGrads {
        weight: grad_weight::<T>(input, grad_output)?,
        bias: grad_bias::<T>(grad_output)?,
    }))
}

struct LinearBackward {
    input: Tensor,
    weight: Tensor,
}

impl Backward for LinearBackward {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        with_real!("linear", grad.dtype(), T => {
            if ctx.needs_grad(2) {
                ctx.set_grad(2, grad_bias::<T>(&grad)?)?;
            }
            if ctx.needs_grad(1) {
                ctx.set_grad(1, grad_weight::<T>(&self.input, &grad)?)?;
            }
            if ctx.needs_grad(0) {
                ctx.set_grad(0, grad_input::<T>(&self.weight, &grad)?)?;
            }
            Ok(())
        })
    }
}
