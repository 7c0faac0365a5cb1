#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod check;
mod fusion;
mod layer;
mod layers;
mod loss;
mod module;
mod optim;
pub mod prelude;
mod sequential;

pub use tl_tensor::{
    BackwardContext, CustomOp, DType, Dim, Dims, Element, Error, ErrorKind, ForwardContext,
    Gradients, Operand, Pool, Result, Rng, StateDict, Stats, Tensor, bf16, f16, isa, no_grad,
    num_threads, set_num_threads,
};

pub use layer::{Layer, Mode};
pub use layers::*;
pub use loss::*;
pub use module::{Buffer, Module, Name, Param, Visitor, VisitorMut};
pub use optim::*;
pub use sequential::Sequential;
