//! Norms of channels and of rows, and their gradients.

mod channels;
mod layer;
mod small_planes;
mod tiling;

pub use channels::ChannelNorm;
pub use layer::LayerNorm;
