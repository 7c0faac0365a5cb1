#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod autograd;
mod axes;
mod create;
mod display;
mod dtype;
mod error;
mod files;
#[doc(hidden)]
pub mod internal;
mod kernels;
mod ops;
mod patterns;
mod random;
mod selector;
mod shape;
mod storage;
mod tensor;
mod trace;

pub use half::{bf16, f16};
pub use tl_kernels::{DType, PadMode, set_strict_numerics, strict_numerics};
pub use tl_mem::{Pool, PoolStats};
pub use tl_par::{num_threads, set_num_threads};
pub use tl_simd::{Isa, isa};

pub use autograd::{
    BackwardContext, CustomOp, ForwardContext, Gradients, grad, grad_with, no_grad,
};
pub use axes::{Axes, KeepDim};
pub use dtype::Element;
pub use error::{Error, ErrorKind, Result};
pub use files::StateDict;
pub use ops::operand::Operand;
pub use ops::split::{TensorList, TensorListIter};
pub use random::Rng;
pub use selector::{Selector, Selectors, Step};
pub use shape::{Dim, Dims};
pub use tensor::Tensor;
