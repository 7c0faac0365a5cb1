//! Conversion between dtypes.

use bytemuck::checked::{cast_slice, cast_slice_mut};

use super::{GRAIN, for_each_part};
use crate::dtype::{DType, Element, with_element};
use crate::error::Result;
use crate::tensor::Tensor;

/// The values as `dtype`, untracked.
pub(crate) fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.detach());
    }
    let input = tensor.dense()?;
    let mut output = input.uninit_like(dtype)?;
    let (src, dst) = (input.dense_bytes(), output.dense_bytes_mut());
    with_element!(input.dtype(), S => with_element!(dtype, D => convert::<S, D>(cast_slice(src), cast_slice_mut(dst))));
    Ok(output)
}

/// Half types as `f32`, in which they are computed, and any other as it is.
pub(crate) fn widened(tensor: &Tensor) -> Result<Tensor> {
    match tensor.dtype() {
        DType::F16 | DType::BF16 => cast(tensor, DType::F32),
        _ => Ok(tensor.detach()),
    }
}

// The detour through `Value` folds away, and the compiler vectorises the loop.
fn convert<S: Element, D: Element>(src: &[S], dst: &mut [D]) {
    for_each_part(dst, GRAIN, 1, |start, part| {
        for (slot, &value) in part.iter_mut().zip(&src[start..]) {
            *slot = D::from_value(value.into_value());
        }
    });
}
