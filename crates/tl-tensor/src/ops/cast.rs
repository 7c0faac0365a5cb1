//! Changing the dtype.

use crate::autograd::{Backward, BackwardContext, record};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::cast::cast;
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
        record(CastBackward, &[self], cast(self, dtype)?)
    }
}

struct CastBackward;

impl Backward for CastBackward {
    fn name(&self) -> &'static str {
        "to_dtype"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        ctx.set_grad(0, cast(&grad, ctx.input_dtype(0))?)
    }
}
