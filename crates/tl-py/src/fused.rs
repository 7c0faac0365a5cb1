//! Computing a step together with those after it, as far as the fusion rules allow.

use std::borrow::Cow;

use tl_kernels::internal::{Op, fuse};
use tl_nn::internal::{BoundOp, activated_batch_norm};
use tl_nn::prelude::*;
use tl_tensor::internal::TENSOR_OPS;

use crate::lenient;
use crate::value::{Value, exactly, real, unsupported};

/// The result, and how many of the `following` ops it includes.
///
/// A batch norm that has no running statistics adds the batch's mean and unbiased variance to `statistics`.
pub fn run(
    op: Op,
    operands: Vec<Value>,
    following: &[Op],
    statistics: &mut Vec<Tensor>,
) -> Result<(Tensor, usize)> {
    let with_next = following.first().and_then(|next| fuse(&op, next));
    let run_fused = |x: &Tensor, params: &[Option<Tensor>; 2]| {
        let params = params.each_ref().map(Option::as_ref);
        BoundOp { op, params }.run_fused(x, following.iter().copied())
    };
    match op {
        Op::Linear { .. } | Op::Conv { .. } => {
            let [x, weight, bias] = exactly(operands)?;
            let (x, weight, bias) = (x.tensor()?, weight.tensor()?, bias.optional()?);
            let weight = lenient::parameter(weight, x)?;
            let bias = bias.map(|bias| lenient::parameter(bias, x)).transpose()?;
            if matches!(op, Op::Linear { .. }) && lenient::broadcasts(&weight, bias.as_ref()) {
                return Ok((lenient::linear(x, &weight, bias)?, 0));
            }
            run_fused(x, &[Some(weight), bias])
        }
        Op::GroupNorm { .. } => {
            let [x, weight, bias] = exactly(operands)?;
            let x = real(x.tensor()?)?;
            run_fused(x, &[weight.optional()?.cloned(), copied(&bias)?])
        }
        Op::BatchNorm { .. } => {
            let output = batch_norm(with_next.unwrap_or(op), exactly(operands)?, statistics)?;
            Ok((output, with_next.is_some().into()))
        }
        _ => {
            let [x] = exactly(operands)?;
            let dtype = x.tensor()?.dtype();
            match (op, x) {
                (Op::MaxPool { .. }, x) if !dtype.is_floating_point() => {
                    let floats = lenient::as_floats(x.tensor()?)?;
                    let (output, _) = BoundOp::new(op).run_fused(&floats, std::iter::empty())?;
                    Ok((output.to_dtype(dtype)?, 0))
                }
                // By value, so that it can work in place.
                (Op::Unary(_), Value::Tensor(x, _))
                    if with_next.is_none() && dtype.is_floating_point() =>
                {
                    Ok((TENSOR_OPS.apply_owned(op, [Cow::Owned(x)])?, 0))
                }
                (_, x) => run_fused(x.tensor()?, &[None, None]),
            }
        }
    }
}

fn batch_norm(op: Op, operands: [Value; 5], statistics: &mut Vec<Tensor>) -> Result<Tensor> {
    let Op::BatchNorm { eps, activation } = op else {
        unreachable!("batch norm fuses into batch norm")
    };
    let [x, weight, bias, mean, variance] = &operands;
    let x = real(x.tensor()?)?;
    if x.numel() == 0 {
        return Err(unsupported("batch norm of an empty batch"));
    }
    let [bias, mean, variance] = [bias, mean, variance].map(copied);
    let (bias, mean, variance) = (bias?, mean?, variance?);
    let running = mean.as_ref().zip(variance.as_ref());
    let params = [weight.optional()?, bias.as_ref()];
    let (output, mean, variance) = activated_batch_norm(x, running, params, eps, activation)?;
    if running.is_none() {
        let count = (x.numel() / mean.numel()) as f64;
        statistics.extend([mean, variance.try_mul(count / (count - 1.0))?]);
    }
    Ok(output)
}

/// A norm's backward pass reads its bias and its statistics, which PyTorch lets a user change before then.
fn copied(value: &Value) -> Result<Option<Tensor>> {
    value.optional()?.map(|x| x.try_add(0)).transpose()
}
