//! The methods of `Tensor`. Each checks its arguments, builds an `Op` and applies it. `forward` says
//! how every op is computed, and `derivatives` how it is differentiated.

pub(crate) mod activation;
mod arithmetic;
pub(crate) mod cast;
mod compare;
pub(crate) mod derivatives;
mod element;
mod extremes;
mod forward;
mod in_place;
mod index;
mod join;
mod matmul;
mod norm;
pub(crate) mod operand;
pub(crate) mod operators;
mod pad;
mod power;
mod rearrange;
pub(crate) mod reduce;
mod second_derivative;
mod slice;
pub(crate) mod split;
mod unary;
mod view;

use tl_kernels::internal::Op;

use crate::autograd::OpTable;
use crate::error::Result;
use crate::tensor::Tensor;

/// This crate's ops. `tl-nn` has the table of the layers and losses.
pub const TENSOR_OPS: OpTable = OpTable {
    forward: forward::forward,
    backward: derivatives::backward,
    recorded_backward: derivatives::backward,
};

#[inline]
fn apply<const N: usize>(op: Op, inputs: [&Tensor; N]) -> Result<Tensor> {
    TENSOR_OPS.apply(op, inputs.map(Some))
}
