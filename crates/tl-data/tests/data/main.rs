//! Reading and batching, through the public API.

mod batch;
mod idx;
