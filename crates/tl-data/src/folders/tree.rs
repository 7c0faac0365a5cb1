//! Listing the pictures under a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::failure;
use crate::picture::format::Format;
use crate::picture::format_of;
use crate::sort::sort_by;
use crate::{ErrorKind, Result};

/// A wrapper, a split, a class and a few levels of the user's own.
const MAX_DEPTH: usize = 16;
/// ImageNet has 1.3 million files. The limit ends a walk that was started on a whole disk.
const MAX_ENTRIES: usize = 1 << 22;
/// What operating systems and tools leave about, besides names that start with a dot.
const STRAYS: [&str; 10] = [
    "__macosx",
    "__pycache__",
    "$recycle.bin",
    "@eadir",
    "desktop.ini",
    "ehthumbs.db",
    "icon\r",
    "lost+found",
    "system volume information",
    "thumbs.db",
];
/// A file with such a name is meant to be a picture, so it is an error if it turns out not to be.
const EXTENSIONS: [&str; 3] = [".png", ".jpg", ".jpeg"];

/// A folder's content, in order of name and without strays.
#[derive(Default)]
pub(super) struct Tree {
    pub(super) path: PathBuf,
    pub(super) pictures: Vec<PathBuf>,
    /// The files that aren't pictures.
    pub(super) others: Vec<PathBuf>,
    pub(super) folders: Vec<Tree>,
}

impl Tree {
    pub(super) fn name(&self) -> String {
        (self.path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
    }

    pub(super) fn has_pictures(&self) -> bool {
        !self.pictures.is_empty() || self.folders.iter().any(Self::has_pictures)
    }

    /// Moves the files of every folder below into this one's lists.
    pub(super) fn flattened(mut self) -> Self {
        for folder in std::mem::take(&mut self.folders) {
            let folder = folder.flattened();
            self.pictures.extend(folder.pictures);
            self.others.extend(folder.others);
        }
        self
    }
}

pub(super) fn list(root: &Path) -> Result<Tree> {
    Walk::default().list(root, 0)
}

#[derive(Default)]
struct Walk {
    /// The real paths of the folders that lead to the current one.
    ancestors: HashSet<PathBuf>,
    entries: usize,
}

impl Walk {
    fn list(&mut self, path: &Path, depth: usize) -> Result<Tree> {
        let unreadable = |error: io::Error| failure(ErrorKind::Io, path.display(), error);
        let mut tree = Tree {
            path: path.into(),
            ..Tree::default()
        };
        let real_path = fs::canonicalize(path).map_err(unreadable)?;
        // A link back to a folder above adds nothing.
        if !self.ancestors.insert(real_path.clone()) {
            return Ok(tree);
        }
        if depth > MAX_DEPTH {
            let problem = format_args!("it is more than {MAX_DEPTH} folders deep");
            return Err(failure(ErrorKind::Format, path.display(), problem));
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(path).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            entries.push((entry.file_name(), entry.file_type().map_err(unreadable)?));
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                let problem = format_args!("the files are past the limit of {MAX_ENTRIES}");
                return Err(failure(ErrorKind::Format, path.display(), problem));
            }
        }
        sort_by(&mut entries, |a, b| a.0.cmp(&b.0));
        for (name, kind) in entries {
            let (entry, name) = (path.join(&name), name.to_string_lossy().to_lowercase());
            if is_stray(&name) {
                continue;
            }
            if kind.is_dir() || (kind.is_symlink() && entry.is_dir()) {
                tree.folders.push(self.list(&entry, depth + 1)?);
            } else if EXTENSIONS.iter().any(|end| name.ends_with(end)) || holds_picture(&entry) {
                tree.pictures.push(entry);
            } else {
                tree.others.push(entry);
            }
        }
        self.ancestors.remove(&real_path);
        Ok(tree)
    }
}

fn is_stray(lowercase_name: &str) -> bool {
    lowercase_name.starts_with('.')
        || lowercase_name.ends_with("zone.identifier")
        || STRAYS.contains(&lowercase_name)
}

/// Formats that can't be read count too, so that a class isn't quietly left without its HEIC files.
fn holds_picture(path: &Path) -> bool {
    matches!(format_of(path), Ok(Some(format)) if format != Format::Other("PDF"))
}
