//! Reading the splits of one source.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tl_data::{DataSource, ErrorKind, ImageDataset, Picture, Preparation, Split};

use super::fashion;
use super::reading::{Reading, explain, show_notes};
use super::samples::{Inputs, Samples};
use crate::args::KnownSet;
use crate::console::{note, with_hint};
use crate::memory;
use crate::text::spelling;

/// Enough to unpack the bundled sample, which has no way to fail.
const SAMPLE_BYTES: usize = 6 << 20;

/// What stands in for `--data`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DefaultData {
    Fetched,
    Sample,
}

/// The samples of one split.
pub struct Part<Set = Samples> {
    pub set: Set,
    /// Such as "the test images in digits.csv", for messages.
    pub title: String,
}

impl Part<ImageDataset> {
    pub fn into_samples(self) -> Result<Part> {
        let set = Samples::new(Inputs::Images(self.set))?;
        Ok(Part {
            set,
            title: self.title,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Want {
    Train,
    Test,
    /// The training images, and the test images if there are any.
    Both,
}

impl Want {
    fn splits(self) -> &'static [Split] {
        match self {
            Self::Train => &[Split::Train],
            Self::Test => &[Split::Test],
            Self::Both => &[Split::Train, Split::Test],
        }
    }
}

/// A source that has been read.
pub struct Source {
    /// The splits that were wanted, in order.
    pub parts: Vec<Part<ImageDataset>>,
    pub default: Option<DefaultData>,
    /// `None` for the bundled sample.
    opened: Option<DataSource>,
}

impl Source {
    pub fn read(path: &Path, reading: &Reading, mut want: Want) -> Result<Self> {
        let opened = reading.open(path).map_err(explain)?;
        if want == Want::Both && !opened.has_split(Split::Test) {
            want = Want::Train;
        }
        if opened.files().first().is_some_and(Picture::is_picture) {
            reading.announce_resizing();
        }
        Self::load(opened, path, want).map_err(explain)
    }

    /// The fetched set if it is whole, else the sample. `keep_sample` passes over a fetched set.
    pub fn read_default(want: Want, keep_sample: bool) -> Result<Self> {
        let has_files =
            |dir: &PathBuf| dir.read_dir().is_ok_and(|mut files| files.next().is_some());
        if let Some(dir) = default_dir(KnownSet::Mnist).filter(|dir| !keep_sample && has_files(dir))
        {
            match DataSource::open(&dir).and_then(|opened| Self::load(opened, &dir, want)) {
                Ok(mut source) => {
                    note(format_args!("Using the data in {}", dir.display()));
                    source.default = Some(DefaultData::Fetched);
                    return Ok(source);
                }
                // The download is incomplete, or its files can't be read.
                Err(error) if error.kind() == ErrorKind::Io => {
                    note(format_args!("warning: {error:#}"));
                }
                Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error.into()),
                Err(error) => {
                    return Err(with_hint(error, "`tl-mnist fetch` replaces damaged files"));
                }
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
        memory::check_room(SAMPLE_BYTES)?;
        let part = |&split: &Split| Part {
            set: ImageDataset::mnist_sample(split),
            title: title(Some(split), "the bundled sample"),
        };
        Ok(Self {
            parts: want.splits().iter().map(part).collect(),
            default: Some(DefaultData::Sample),
            opened: None,
        })
    }

    fn load(mut opened: DataSource, path: &Path, want: Want) -> tl_data::Result<Self> {
        let load = |&split: &Split| {
            let set = fashion::named(opened.load(split)?)?;
            let title = title(opened.has_split(split).then_some(split), path.display());
            Ok(Part { set, title })
        };
        let parts = want
            .splits()
            .iter()
            .map(load)
            .collect::<tl_data::Result<_>>()?;
        show_notes(opened.notes());
        Ok(Self {
            parts,
            default: None,
            opened: Some(opened),
        })
    }

    /// How the first part, the training images, was read.
    pub fn preparation(&self) -> Preparation {
        let train = &self.parts[0].set;
        match &self.opened {
            Some(opened) => opened.preparation(train),
            None => Preparation::for_dataset(train, false),
        }
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.opened.iter().flat_map(DataSource::files).collect()
    }
}

/// Where `fetch` puts a set unless told otherwise.
pub fn default_dir(set: KnownSet) -> Option<PathBuf> {
    let chosen = std::env::var_os("TL_DATA_DIR")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("torch-lite")))?;
    Some(root.join(spelling(&set)))
}

fn title(split: Option<Split>, place: impl std::fmt::Display) -> String {
    match split {
        Some(Split::Train) => format!("the training images in {place}"),
        Some(_) => format!("the test images in {place}"),
        None => format!("the images in {place}"),
    }
}
