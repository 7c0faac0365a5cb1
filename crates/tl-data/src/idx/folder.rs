//! Finding a split's files under the names and folders that other tools leave.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result, Split};

/// Where torchvision puts the files, seen from its root and from its `MNIST` folder.
const SUBFOLDERS: [&str; 2] = ["MNIST/raw", "raw"];

/// The usual names of a split's images and labels.
pub(crate) fn names(split: Split) -> [&'static str; 2] {
    match split {
        Split::Train => ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"],
        Split::Test => ["t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"],
    }
}

/// The file in `folder` that stands for `name`. Plain files come first, as they are quicker to read.
pub(crate) fn find_file(folder: &Path, name: &str) -> Option<PathBuf> {
    let spellings = [name.to_owned(), name.replace("-idx", ".idx")];
    // Kaggle's archive, and "extract to folder", put a file inside a folder of its own name.
    let homes = [folder.to_owned(), folder.join(name)];
    homes.iter().find_map(|home| {
        let in_home = |suffix| {
            spellings
                .iter()
                .map(move |name| home.join(format!("{name}{suffix}")))
        };
        ["", ".gz"]
            .into_iter()
            .flat_map(in_home)
            .find(|path| path.is_file())
    })
}

/// The images and labels of a split. Both come from one folder, so that two sets are never mixed.
pub(crate) fn find_pair(root: &Path, split: Split) -> Result<[PathBuf; 2]> {
    let fail = |problem: String| {
        let message = format_args!("cannot read a data set from {}: {problem}", root.display());
        Error::new(ErrorKind::Io, message)
    };
    if root.is_file() {
        return Err(fail(
            "it is a file; give the folder that holds the IDX files".into(),
        ));
    }
    fs::read_dir(root).map_err(|error| fail(error.to_string()))?;

    let [images, labels] = names(split);
    let mut missing = format!("found neither {images} nor {labels}");
    let subfolders = SUBFOLDERS.map(|subfolder| root.join(subfolder));
    for folder in [root.to_owned()].into_iter().chain(subfolders) {
        let (found, wanted) = match (find_file(&folder, images), find_file(&folder, labels)) {
            (Some(images), Some(labels)) => return Ok([images, labels]),
            (Some(found), None) => (found, labels),
            (None, Some(found)) => (found, images),
            (None, None) => continue,
        };
        missing = format!("found {}, but not {wanted}", found.display());
    }
    Err(fail(format!(
        "{missing} (also tried with .idx for -idx, with .gz added, and under {})",
        SUBFOLDERS.join(" and ")
    )))
}
