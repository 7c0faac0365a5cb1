//! Choosing the images, and checking that the models can take them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use tl_data::{ErrorKind, ImageDataset, Split};

use crate::args::{KnownSet, spelling};
use crate::console::{note, with_hint};
use crate::models::{CLASSES, IMAGE_SHAPE};

/// Where `fetch` puts a set unless told otherwise.
pub fn default_dir(set: KnownSet) -> Option<PathBuf> {
    let chosen = std::env::var_os("TL_DATA_DIR")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("torch-lite")))?;
    Some(root.join(spelling(&set)))
}

/// The training and the test images.
pub fn load_splits(
    data: Option<&Path>,
    test_data: Option<&Path>,
) -> Result<(ImageDataset, ImageDataset)> {
    if let Some(path) = test_data {
        let test = load_folder(path, Split::Test)?;
        let [train] = load(data, [Split::Train])?;
        return Ok((train, test));
    }
    Ok(load(data, [Split::Train, Split::Test])?.into())
}

pub fn load_test(data: Option<&Path>) -> Result<ImageDataset> {
    let [test] = load(data, [Split::Test])?;
    Ok(test)
}

/// All of `splits` from one source: `data`, else the fetched set, else the sample.
fn load<const N: usize>(data: Option<&Path>, splits: [Split; N]) -> Result<[ImageDataset; N]> {
    let load_from = |path: &Path| -> Result<[ImageDataset; N]> {
        let sets: Result<Vec<_>> = splits
            .iter()
            .map(|&split| load_folder(path, split))
            .collect();
        Ok(sets?.try_into().expect("there is one set per split"))
    };
    if let Some(path) = data {
        return load_from(path);
    }
    let has_files = |dir: &PathBuf| dir.read_dir().is_ok_and(|mut files| files.next().is_some());
    if let Some(dir) = default_dir(KnownSet::Mnist).filter(has_files) {
        match load_from(&dir) {
            Ok(sets) => {
                note(format_args!("Using the data in {}", dir.display()));
                return Ok(sets);
            }
            // Not fetched to the end, or out of reach.
            Err(error) if error.downcast_ref().map(tl_data::Error::kind) == Some(ErrorKind::Io) => {
                note(format_args!("warning: {error:#}"));
            }
            Err(error) => return Err(with_hint(error, "`tl-mnist fetch` replaces damaged files")),
        }
    }
    // Cargo sets this variable for the programs that it runs.
    let from_checkout = std::env::var_os("CARGO_MANIFEST_DIR").is_some();
    let fetch = if from_checkout {
        "cargo xtask fetch-mnist"
    } else {
        "tl-mnist fetch"
    };
    note(format_args!(
        "Using the bundled MNIST sample; `{fetch}` gets the full set"
    ));
    Ok(splits.map(ImageDataset::mnist_sample))
}

fn load_folder(path: &Path, split: Split) -> Result<ImageDataset> {
    let set = ImageDataset::load(path, split)?;
    let part = if split == Split::Train {
        "training"
    } else {
        "test"
    };
    let path = path.display();
    let ([_, height, width], [_, rows, columns]) = (set.image_shape(), IMAGE_SHAPE);
    ensure!(
        set.image_shape() == IMAGE_SHAPE,
        "the {part} images in {path} are {height}×{width} pixels, but the models take {rows}×{columns}"
    );
    if let Some(row) = set
        .labels()
        .iter()
        .position(|&label| label as usize >= CLASSES)
    {
        bail!(
            "{part} image {row} (counting from 0) in {path} has label {}, but the models take labels 0 to {}",
            set.labels()[row],
            CLASSES - 1
        );
    }
    Ok(set)
}
