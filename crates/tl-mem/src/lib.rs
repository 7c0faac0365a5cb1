#![doc = include_str!("../README.md")]

mod allocation;
mod allocator;
mod arc;
mod arena;
mod block;
mod buddy;
mod chunk;
mod error;
mod fork;
mod free_lists;
mod large;
mod lock;
mod memory;
mod poison;
mod pool;
mod scratch;
mod shard;
mod shared;
mod small;
mod stats;
mod vec;

pub use block::Block;
pub use error::AllocError;
pub use pool::Pool;
pub use scratch::Scratch;
pub use stats::PoolStats;

/// The alignment of every block, and the size of the smallest: a cache line, and the widest vector.
const ALIGN: usize = 64;

/// Plumbing for the other torch-lite crates. Not part of the API: it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::allocator::InPool;
    pub use crate::arc::PoolArc;
    pub use crate::arena::Arena;
    pub use crate::fork::without_fork;
    pub use crate::vec::PoolVec;
}
