//! Pooling of channels-last images, and its gradients.

mod average;
mod max;
mod max_1d;

pub use average::AvgPool;
pub use max::MaxPool;
