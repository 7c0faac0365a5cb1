//! Tests of the public API, and of what `internal` promises the sibling crates.

mod allocation;
mod autograd;
mod distributions;
mod files;
mod gradcheck;
mod indexing;
mod limits;
mod messages;
mod npy;
mod odd_shapes;
mod ops;
mod random;
mod shards;
mod storage;
mod support;
#[cfg(feature = "torch-save")]
mod torch_save;
mod views;
mod writes;
