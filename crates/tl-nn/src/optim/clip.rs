//! Clipping gradients by their joint norm.

use tl_mem::Block;
use tl_mem::internal::PoolVec;
use tl_par::internal::task_count;
use tl_tensor::internal::{Real, data, dim_order, in_order, scale_gradients, with_real};
use tl_tensor::{Error, ErrorKind, Gradients, Result, Tensor};

use super::update::working_dtype;
use crate::Module;

/// Norms are taken over runs of this length, whatever the number of threads, and then joined.
const RUN: usize = 4096;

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
    let total = norm::<f64>(&norms);
    let factor = max_norm / (total + 1e-6);
    if max_norm.is_finite() && (factor < 1.0 || factor.is_nan()) {
        scale_gradients(grads, &leaves, factor)?;
    }
    Ok(total)
}

fn tensor_norm(grad: &Tensor) -> Result<f64> {
    let grad = grad.to_dtype(working_dtype(grad.dtype()))?;
    let grad = in_order(&grad, &dim_order(&grad))?;
    with_real!("clip_grad_norm", grad.dtype(), T => {
        let values = &data::<T>(&grad)?[..grad.numel()];
        if values.len() <= RUN {
            return Ok(norm(values));
        }
        let mut norms = Block::<f64>::new(values.len().div_ceil(RUN))?;
        let share = norms.len().div_ceil(task_count(size_of_val(values) / 16));
        let shares = norms.chunks_mut(share).zip(values.chunks(share * RUN));
        tl_par::for_each(shares, |(norms, values)| {
            for (slot, run) in norms.iter_mut().zip(values.chunks(RUN)) {
                *slot = norm(run);
            }
        });
        Ok(norm(&norms))
    })
}

fn norm<T: Real>(values: &[T]) -> f64 {
    // Above this sum, the squares that underflow don't count even in f32.
    const SAFE: f64 = 1e-25;
    let squares = tl_simd::dot(values, values).map_or(f64::NAN, T::widened);
    let all_zero = || values.iter().fold(true, |zero, &x| zero & (x == T::ZERO));
    if (SAFE..f64::INFINITY).contains(&squares) || squares.is_nan() || all_zero() {
        return squares.sqrt();
    }
    // The squares left the type's range, so measure in units of the largest value.
    let sizes = values.iter().map(|value| value.widened().abs());
    let largest = sizes.clone().fold(0.0, f64::max);
    if largest.is_infinite() {
        return largest;
    }
    largest
        * sizes
            .map(|size| (size / largest).powi(2))
            .sum::<f64>()
            .sqrt()
}
