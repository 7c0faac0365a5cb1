//! Softmax, its logarithm, and their gradients.

mod columns;
mod rows;

pub use columns::{softmax_columns, softmax_columns_backward};
pub use rows::{softmax, softmax_backward};
