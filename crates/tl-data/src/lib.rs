#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
mod dataset;
#[cfg(feature = "download")]
mod download;
mod gzip;
mod idx;
mod sample;

pub use dataset::{ImageDataset, Split};
#[cfg(feature = "download")]
pub use download::{Download, DownloadEvent};
pub use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};
