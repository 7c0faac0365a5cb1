//! Modules, layers, losses and optimizers, through the public API.
//!
//! Constants marked as PyTorch's were computed with PyTorch 2.16.

mod checkpoint;
mod clip;
mod errors;
mod freeze;
mod groups;
mod images;
mod layers;
mod loader;
mod loss;
mod module;
mod norm;
mod optim;
mod plain;
mod program;
mod recurrent;
mod schedule;
mod soft_update;
mod support;
mod training;
mod transformer;
