//! Loss functions.

mod binary;
mod cross_entropy;
mod distance;
mod labels;
mod mse;
mod nll;
mod pick;

pub use binary::{
    BceWithLogitsOptions, binary_cross_entropy_with_logits, binary_cross_entropy_with_logits_with,
};
pub use cross_entropy::{
    CrossEntropyOptions, cross_entropy, cross_entropy_with, softmax_cross_entropy,
    softmax_cross_entropy_with,
};
pub use distance::{huber_loss, huber_loss_with, l1_loss, l1_loss_with};
pub use mse::{mse_loss, mse_loss_and_grad, mse_loss_with};
pub use nll::{NllLossOptions, nll_loss, nll_loss_with};

use tl_simd::Float;
use tl_tensor::internal::with_real;
use tl_tensor::{Result, Tensor};

/// How a loss combines the losses of its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Not at all: the result has one loss per sample.
    None,
}

impl Reduction {
    fn apply(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Self::Mean => losses.mean_all(),
            Self::Sum => losses.sum_all(),
            Self::None => Ok(losses),
        }
    }

    /// What the sum of `count` losses is divided by.
    fn divisor(self, count: usize) -> f64 {
        match self {
            Self::Mean => count as f64,
            Self::Sum | Self::None => 1.0,
        }
    }
}

/// The only element of a tensor of either float type.
fn scalar_value(tensor: &Tensor) -> Result<f64> {
    with_real!("backward", tensor.dtype(), T => Ok(tensor.item::<T>()?.widened()))
}
