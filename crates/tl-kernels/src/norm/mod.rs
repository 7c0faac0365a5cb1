//! Batch norm and layer norm, and their gradients.

mod batch;
mod layer;

pub use batch::BatchNorm;
pub use layer::LayerNorm;
