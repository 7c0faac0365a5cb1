//! Tests of the public API, and of what `internal` promises the sibling crates.

mod allocation;
mod autograd;
mod files;
mod gradcheck;
mod messages;
mod ops;
mod random;
mod storage;
mod support;
mod views;
