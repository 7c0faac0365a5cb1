//! The differentiable methods of `Tensor`, each beside its derivative.

pub(crate) mod activation;
mod arithmetic;
pub(crate) mod cast;
mod compare;
mod element;
mod extremes;
mod in_place;
pub(crate) mod index;
mod join;
pub(crate) mod operand;
mod operators;
pub(crate) mod pad;
mod power;
mod reduce;
mod slice;
pub(crate) mod split;
pub(crate) mod unary;
mod view;
