//! The built-in layers.

mod activation;
mod flatten;

pub use activation::{Relu, Tanh, relu_backward, relu_forward, tanh_backward, tanh_forward};
pub use flatten::Flatten;
