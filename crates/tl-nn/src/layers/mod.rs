//! The built-in layers.

mod activation;
mod conv;
mod flatten;
mod init;
mod linear;
mod pool;

pub use activation::{Relu, Tanh, relu_backward, relu_forward, tanh_backward, tanh_forward};
pub use conv::{Conv2d, Conv2dBuilder};
pub use flatten::Flatten;
pub use linear::{Linear, LinearBuilder};
pub use pool::MaxPool2d;
