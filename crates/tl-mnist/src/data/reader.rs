//! Reading one source, and telling the user what was inferred.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use tl_data::{DataSource, ErrorKind, ImageDataset, LoadOptions, Preparation, Split};

use super::{DefaultData, Part, default_dir};
use crate::args::{DataArgs, KnownSet};
use crate::console::{note, with_hint};
use crate::memory;
use crate::weights::Weights;

/// Enough to unpack the bundled sample, which has no way to fail.
const SAMPLE_BYTES: usize = 6 << 20;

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

/// Spells the options that an error names as flags.
pub fn explain(error: tl_data::Error) -> Error {
    tl_data::Error::new(error.kind(), with_flags(&error.to_string())).into()
}

pub fn with_flags(text: &str) -> String {
    let names = DataArgs::default().settings().map(|setting| setting.name);
    names.iter().fold(text.to_owned(), |text, name| {
        let setter = format!("`LoadOptions::{}`", name.replace('-', "_"));
        text.replace(&setter, &format!("--{name}"))
    })
}

pub struct Reader {
    reading: DataArgs,
    /// The shape that the images should have in the files, if that is known.
    expected: Option<[usize; 3]>,
    preparation: Option<Preparation>,
    files: Vec<PathBuf>,
}

impl Reader {
    pub fn new(reading: &DataArgs, weights: Option<&Weights>) -> Self {
        let transpose = Some(reading.transposes(weights.map(Weights::preparation)));
        let reading = DataArgs {
            transpose,
            ..reading.clone()
        };
        let mut reader = Self {
            reading,
            expected: None,
            preparation: None,
            files: Vec::new(),
        };
        if let Some(weights) = weights.filter(|weights| weights.is_described()) {
            reader.expect(weights.preparation().image_shape());
        }
        reader
    }

    /// Has pictures resized to this shape, and flat rows folded into it.
    pub fn expect(&mut self, [channels, height, width]: [usize; 3]) {
        self.expected = Some(match self.reading.transpose {
            Some(true) => [channels, width, height],
            _ => [channels, height, width],
        });
    }

    /// Has pictures made ready for trained weights, as `predict` does.
    pub fn prepare(&mut self, preparation: &Preparation) {
        self.preparation = Some(preparation.clone());
    }

    pub fn into_files(self) -> Vec<PathBuf> {
        self.files
    }

    pub fn read(&mut self, path: &Path, want: Want) -> Result<Vec<Part>> {
        let options = self
            .preparation
            .iter()
            .cloned()
            .fold(self.reading.options(None), LoadOptions::preparation);
        if let (None, Some(shape)) = (self.reading.image_shape, self.expected) {
            match self.read_with(path, &options.clone().image_shape(shape), want, true) {
                // Data that can't take the shape is read as it is, which gives the clearer error.
                Err(error) if error.kind() == ErrorKind::Shape => {}
                result => return result.map_err(explain),
            }
        }
        self.read_with(path, &options, want, true).map_err(explain)
    }

    /// Unless `lenient`, [`Want::Both`] fails without a test split.
    fn read_with(
        &mut self,
        path: &Path,
        options: &LoadOptions,
        want: Want,
        lenient: bool,
    ) -> tl_data::Result<Vec<Part>> {
        let mut source = DataSource::open_with(path, options)?;
        let untested = lenient && want == Want::Both && !source.has_split(Split::Test);
        let load = |&split: &Split| {
            let set = source.load(split)?;
            let title = title(source.has_split(split).then_some(split), path.display());
            Ok(Part { set, title })
        };
        let splits = if untested { Want::Train } else { want }.splits();
        let parts = splits.iter().map(load).collect::<tl_data::Result<_>>()?;
        source
            .notes()
            .iter()
            .for_each(|line| note(with_flags(line)));
        self.files.extend(source.files());
        Ok(parts)
    }

    /// The fetched set if it is whole, else the sample.
    pub fn read_default(
        &mut self,
        want: Want,
        keep_sample: bool,
    ) -> Result<(Vec<Part>, DefaultData)> {
        let has_files =
            |dir: &PathBuf| dir.read_dir().is_ok_and(|mut files| files.next().is_some());
        if let Some(dir) = default_dir(KnownSet::Mnist).filter(|dir| !keep_sample && has_files(dir))
        {
            match self.read_with(&dir, &LoadOptions::new(), want, false) {
                Ok(parts) => {
                    note(format_args!("Using the data in {}", dir.display()));
                    return Ok((parts, DefaultData::Fetched));
                }
                // Not fetched to the end, or out of reach.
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
        Ok((
            want.splits().iter().map(part).collect(),
            DefaultData::Sample,
        ))
    }
}

fn title(split: Option<Split>, place: impl std::fmt::Display) -> String {
    match split {
        Some(Split::Train) => format!("the training images in {place}"),
        Some(_) => format!("the test images in {place}"),
        None => format!("the images in {place}"),
    }
}
