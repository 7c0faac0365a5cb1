#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod array;
mod batch;
mod classes;
mod collection;
mod dataset;
#[cfg(feature = "download")]
mod download;
mod gzip;
mod images;
mod input;
mod labels;
mod limits;
mod mnist_names;
mod options;
mod picture;
mod pixels;
mod sample;
mod source;
mod table;

pub use dataset::{ImageDataset, Split};
#[cfg(feature = "download")]
pub use download::{Download, DownloadEvent};
pub use images::Images;
pub use options::{LabelColumn, LoadOptions};
pub use picture::{Picture, Preparation};
pub use source::DataSource;
pub use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};
