//! Combining the losses of samples.

use tl_kernels::Reduction;
use tl_tensor::{DType, Result, Tensor};

pub(super) fn reduce(losses: Tensor, reduction: Reduction) -> Result<Tensor> {
    match reduction {
        Reduction::Mean => losses.mean_all(),
        Reduction::Sum => losses.sum_all(),
        _ => Ok(losses),
    }
}

/// What the sum of `count` losses is divided by.
pub(super) fn divisor(reduction: Reduction, count: usize) -> f64 {
    if reduction == Reduction::Mean {
        count as f64
    } else {
        1.0
    }
}

/// The value of an f32 or f64 scalar.
pub(super) fn scalar_value(tensor: &Tensor) -> Result<f64> {
    match tensor.dtype() {
        DType::F32 => tensor.item::<f32>().map(f64::from),
        _ => tensor.item(),
    }
}
