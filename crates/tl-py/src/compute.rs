//! Computing a step that no fusion rule knows.

use std::borrow::Cow;

use tl_kernels::internal::{Binary, Op};
use tl_nn::prelude::*;
use tl_tensor::internal::{TENSOR_OPS, widened};

use crate::lenient::{self, as_floats};
use crate::steps::Kind;
use crate::value::{Value, exactly, real, unsupported};

pub fn tensor(kind: &Kind, operands: &[Value]) -> Result<Tensor> {
    let operand = |index: usize| operands.get(index).unwrap_or(&Value::None);
    let (tensor, optional) = (|i| operand(i).tensor(), |i| operand(i).optional());
    let x = tensor(0)?;
    match *kind {
        Kind::MaxPool2dIndices(options) => {
            let x = widened(&as_floats(x)?)?;
            match x.ndim() {
                3 => max_pool2d_forward(&x.unsqueeze(0)?, options)?.1.squeeze(0),
                _ => Ok(max_pool2d_forward(&x, options)?.1),
            }
        }
        Kind::AvgPool2d(options, is_negated) => {
            let mean = avg_pool2d(&as_floats(x)?, options)?;
            if is_negated { mean.try_neg()? } else { mean }.to_dtype(x.dtype())
        }
        Kind::AdaptiveAvgPool2d(size) => adaptive_avg_pool2d(x, size),
        Kind::Pad(widths, mode) => x.pad_with(widths, mode),
        Kind::Along(op, dim) => op(x, dim),
        Kind::Mean(ref dims, true) => real(x)?.mean(KeepDim(&dims[..])),
        Kind::Mean(ref dims, false) => real(x)?.mean(&dims[..]),
        Kind::LayerNorm(ref shape, eps) => {
            layer_norm(real(x)?, shape, optional(1)?, optional(2)?, eps)
        }
        Kind::RmsNorm(ref shape, eps) => rms_norm(real(x)?, shape, optional(1)?, eps),
        Kind::Cat(dim) => {
            let parts = operands.iter().map(Value::tensor);
            Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, dim)
        }
        Kind::Matmul => real(x)?.matmul(real(tensor(1)?)?),
        Kind::Attention(options) => {
            let (options, mode) = (options.attn_mask(optional(3)?), &mut Mode::eval());
            scaled_dot_product_attention(real(x)?, tensor(1)?, tensor(2)?, options, mode)
        }
        Kind::CrossEntropy(ref options) => {
            lenient::cross_entropy(x, tensor(1)?, optional(2)?, options)
        }
        Kind::IndexSelect(dim) => x.index_select(dim, tensor(1)?),
        Kind::Gather(dim) => lenient::gather(x, dim, tensor(1)?),
        Kind::IndexAdd(dim) => {
            let source = match (tensor(2)?, optional(3)?) {
                (source, None) => source.clone(),
                (source, Some(alpha)) if x.dtype() == DType::Bool => source.logical_and(alpha)?,
                (source, Some(alpha)) => source.try_mul(alpha)?,
            };
            x.index_add(dim, tensor(1)?, &source)
        }
        Kind::ScatterAdd(dim) => lenient::scatter_add(x, dim, tensor(1)?, tensor(2)?),
        Kind::Fusable(_) | Kind::Arithmetic(..) | Kind::Recurrent(_) | Kind::View(_) => {
            unreachable!("the caller deals with these")
        }
    }
}

/// Arithmetic on tensors and numbers. An operand that nothing else uses gives the result its memory.
pub fn arithmetic(op: Binary, operands: Vec<Value>) -> Result<Value> {
    let [a, b] = exactly(operands)?;
    let real_dtype = |value: &Value| match value {
        Value::Tensor(x, _) => Some(x.dtype()).filter(|x| matches!(x, DType::F32 | DType::F64)),
        _ => None,
    };
    let Some(dtype) = real_dtype(&a).or(real_dtype(&b)) else {
        return of_numbers(op, &a, &b).ok_or_else(|| unsupported("arithmetic on these types"));
    };
    let promoted = |value| match value {
        Value::Int(number) => Tensor::full([], number as f64, dtype),
        Value::Float(number) => Tensor::full([], number, dtype),
        Value::Tensor(tensor, _) if tensor.dtype().is_floating_point() => Ok(tensor),
        other => other.tensor()?.to_dtype(dtype),
    };
    let operands = [promoted(a)?, promoted(b)?];
    if operands.iter().any(|operand| operand.dtype() != dtype) {
        return Err(unsupported("arithmetic on mixed float types"));
    }
    Ok(TENSOR_OPS
        .apply_owned(Op::Binary(op), operands.map(Cow::Owned))?
        .into())
}

fn of_numbers(op: Binary, a: &Value, b: &Value) -> Option<Value> {
    let float = |value: &Value| match *value {
        Value::Int(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        _ => None,
    };
    Some(match (op, a, b) {
        (Binary::Add, &Value::Int(a), &Value::Int(b)) => Value::Int(a.checked_add(b)?),
        (Binary::Sub, &Value::Int(a), &Value::Int(b)) => Value::Int(a.checked_sub(b)?),
        (Binary::Mul, &Value::Int(a), &Value::Int(b)) => Value::Int(a.checked_mul(b)?),
        (Binary::Add, ..) => Value::Float(float(a)? + float(b)?),
        (Binary::Sub, ..) => Value::Float(float(a)? - float(b)?),
        (Binary::Mul, ..) => Value::Float(float(a)? * float(b)?),
        _ => Value::Float(float(a)? / float(b).filter(|&divisor| divisor != 0.0)?),
    })
}
