#![doc = include_str!("../README.md")]

mod loops;
mod pace;
mod share;
mod system;
mod team;
mod threads;
mod worker;

pub use loops::{for_each, for_each_with};
pub use threads::{num_threads, set_num_threads};

/// Plumbing for the other torch-lite crates. Not part of the API: it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::team::borrow_threads;
    pub use crate::threads::{assume_cores, parallelism, serially};
}
