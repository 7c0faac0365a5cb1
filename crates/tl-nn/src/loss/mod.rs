//! Loss functions.

mod binary;
mod cross_entropy;
mod distance;
mod labels;
mod mse;
mod nll;
mod pick;
mod reduction;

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

pub use tl_kernels::Reduction;
