//! Changing the dtype.

use tl_kernels::internal::Op;

use super::apply;
use crate::dtype::{DType, not_float};
use crate::error::Result;
use crate::kernels::cast::is_half;
use crate::tensor::Tensor;

impl Tensor {
    /// Converts the elements to `dtype`, sharing the storage if they already have it.
    ///
    /// As in PyTorch, floats become integers by rounding towards zero, integers wrap around, and
    /// anything but zero is `true`. A float that the integer type can't hold gives an unspecified
    /// value. Gradients flow between floating-point types.
    pub fn to_dtype(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() {
            return Ok(self.stand_in(self.detach()));
        }
        apply(Op::Cast(dtype), [self])
    }
}

/// Applies `f`, which takes f32 or f64, to any floating-point tensor. Half types compute in f32.
pub fn in_f32(op: &str, x: &Tensor, f: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match x.dtype() {
        half if is_half(half) => f(&x.to_dtype(DType::F32)?)?.to_dtype(half),
        DType::F32 | DType::F64 => f(x),
        other => Err(not_float(op, other)),
    }
}
