//! IDX, the format of MNIST: one file of images and one of labels for each split.

mod file;
pub(crate) mod folder;

use std::path::Path;

pub(crate) use file::IdxFile;

use crate::{ImageDataset, Result, Split};

pub(crate) fn load(path: &Path, split: Split) -> Result<ImageDataset> {
    let [images, labels] = folder::find_pair(path, split)?;
    read_pair(IdxFile::open(&images)?, IdxFile::open(&labels)?)
}

/// Checks the two headers against each other before reading either body.
pub(crate) fn read_pair(images: IdxFile, labels: IdxFile) -> Result<ImageDataset> {
    let [count, height, width] = images.expect_dims("images (count, height, width)")?;
    let [label_count] = labels.expect_dims("labels (count)")?;
    if count == 0 || height == 0 || width == 0 {
        let problem = format!("it is empty: {count} images of {height}×{width} pixels");
        return Err(images.invalid(&problem));
    }
    if count != label_count {
        let problem = format!(
            "it has {count} images, but {} has {label_count} labels",
            labels.name()
        );
        return Err(images.invalid(&problem));
    }
    let labels = labels.read_body()?.into_iter().map(u32::from).collect();
    ImageDataset::new(images.read_body()?, [1, height, width], labels)
}
