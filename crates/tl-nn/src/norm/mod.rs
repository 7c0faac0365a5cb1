//! Batch, group, instance, layer and RMS norm, and their gradients.

pub(crate) mod batch;
mod channels;
mod group;
mod layer;

pub use batch::{batch_norm, batch_norm_backward, batch_norm_forward};
pub(crate) use group::{activated_group_norm, check_groups};
pub use group::{group_norm, instance_norm};
pub use layer::{layer_norm, layer_norm_backward, layer_norm_forward, rms_norm};

use tl_kernels::internal::{Op, Unary};
use tl_tensor::internal::{Backward, TENSOR_OPS};
use tl_tensor::{DType, KeepDim, Result, Tensor};

use crate::check::{self, Allowed};
use crate::grad_write::{GradWrite, ParamGrads};

/// Checks `eps`, and the named tensors that are given, and makes those contiguous and untracked.
fn checked<const N: usize>(
    op: &str,
    eps: f64,
    tensors: [(&str, Option<&Tensor>); N],
    shape: &[usize],
    dtype: DType,
) -> Result<[Option<Tensor>; N]> {
    check::settings(op, &[("eps", eps, Allowed::NonNegative)])?;
    check::real(op, dtype)?;
    let mut results = [const { None }; N];
    for (result, (name, tensor)) in results.iter_mut().zip(tensors) {
        if let Some(tensor) = tensor {
            check::operand(op, name, tensor, shape, dtype)?;
            *result = Some(tensor.detach().contiguous()?);
        }
    }
    Ok(results)
}

/// `x` with a mean of 0 and a variance of 1 over `axes`, from recorded ops.
fn standardized(x: &Tensor, axes: &[usize], eps: f64) -> Result<Tensor> {
    over_rms(&x.try_sub(x.mean(KeepDim(axes))?)?, axes, eps)
}

/// `x` with a mean square of 1 over `axes`, from recorded ops.
fn over_rms(x: &Tensor, axes: &[usize], eps: f64) -> Result<Tensor> {
    x.try_div(x.square()?.mean(KeepDim(axes))?.try_add(eps)?.sqrt()?)
}

/// `x · weight + bias`, as far as those are given.
fn affine(x: Tensor, weight: Option<&Tensor>, bias: Option<&Tensor>) -> Result<Tensor> {
    match (weight, bias) {
        (Some(weight), Some(bias)) => x.mul_add(weight, bias),
        (Some(weight), None) => x.try_mul(weight),
        (None, Some(bias)) => x.try_add(bias),
        (None, None) => Ok(x),
    }
}

/// `activation` of `x`, if there is one, as a recorded op.
fn activated(x: Tensor, activation: Option<Unary>) -> Result<Tensor> {
    match activation {
        Some(f) => TENSOR_OPS.apply(Op::Unary(f), [Some(&x)]),
        None => Ok(x),
    }
}

/// The gradients of a norm's input and of its parameters.
struct Grads {
    input: Option<Tensor>,
    params: Option<ParamGrads>,
}

impl Grads {
    /// Hands them to a node whose inputs are the input, the weight and the bias.
    fn send(self, ctx: &mut Backward<'_>) -> Result<()> {
        if let Some(params) = self.params {
            ctx.set_grad(1, params.weight)?;
            ctx.set_grad_with(2, || Ok(params.bias))?;
        }
        self.input.map_or(Ok(()), |grad| ctx.set_grad(0, grad))
    }

    /// For a plain backward function, which has asked for all of them.
    fn store(
        self,
        write: GradWrite,
        grad_weight: &mut Tensor,
        grad_bias: Option<&mut Tensor>,
    ) -> Result<Tensor> {
        let (input, params) = self
            .input
            .zip(self.params)
            .expect("all gradients were asked for");
        write.store(params, grad_weight, grad_bias).map(|()| input)
    }
}
