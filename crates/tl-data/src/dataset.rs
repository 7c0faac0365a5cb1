//! A labelled set of images in memory.

use std::fmt;
use std::path::Path;

use crate::{Error, ErrorKind, Result, idx};

/// Which part of a data set to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Split {
    /// The images to learn from.
    Train,
    /// The images held out for scoring.
    Test,
}

/// Images of one size, held as bytes, each with a class label.
#[derive(Clone, PartialEq)]
pub struct ImageDataset {
    pixels: Vec<u8>,
    image_shape: [usize; 3],
    labels: Vec<u32>,
}

impl ImageDataset {
    /// Wraps pixels laid out as `[labels.len(), channels, height, width]`, without copying them.
    /// `image_shape` is the last three of those.
    pub fn new(pixels: Vec<u8>, image_shape: [usize; 3], labels: Vec<u32>) -> Result<Self> {
        let image_len = image_shape.into_iter().try_fold(1, usize::checked_mul);
        let problem = if image_shape.contains(&0) {
            format!("images of shape {image_shape:?} have no pixels")
        } else if image_len.and_then(|len| len.checked_mul(labels.len())) != Some(pixels.len()) {
            format!(
                "{} bytes are not one image of shape {image_shape:?} for each of {} labels",
                pixels.len(),
                labels.len()
            )
        } else {
            return Ok(Self {
                pixels,
                image_shape,
                labels,
            });
        };
        Err(Error::new(
            ErrorKind::Shape,
            format_args!("ImageDataset::new: {problem}"),
        ))
    }

    /// Reads one split from a folder of IDX files, the format of MNIST.
    ///
    /// The files are `train-images-idx3-ubyte` and `train-labels-idx1-ubyte`, with `t10k` in place
    /// of `train` for the test split. The names may have a dot before `idx` and may end in `.gz`;
    /// whether a file is compressed is decided by its bytes. They may also lie in the subfolder
    /// `raw` or `MNIST/raw`, where torchvision puts them.
    ///
    /// A file that is damaged, holds no images or unpacks to more than 1 GiB is an error.
    pub fn load(path: impl AsRef<Path>, split: Split) -> Result<Self> {
        idx::load(path.as_ref(), split)
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// The channels, height and width of every image.
    pub fn image_shape(&self) -> [usize; 3] {
        self.image_shape
    }

    /// The pixels of one image, channel by channel and row by row; `None` past the end.
    pub fn image(&self, row: usize) -> Option<&[u8]> {
        self.pixels.chunks_exact(self.image_len()).nth(row)
    }

    /// The class of each image.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// Copies the given rows, in that order, into a set of their own, such as a validation split.
    pub fn subset(&self, rows: &[usize]) -> Result<Self> {
        self.check_rows("subset", rows)?;
        let mut pixels = Vec::new();
        let len = rows.len().saturating_mul(self.image_len());
        if pixels.try_reserve_exact(len).is_err() {
            let message = format_args!("subset: no memory for {} images", rows.len());
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        let images = rows.iter().filter_map(|&row| self.image(row));
        images.for_each(|image| pixels.extend_from_slice(image));
        Ok(Self {
            pixels,
            image_shape: self.image_shape,
            labels: rows.iter().map(|&row| self.labels[row]).collect(),
        })
    }

    pub(crate) fn image_len(&self) -> usize {
        self.image_shape.iter().product()
    }

    pub(crate) fn check_rows(&self, op: &str, rows: &[usize]) -> Result<()> {
        match rows.iter().find(|&&row| row >= self.len()) {
            None => Ok(()),
            Some(row) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format_args!(
                    "{op}: row {row} is out of range for a set of {} images",
                    self.len()
                ),
            )),
        }
    }
}

impl fmt::Debug for ImageDataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageDataset")
            .field("len", &self.len())
            .field("image_shape", &self.image_shape)
            .finish_non_exhaustive()
    }
}
