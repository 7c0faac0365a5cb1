//! Storing parameter gradients in the caller's tensors.

use tl_tensor::{Result, Tensor};

/// What a plain backward function does with the gradient tensors that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GradWrite {
    /// Replaces their values.
    Overwrite,
    /// Adds to their values, as when one step spans several batches.
    Accumulate,
}

/// The gradients of a layer's parameters.
pub(crate) struct ParamGrads {
    pub weight: Tensor,
    pub bias: Tensor,
}

impl GradWrite {
    /// What `destination` becomes, in its own dtype.
    pub(crate) fn combine(self, mut grad: Tensor, destination: &Tensor) -> Result<Tensor> {
        if self == GradWrite::Accumulate {
            grad.add_(destination.detach().to_dtype(grad.dtype())?)?;
        }
        grad.to_dtype(destination.dtype())
    }

    /// Changes both destinations, or neither.
    pub(crate) fn store(
        self,
        mut grads: ParamGrads,
        grad_weight: &mut Tensor,
        grad_bias: Option<&mut Tensor>,
    ) -> Result<()> {
        grads.weight = self.combine(grads.weight, grad_weight)?;
        if let Some(grad_bias) = &grad_bias {
            grads.bias = self.combine(grads.bias, grad_bias)?;
        }
        *grad_weight = grads.weight;
        if let Some(grad_bias) = grad_bias {
            *grad_bias = grads.bias;
        }
        Ok(())
    }
}
