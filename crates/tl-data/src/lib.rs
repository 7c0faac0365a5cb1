#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
mod classes;
mod dataset;
#[cfg(feature = "download")]
mod download;
mod gzip;
mod idx;
mod images;
mod limits;
mod options;
mod picture;
mod sample;
mod source;

pub use dataset::{ImageDataset, Split};
#[cfg(feature = "download")]
pub use download::{Download, DownloadEvent};
pub use images::Images;
pub use options::{LabelColumn, LoadOptions};
pub use picture::{Picture, Preparation};
pub use source::DataSource;
pub use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};
