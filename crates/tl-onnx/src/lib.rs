#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod export;
mod file;
mod graph;
mod model;
mod ops;
mod programs;
mod proto;
mod value_info;

pub use export::Exporter;
pub use model::Model;
pub use value_info::{DimSize, ValueInfo};

/// Plumbing for this crate's tests. Not part of the API.
#[doc(hidden)]
pub mod internal {
    pub use crate::file::{decode_tensor, encode_tensor};
    pub use crate::model::{node_names, program_count};
    pub use crate::ops::operator_names;
    pub use crate::proto::*;
}
