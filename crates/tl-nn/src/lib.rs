#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod activation;
mod attention;
mod check;
#[cfg(feature = "mpi")]
mod cluster;
mod conv;
mod dropout;
mod embedding;
mod fusion;
mod geometry;
mod grad_write;
mod interpolate;
mod layer;
mod layers;
mod linear;
mod loader;
mod loss;
mod module;
mod norm;
mod one_dim;
mod optim;
mod param_operators;
mod pool;
mod precision;
pub mod prelude;
mod program;
mod recurrent;
mod sequential;
mod setters;
mod text_hash;

pub use tl_tensor::{
    Axes, BackwardContext, CustomOp, DType, Dim, Dims, Element, Error, ErrorKind, ForwardContext,
    Gradients, Isa, KeepDim, Operand, PadMode, Pool, PoolStats, Result, Rng, Selector, Selectors,
    StateDict, Step, Tensor, TensorList, TensorListIter, bf16, f16, grad, grad_with, isa, no_grad,
    num_threads, set_num_threads, set_strict_numerics, strict_numerics,
};

pub use activation::*;
pub use attention::{AttentionOptions, scaled_dot_product_attention};
#[cfg(feature = "mpi")]
pub use cluster::Cluster;
pub use conv::{
    Conv1dOptions, Conv2dOptions, conv1d, conv1d_backward_input, conv1d_backward_weight,
    conv1d_forward, conv2d, conv2d_backward_input, conv2d_backward_weight, conv2d_forward,
};
pub use conv::{
    ConvTranspose1dOptions, ConvTranspose2dOptions, conv_transpose1d, conv_transpose2d,
};
pub use dropout::*;
pub use embedding::{embedding, embedding_backward, embedding_forward};
pub use geometry::Size2;
pub use grad_write::GradWrite;
pub use interpolate::{InterpolateMode, InterpolateOptions, interpolate};
pub use layer::{Layer, Mode};
pub use layers::*;
pub use linear::{
    linear, linear_backward, linear_backward_input, linear_backward_weight, linear_forward,
};
pub use loader::{Batches, DataLoader};
pub use loss::*;
pub use module::{Buffer, IncompatibleKeys, Module, Name, Param, Visitor, VisitorMut};
pub use norm::*;
pub use optim::*;
pub use pool::*;
pub use program::{Profile, Program, Runner, WeightCache};
pub use recurrent::{Lengths, Nonlinearity, RecurrentOptions, gru, lstm, rnn};
pub use sequential::Sequential;

/// Plumbing for the sibling crates, which pin this one's exact version. Not part of the API.
#[doc(hidden)]
pub mod internal {
    pub use crate::fusion::BoundOp;
    pub use crate::norm::batch::activated_batch_norm;
}
