#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod array;
mod augmentation;
mod batch;
mod cell;
mod cifar;
mod classes;
mod collection;
mod conventions;
mod dataset;
#[cfg(feature = "download")]
mod download;
mod error;
mod features;
mod folders;
mod form;
mod gzip;
mod ids;
mod images;
mod input;
mod labels;
mod limits;
mod memory;
mod mnist_names;
mod notes;
mod options;
mod picture;
mod pixels;
mod preparation;
mod sample;
mod shape;
mod sort;
mod source;
mod table;
mod texts;

pub use augmentation::Augmentation;
pub use dataset::{ImageDataset, Split};
#[cfg(feature = "download")]
pub use download::{Download, DownloadEvent};
pub use features::{FeatureEncoder, FeatureTable};
pub use images::Images;
pub use options::{LabelColumn, LoadOptions};
pub use picture::Picture;
pub use preparation::Preparation;
pub use source::DataSource;
pub use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};
