//! The linear, convolution and pooling kernels against plain references, on every vector width.

mod attention;
mod conv;
mod extremes;
mod fusion;
mod linear;
mod pool;
mod reference;
mod support;
mod zeros;
