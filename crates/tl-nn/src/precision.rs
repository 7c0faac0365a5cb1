//! Running f32 kernels on f16 and bf16 tensors.

use std::borrow::Cow;

use tl_tensor::internal::{is_half, not_float};
use tl_tensor::{DType, Result, Tensor};

/// A half type as f32, and any other as it is. The conversion is recorded.
#[inline]
pub(crate) fn widen(tensor: &Tensor) -> Result<Cow<'_, Tensor>> {
    Ok(match is_half(tensor.dtype()) {
        true => Cow::Owned(tensor.to_dtype(DType::F32)?),
        false => Cow::Borrowed(tensor),
    })
}

/// Calls `f` with an input and its parameters [widened](widen), and returns the input's dtype.
#[inline]
pub(crate) fn with_wide<const N: usize>(
    op: &str,
    input: &Tensor,
    params: [Option<&Tensor>; N],
    f: impl FnOnce(&Tensor, [Option<&Tensor>; N]) -> Result<Tensor>,
) -> Result<Tensor> {
    if !input.dtype().is_floating_point() {
        return Err(not_float(op, input.dtype()));
    }
    if !is_half(input.dtype()) && !params.iter().flatten().any(|param| is_half(param.dtype())) {
        return f(input, params);
    }
    let mut wide = [const { None }; N];
    for (wide, param) in wide.iter_mut().zip(params) {
        *wide = param.map(widen).transpose()?;
    }
    f(&*widen(input)?, wide.each_ref().map(Option::as_deref))?.to_dtype(input.dtype())
}
