//! Arguments that PyTorch takes, and that the Rust API refuses as likely mistakes.

use tl_nn::{CrossEntropyOptions, DType, Error, Result, Tensor, cross_entropy_with};

/// Whether a linear layer has a vector for its weight, or a bias that must be broadcast.
pub fn broadcasts(weight: &Tensor, bias: Option<&Tensor>) -> bool {
    weight.ndim() == 1
        || bias
            .is_some_and(|bias| bias.ndim() != 1 || bias.shape().first() != weight.shape().first())
}

/// A linear layer that [`broadcasts`].
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let mut output = match weight.ndim() {
        1 => tl_nn::linear(x, &weight.unsqueeze(0)?, None)?.squeeze(-1)?,
        _ => tl_nn::linear(x, weight, None)?,
    };
    if let Some(bias) = bias {
        let named = |error: Error| {
            Error::new(
                error.kind(),
                format_args!("linear: the bias doesn't fit the output: {error}"),
            )
        };
        output.add_(bias.to_dtype(x.dtype())?).map_err(named)?;
    }
    Ok(output)
}

/// A weight or bias in f64 if `input` is, and otherwise in no more than f32.
pub fn parameter(parameter: &Tensor, input: &Tensor) -> Result<Tensor> {
    match (input.dtype(), parameter.dtype()) {
        (DType::F64, dtype) if dtype.is_floating_point() => parameter.to_dtype(DType::F64),
        (_, DType::F64) => parameter.to_dtype(DType::F32),
        _ => Ok(parameter.clone()),
    }
}

/// Integers are pooled as f64.
pub fn as_floats(x: &Tensor) -> Result<Tensor> {
    let is_integer = !x.dtype().is_floating_point() && x.dtype() != DType::Bool;
    x.to_dtype(if is_integer { DType::F64 } else { x.dtype() })
}

/// Soft targets promote the dtype, one sample's label may be in a list, and an empty batch needs no class.
pub fn cross_entropy(
    logits: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    options: &CrossEntropyOptions,
) -> Result<Tensor> {
    let (mut logits, mut target, mut weight) = (logits.clone(), target.clone(), weight.cloned());
    let is_float = |x: &Tensor| x.dtype().is_floating_point();
    if is_float(&logits) && is_float(&target) && target.shape() == logits.shape() {
        let dtype =
            weight
                .iter()
                .chain([&target])
                .map(Tensor::dtype)
                .fold(logits.dtype(), |a, b| match (a, b) {
                    _ if a == b => a,
                    (DType::F64, _) | (_, DType::F64) => DType::F64,
                    _ => DType::F32,
                });
        (logits, target) = (logits.to_dtype(dtype)?, target.to_dtype(dtype)?);
        weight = weight.map(|weight| weight.to_dtype(dtype)).transpose()?;
    } else if logits.ndim() == 1 && target.shape() == [1] {
        target = target.squeeze(0)?;
    } else if logits.shape() == [0, 0] {
        (logits, weight) = (logits.pad([0, 1])?, None);
    }
    match weight {
        Some(weight) => cross_entropy_with(&logits, &target, &options.clone().weight(weight)),
        None => cross_entropy_with(&logits, &target, options),
    }
}

/// An empty index may have any shape.
fn is_vacuous(x: &Tensor, dim: i64, index: &Tensor) -> bool {
    let rank = x.ndim().max(1) as i64;
    index.numel() == 0 && (-rank..rank).contains(&dim)
}

fn none_of(x: &Tensor) -> Result<Tensor> {
    x.reshape([x.numel()])?.narrow(0, 0, 0)
}

pub fn gather(x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    match is_vacuous(x, dim, index) {
        true => none_of(x)?.reshape(index.shape()),
        false => x.gather(dim, index),
    }
}

pub fn scatter_add(x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    if !is_vacuous(x, dim, index) {
        return x.scatter_add(dim, index, source);
    }
    let nowhere = Tensor::zeros([0], DType::I64)?;
    x.reshape([x.numel()])?
        .scatter_add(0, &nowhere, &none_of(source)?)?
        .reshape(x.shape())
}
