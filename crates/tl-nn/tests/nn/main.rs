//! Modules, layers, losses and optimizers, through the public API.
//!
//! Constants marked as PyTorch's were computed with PyTorch 2.16.

mod errors;
mod layers;
mod loss;
mod module;
mod optim;
mod schedule;
mod support;
mod training;
