//! Users' own differentiable operations.

use std::fmt::{self, Debug};

use tl_mem::internal::PoolVec;

use super::{Backward, BackwardContext, is_recording, no_grad, record};
use crate::error::Result;
use crate::tensor::Tensor;

/// An operation on any number of tensors, with a hand-written derivative.
///
/// ```
/// use tl_tensor::{BackwardContext, CustomOp, ForwardContext, Result, Tensor};
///
/// struct Cube;
///
/// impl CustomOp for Cube {
///     fn name(&self) -> &'static str {
///         "cube"
///     }
///
///     fn forward(&mut self, ctx: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
///         let x = inputs[0];
///         ctx.save(x)?;
///         Ok(x * x * x)
///     }
///
///     fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
///         let x = ctx.saved(0)?;
///         ctx.set_grad(0, grad * x * x * 3.0)
///     }
/// }
///
/// let x = Tensor::from_slice(&[2.0f32], [])?.requires_grad()?;
/// let grads = Cube.apply(&[&x])?.backward()?;
/// assert_eq!(grads.get(&x).unwrap().item::<f32>()?, 12.0);
/// # Ok::<(), tl_tensor::Error>(())
/// ```
pub trait CustomOp: Send + Sync + 'static {
    /// The op's name, for error messages.
    fn name(&self) -> &'static str;

    /// Computes the output. Nothing inside is recorded.
    ///
    /// Tensors that `backward` needs go to [`ForwardContext::save`], and anything else in `self`.
    fn forward(&mut self, ctx: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor>;

    /// Given the output's gradient, which may be any view, sets that of each input.
    ///
    /// Leaving out an input that [needs one](BackwardContext::needs_grad) is an error.
    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()>;

    /// Runs the op, and records it if an input tracks gradients and the output is floating-point.
    fn apply(mut self, inputs: &[&Tensor]) -> Result<Tensor>
    where
        Self: Sized,
    {
        let mut ctx = ForwardContext {
            inputs,
            recording: is_recording(inputs),
            saved: PoolVec::new(),
        };
        let output = no_grad(|| self.forward(&mut ctx, inputs))?;
        record(
            Applied {
                op: self,
                saved: ctx.saved,
            },
            inputs,
            output,
        )
    }
}

/// Where [`CustomOp::forward`] leaves tensors for the backward pass.
pub struct ForwardContext<'a> {
    inputs: &'a [&'a Tensor],
    recording: bool,
    saved: PoolVec<Tensor>,
}

impl ForwardContext<'_> {
    /// Whether input `index` exists and will need a gradient.
    pub fn needs_grad(&self, index: usize) -> bool {
        self.recording
            && self
                .inputs
                .get(index)
                .is_some_and(|input| input.tracks_grad())
    }

    /// Keeps the present values of `tensor` for [`BackwardContext::saved`], without copying them.
    pub fn save(&mut self, tensor: &Tensor) -> Result<()> {
        if self.recording {
            self.saved.push(tensor.detach())?;
        }
        Ok(())
    }
}

impl Debug for ForwardContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForwardContext").finish_non_exhaustive()
    }
}

struct Applied<O> {
    op: O,
    saved: PoolVec<Tensor>,
}

impl<O: CustomOp> Backward for Applied<O> {
    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        self.op.backward(&mut ctx.with_saved(&self.saved), grad)
    }
}
