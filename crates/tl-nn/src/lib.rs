#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod check;
mod conv;
mod fusion;
mod geometry;
mod grad_write;
mod layer;
mod layers;
mod linear;
mod loss;
mod module;
mod optim;
mod pieces;
mod pool;
pub mod prelude;
mod sequential;

pub use tl_tensor::{
    BackwardContext, CustomOp, DType, Dim, Dims, Element, Error, ErrorKind, ForwardContext,
    Gradients, Isa, Operand, Pool, PoolStats, Result, Rng, StateDict, Tensor, bf16, f16, isa,
    no_grad, num_threads, set_num_threads,
};

pub use conv::{
    Conv2dOptions, conv2d, conv2d_backward_input, conv2d_backward_weight, conv2d_forward,
};
pub use geometry::Size2;
pub use grad_write::GradWrite;
pub use layer::{Layer, Mode};
pub use layers::*;
pub use linear::{
    linear, linear_backward, linear_backward_input, linear_backward_weight, linear_forward,
};
pub use loss::*;
pub use module::{Buffer, Module, Name, Param, Visitor, VisitorMut};
pub use optim::*;
pub use pool::{MaxPool2dOptions, max_pool2d, max_pool2d_backward, max_pool2d_forward};
pub use sequential::Sequential;
