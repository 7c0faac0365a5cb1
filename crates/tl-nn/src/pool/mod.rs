//! Pooling, and its gradients.

mod average;
mod max;
mod one_dim;
mod options;

pub use average::*;
pub(crate) use max::{apply_max, unpooled};
pub use max::{max_pool2d, max_pool2d_backward, max_pool2d_forward};
pub use one_dim::*;
pub use options::{AvgPool2dOptions, MaxPool2dOptions};
