//! Checks of arguments that layers, losses and optimizers share.

use tl_tensor::internal::not_real;
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

/// The values that a numeric setting may take. None allows NaN or infinity.
#[derive(Clone, Copy)]
pub(crate) enum Allowed {
    NonNegative,
    Positive,
    Fraction,
    BelowOne,
}

/// Refuses the first of `(name, value, allowed)` that is out of range.
pub(crate) fn settings(op: &str, settings: &[(&str, f64, Allowed)]) -> Result<()> {
    for &(name, value, allowed) in settings {
        let (fits, expected) = match allowed {
            Allowed::NonNegative => (value >= 0.0, "a finite number, 0 or more"),
            Allowed::Positive => (value > 0.0, "a finite number above 0"),
            Allowed::Fraction => ((0.0..=1.0).contains(&value), "a number from 0 to 1"),
            Allowed::BelowOne => ((0.0..1.0).contains(&value), "0 or more, and below 1"),
        };
        if !(fits && value.is_finite()) {
            let message = format_args!("{op}: {name} is {value}; expected {expected}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
    }
    Ok(())
}

/// Refuses any dtype but f32 and f64.
pub(crate) fn real(op: &str, dtype: DType) -> Result<()> {
    match dtype {
        DType::F32 | DType::F64 => Ok(()),
        _ => Err(not_real(op, dtype)),
    }
}

/// Refuses two `(description, tensor)` unless they have the same shape and dtype.
pub(crate) fn alike(op: &str, a: (&str, &Tensor), b: (&str, &Tensor)) -> Result<()> {
    let ((a_name, a), (b_name, b)) = (a, b);
    if a.shape() != b.shape() {
        let (a, b) = (a.shape(), b.shape());
        let message = format_args!(
            "{op}: {a_name} has shape {a:?} but {b_name} has {b:?}; expected the same shape"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    if a.dtype() != b.dtype() {
        let (a, b) = (a.dtype(), b.dtype());
        let message =
            format_args!("{op}: {a_name} is {a} but {b_name} is {b}; expected the same dtype");
        return Err(Error::new(ErrorKind::DType, message));
    }
    Ok(())
}

/// Refuses `tensor`, which `op` calls `name`, unless it has this shape and dtype.
pub(crate) fn operand(
    op: &str,
    name: &str,
    tensor: &Tensor,
    shape: &[usize],
    dtype: DType,
) -> Result<()> {
    if tensor.shape() != shape {
        let found = tensor.shape();
        let message = format_args!("{op}: expected {name} of shape {shape:?}, got {found:?}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    if tensor.dtype() != dtype {
        let found = tensor.dtype();
        let message = format_args!(
            "{op}: expected {name} to be {dtype}, got {found}; convert with `to_dtype`"
        );
        return Err(Error::new(ErrorKind::DType, message));
    }
    Ok(())
}

/// Refuses the gradients of a norm unless they are like its input and its `weight`.
pub(crate) fn norm_grads(
    op: &str,
    [input, grad_output]: [&Tensor; 2],
    weight: &Tensor,
    for_weight: &Tensor,
    for_bias: Option<&Tensor>,
) -> Result<()> {
    alike(
        op,
        ("the input", input),
        ("the output's gradient", grad_output),
    )?;
    alike(op, ("the weight", weight), ("its gradient", for_weight))?;
    for_bias.map_or(Ok(()), |for_bias| {
        alike(
            op,
            ("the weight", weight),
            ("the bias's gradient", for_bias),
        )
    })
}
