//! MNIST's own file names, in the spellings and folders that other tools leave.

use std::path::{Path, PathBuf};

use crate::Split;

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
pub(crate) fn find_pair(root: &Path, split: Split) -> Option<[PathBuf; 2]> {
    let [images, labels] = names(split);
    let subfolders = SUBFOLDERS.map(|subfolder| root.join(subfolder));
    let mut folders = [root.to_owned()].into_iter().chain(subfolders);
    folders.find_map(|folder| Some([find_file(&folder, images)?, find_file(&folder, labels)?]))
}

/// What a search that found nothing has tried.
pub(crate) fn looked_for() -> String {
    let [images, labels] = names(Split::Train);
    format!(
        "found neither {images} nor {labels} (also tried with .idx for -idx, with .gz added, and under {})",
        SUBFOLDERS.join(" and ")
    )
}
