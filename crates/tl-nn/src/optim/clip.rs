//! Clipping gradients by their joint norm.

use tl_kernels::internal::l2_norm;
use tl_mem::internal::PoolVec;
use tl_tensor::internal::{data, dim_order, in_order, scale_gradients, with_real};
use tl_tensor::{Error, ErrorKind, Gradients, Result, Tensor};

use super::update::working_dtype;
use crate::Module;

/// Scales the gradients of `model`'s parameters so that their joint L2 norm is at most `max_norm`,
/// and returns the norm that they had. Any other gradients in `grads` are left alone.
///
/// As in PyTorch, the factor is `max_norm / (norm + 1e-6)`, and a norm that isn't finite leaves NaN
/// in the gradients: check the result if you would rather skip such a step. An infinite `max_norm`
/// only measures. After an error, `grads` is unchanged.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let weight = Param::new(Tensor::zeros([2], DType::F32)?)?;
/// let x = Tensor::from_slice(&[30.0f32, 40.0], [2])?;
/// let mut grads = (&*weight * &x).sum_all()?.backward()?;
/// assert_eq!(clip_grad_norm(&weight, &mut grads, 5.0)?, 50.0);
/// assert_eq!(grads.get(&weight).unwrap().to_vec::<f32>()?, [3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn clip_grad_norm(model: &dyn Module, grads: &mut Gradients, max_norm: f64) -> Result<f64> {
    if max_norm.is_nan() || max_norm < 0.0 {
        let message = format_args!("clip_grad_norm: max_norm is {max_norm}; expected 0 or more");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let mut leaves = PoolVec::with_capacity(grads.len())?;
    let mut norms = PoolVec::with_capacity(grads.len())?;
    let mut outcome = Ok(());
    model.for_each_param(&mut |_, param| {
        // A model may show a tied parameter twice.
        if let (Ok(()), Some(grad)) = (&outcome, grads.get(param))
            && !leaves.contains(&param.id())
        {
            outcome = tensor_norm(grad).and_then(|norm| {
                norms.push(norm)?;
                Ok(leaves.push(param.id())?)
            });
        }
    });
    outcome?;
    let total = l2_norm::<f64>(&norms)?;
    let factor = max_norm / (total + 1e-6);
    if max_norm.is_finite() && (factor < 1.0 || factor.is_nan()) {
        scale_gradients(grads, &leaves, factor)?;
    }
    Ok(total)
}

fn tensor_norm(grad: &Tensor) -> Result<f64> {
    let grad = grad.to_dtype(working_dtype(grad.dtype()))?;
    let grad = in_order(&grad, &dim_order(&grad))?;
    with_real!("clip_grad_norm", grad.dtype(), T => Ok(l2_norm(&data::<T>(&grad)?[..grad.numel()])?))
}
