//! Looking through a folder or an archive for arrays and tables.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use super::name::{Name, Role};
use crate::array::Array;
use crate::error::invalid;
use crate::input::{Input, Kind};
use crate::limits::MAX_NESTED_BYTES;
use crate::sort::sort_by;
use crate::{Error, table};

/// Enough for `EMNIST/raw/gzip` below torchvision's root, and one more.
pub(super) const MAX_DEPTH: usize = 4;
/// These keep the search short in a folder that is no data set, such as someone's home.
const MAX_ENTRIES: usize = 50_000;
const MAX_OPENED: usize = 500;
/// An archive in an archive is common on Kaggle, and one can be made to hold itself.
const MAX_NESTING: usize = 2;
const PICTURE_ENDINGS: [&str; 8] = ["png", "jpg", "jpeg", "bmp", "gif", "webp", "tif", "tiff"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    Idx,
    Npy,
    Table,
    Cifar,
}

/// An array or a table.
#[derive(Clone)]
pub(super) struct Piece {
    pub input: Input,
    pub name: Name,
    pub format: Format,
    pub role: Role,
    /// The length of the rows, if it is a two-dimensional array.
    pub row_len: Option<usize>,
    /// Whether its content, and not only its name, makes it part of a data set.
    pub is_sure: bool,
}

pub(super) struct Survey {
    pub pieces: Vec<Piece>,
    pub mappings: Vec<(Name, Input)>,
    /// Archives that couldn't be looked into.
    pub failures: Vec<Error>,
    pub saw_packed_pictures: bool,
    pub saw_picture_folder: bool,
    pub is_cut_short: bool,
    opened: usize,
    nested_allowance: usize,
}

impl Survey {
    pub(super) fn new() -> Self {
        Self {
            pieces: Vec::new(),
            mappings: Vec::new(),
            failures: Vec::new(),
            saw_packed_pictures: false,
            saw_picture_folder: false,
            is_cut_short: false,
            opened: 0,
            nested_allowance: MAX_NESTED_BYTES,
        }
    }

    /// Adds the files up to `depth` folders below `root` whose names are `wanted`, nearest first.
    pub(super) fn add_folder(&mut self, root: &Path, depth: usize, wanted: &dyn Fn(&Name) -> bool) {
        let mut folders = VecDeque::from([(PathBuf::new(), 0)]);
        let (mut visited, mut allowance) = (HashSet::new(), MAX_ENTRIES);
        while let Some((folder, level)) = folders.pop_front() {
            // With a dot, so that the empty parent of a bare file name can be listed.
            let listed = root.join(&folder).join(".");
            if !fs::canonicalize(&listed).is_ok_and(|real| visited.insert(real)) {
                continue;
            }
            let mut entries = Vec::new();
            for entry in fs::read_dir(listed)
                .into_iter()
                .flatten()
                .flatten()
                .take(allowance)
            {
                allowance -= 1;
                let name = entry.file_name();
                if level > 0 && is_picture(&name.to_string_lossy()) {
                    // It is one class of pictures, and whatever else it holds is stray.
                    self.saw_picture_folder = true;
                    entries.clear();
                    break;
                }
                entries.push(folder.join(name));
            }
            self.is_cut_short |= allowance == 0;
            sort_by(&mut entries, Ord::cmp);
            for entry in entries {
                let (path, text) = (root.join(&entry), entry.to_string_lossy());
                if is_stray(&text) || is_picture(&text) {
                    continue;
                }
                if path.is_dir() {
                    folders.extend((level < depth).then(|| (entry.clone(), level + 1)));
                } else if path.is_file() && wanted(&Name::of(&text)) {
                    self.add_file(&text, Input::file(&path), 0);
                }
            }
        }
    }

    /// Adds the members of `archive`, which are named as if it were the folder `path`.
    pub(super) fn add_archive(&mut self, path: &str, archive: &Input, nesting: usize) {
        let members = match nesting {
            MAX_NESTING => Err(invalid(
                "it is packed in too many archives; unpack it first",
            )),
            _ => archive.members(&mut self.nested_allowance),
        };
        match members {
            Ok(members) => {
                for (inner, member) in members.into_iter().filter(|(inner, _)| !is_stray(inner)) {
                    match is_picture(&inner) {
                        true => self.saw_packed_pictures = true,
                        false => self.add_file(&format!("{path}/{inner}"), member, nesting + 1),
                    }
                }
            }
            Err(error) => self.failures.push(archive.error(error)),
        }
    }

    pub(super) fn add_file(&mut self, path: &str, input: Input, nesting: usize) {
        self.opened += 1;
        if self.opened > MAX_OPENED {
            self.is_cut_short = true;
            return;
        }
        let name = Name::of(path);
        let kind = input.open().and_then(|mut stream| stream.kind());
        let (format, is_sure) = match (kind.as_ref().ok(), &*ending(path)) {
            // Batches have no header, and may begin like anything.
            _ if name.batch.is_some() => (Format::Cifar, true),
            (Some(Kind::Idx), _) => (Format::Idx, true),
            (Some(Kind::Npy), _) => (Format::Npy, true),
            (Some(Kind::Zip), _) | (_, "npz" | "zip") => {
                return self.add_archive(path, &input, nesting);
            }
            (Some(Kind::Text), _) if name.role == Some(Role::Mapping) => {
                return self.mappings.push((name, input));
            }
            (Some(Kind::Text), _) if table::looks_like_images(&input) => (Format::Table, true),
            (_, "csv" | "tsv") => (Format::Table, false),
            (Some(Kind::Text), "txt") if name.role == Some(Role::Labels) => (Format::Table, false),
            (_, "npy") => (Format::Npy, false),
            _ if name.mentions_idx() => (Format::Idx, false),
            _ => return,
        };
        let array = matches!(format, Format::Idx | Format::Npy)
            .then(|| Array::open(&input).ok())
            .flatten();
        // The shape decides, unless it is flat rows, which may be images or one-hot labels.
        let (role, row_len) = match (format, array.as_ref().map(Array::dims)) {
            (Format::Table, _) if !is_sure && name.role == Some(Role::Labels) => {
                (Role::Labels, None)
            }
            (_, Some([])) => return,
            (Format::Table | Format::Cifar, _) | (_, Some([_, _, _, ..])) => (Role::Images, None),
            (_, Some([_] | [_, 1])) => (Role::Labels, None),
            (_, dims) => (name.role.unwrap_or(Role::Images), dims.map(|dims| dims[1])),
        };
        self.pieces.push(Piece {
            input,
            name,
            format,
            role,
            row_len,
            is_sure,
        });
    }
}

/// In lower case, and not counting `.gz`.
fn ending(path: &str) -> String {
    let path = path.to_lowercase();
    path.trim_end_matches(".gz")
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .into()
}

fn is_picture(path: &str) -> bool {
    PICTURE_ENDINGS.contains(&&*ending(path))
}

/// Hidden files, and those that macOS and office programs leave beside the real ones.
fn is_stray(path: &str) -> bool {
    let is_hidden = |name: &str| name.starts_with('.') && name != ".";
    (path.split(['/', '\\']))
        .any(|name| is_hidden(name) || name.starts_with("~$") || name == "__MACOSX")
}
