//! Sums, means and the position of the maximum.

use crate::autograd::{Backward, BackwardContext, record};
use crate::dtype::{DType, not_real};
use crate::error::{Result, bail};
use crate::kernels::reduce::{argmax, sum_to_shape};
use crate::shape::{Dim, resolve_dim};
use crate::tensor::Tensor;

impl Tensor {
    /// The sum of all elements, as a scalar: 0 if there are none.
    ///
    /// It is taken pairwise, so it stays accurate for long tensors.
    pub fn sum_all(&self) -> Result<Tensor> {
        record(Total::Sum, &[self], Total::Sum.of(self)?)
    }

    /// The mean of all elements, as a scalar: NaN if there are none.
    pub fn mean_all(&self) -> Result<Tensor> {
        record(Total::Mean, &[self], Total::Mean.of(self)?)
    }

    /// The `i64` index of the largest element along `dim`, which the result no longer has.
    ///
    /// The first of equal elements wins, and NaN counts as the largest.
    pub fn argmax(&self, dim: impl Dim) -> Result<Tensor> {
        let dim = resolve_dim("argmax", dim.signed(), self.ndim(), self.shape())?;
        match self.shape().get(dim) {
            None => Tensor::zeros([], DType::I64),
            Some(0) => bail!(
                Shape,
                "argmax: dimension {dim} of shape {:?} is empty",
                self.shape()
            ),
            Some(_) => argmax(self, dim),
        }
    }
}

#[derive(Clone, Copy)]
enum Total {
    Sum,
    Mean,
}

impl Total {
    fn of(self, x: &Tensor) -> Result<Tensor> {
        if !matches!(x.dtype(), DType::F32 | DType::F64) {
            return Err(not_real(self.name(), x.dtype()));
        }
        self.scale(sum_to_shape(x.detach(), &[])?, x.numel())
    }

    fn scale(self, scalar: Tensor, count: usize) -> Result<Tensor> {
        match self {
            Self::Sum => Ok(scalar),
            Self::Mean => scalar.try_div(count as f64),
        }
    }
}

impl Backward for Total {
    fn name(&self) -> &'static str {
        match self {
            Self::Sum => "sum_all",
            Self::Mean => "mean_all",
        }
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let shape = ctx.input_shape(0);
        let mut grad = self.scale(grad, shape.iter().product())?;
        grad.layout = grad.layout.broadcast_to(shape);
        ctx.set_grad(0, grad)
    }
}
