//! The differentiable methods of `Tensor`, each beside its derivative.

pub(crate) mod arithmetic;
mod cast;
mod operators;
mod reduce;
pub(crate) mod unary;
mod view;
