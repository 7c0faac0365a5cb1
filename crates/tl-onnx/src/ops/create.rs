//! Constants, casts, and tensors made from a few numbers.

use tl_nn::{DType, Element, Result, Tensor};

use super::call::{Call, along, dim};
use super::operator::{Kernel, Operator, kernel, op, refused, unary};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("Cast", 1..=1, cast),
    op("CastLike", 2..=2, cast_like),
    op("Constant", 0..=0, constant),
    op("ConstantOfShape", 1..=1, constant_of_shape),
    op("EyeLike", 1..=1, eye_like),
    op("Identity", 1..=1, |_| unary(|x| Ok(x.clone()))),
    op("OneHot", 3..=3, one_hot),
    op("Range", 3..=3, range),
];

/// These only affect 8-bit floats.
fn allow_rounding(spec: &mut Spec) {
    spec.allow("saturate");
    spec.allow("round_mode");
}

fn cast(spec: &mut Spec) -> Kernel {
    allow_rounding(spec);
    spec.required::<i64>("to");
    spec.dtype("to").map_or_else(refused, |dtype| {
        kernel(move |call| call.input(0).to_dtype(dtype))
    })
}

fn cast_like(spec: &mut Spec) -> Kernel {
    allow_rounding(spec);
    kernel(|call| call.input(0).to_dtype(call.input(1).dtype()))
}

pub(super) fn list<T: Element>(values: &[T], dtype: DType) -> Result<Tensor> {
    Tensor::from_slice(values, [values.len()])?.to_dtype(dtype)
}

fn constant(spec: &mut Spec) -> Kernel {
    let forms = [
        spec.get("value").map(Ok),
        spec.get("value_float")
            .map(|x: f64| Tensor::full([], x, DType::F32)),
        spec.get("value_floats")
            .map(|x: Vec<f64>| list(&x, DType::F32)),
        spec.get("value_int")
            .map(|n: i64| Tensor::full([], n, DType::I64)),
        spec.get("value_ints")
            .map(|n: Vec<i64>| list(&n, DType::I64)),
    ];
    let mut given = forms.into_iter().flatten();
    let (Some(value), None) = (given.next(), given.next()) else {
        spec.refuse("other than one numeric value");
        return refused();
    };
    kernel(move |_| value.clone())
}

fn constant_of_shape(spec: &mut Spec) -> Kernel {
    let value: Option<Tensor> = spec.get("value");
    kernel(move |call| match &value {
        Some(value) => value.reshape([])?.expand(call.sizes(0)?),
        None => Tensor::zeros([], DType::F32)?.expand(call.sizes(0)?),
    })
}

/// The i64s from 0 up to `len`.
pub(super) fn positions(len: usize) -> Result<Tensor> {
    Tensor::arange(0, len as i64, 1, DType::I64)
}

fn eye_like(spec: &mut Spec) -> Kernel {
    let (dtype, diagonal) = (spec.dtype("dtype"), spec.get_or("k", 0i64));
    kernel(move |call| {
        let x = call.input(0);
        let &[rows, cols] = x.shape() else {
            bail!(Shape, "expected a matrix, got shape {:?}", x.shape());
        };
        let offsets = positions(cols)?.try_sub(positions(rows)?.unsqueeze(1)?)?;
        offsets.eq(diagonal)?.to_dtype(dtype.unwrap_or(x.dtype()))
    })
}

fn one_hot(spec: &mut Spec) -> Kernel {
    let axis = spec.get_or("axis", -1);
    kernel(move |call| {
        let (indices, values) = (call.input(0).to_dtype(DType::I64)?, call.input(2));
        let (depth, rank) = (call.number::<i64>(1)?, indices.ndim() + 1);
        let (dim, classes) = (dim(axis, rank)?, Tensor::arange(0, depth, 1, DType::I64)?);
        let indices = indices
            .lt(0)?
            .where_cond(indices.try_add(depth)?, &indices)?;
        let is_hot = classes
            .reshape(along(dim, classes.numel(), rank))?
            .eq(indices.unsqueeze(dim)?)?;
        is_hot.where_cond(values.select(0, 1)?, values.select(0, 0)?)
    })
}

fn range(spec: &mut Spec) -> Kernel {
    spec.only("stash_type", 1i64);
    kernel(|call| {
        let (dtype, len) = (call.input(0).dtype(), range_len(call)?);
        let wide = if dtype.is_floating_point() {
            DType::F64
        } else {
            DType::I64
        };
        let [start, step] = [0, 2].map(|i| call.input(i).reshape([])?.to_dtype(wide));
        Tensor::arange(0, len, 1, wide)?
            .try_mul(step?)?
            .try_add(start?)?
            .to_dtype(dtype)
    })
}

fn range_len(call: &Call) -> Result<i64> {
    let step: f64 = call.number(2)?;
    let span = match call.input(0).dtype() {
        DType::F32 => (call.number::<f32>(1)? - call.number::<f32>(0)?).into(),
        DType::I64 => {
            (i128::from(call.number::<i64>(1)?) - i128::from(call.number::<i64>(0)?)) as f64
        }
        _ => call.number::<f64>(1)? - call.number::<f64>(0)?,
    };
    match span / step {
        len if len.is_finite() => Ok(len.ceil().max(0.0) as i64),
        _ => bail!(
            InvalidArgument,
            "a range can't cover {span} in steps of {step}"
        ),
    }
}
