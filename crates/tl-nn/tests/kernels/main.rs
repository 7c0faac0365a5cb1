//! The linear, convolution, pooling and recurrent kernels against plain references, on every vector width.

mod attention;
mod conv;
mod extremes;
mod fusion;
mod linear;
mod pool;
mod recurrent;
mod reference;
mod support;
mod zeros;
