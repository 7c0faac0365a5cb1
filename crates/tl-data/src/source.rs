//! Whatever is at a path, recognised by its content.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use crate::picture::class_folders;
use crate::{ErrorKind, ImageDataset, Images, LoadOptions, Result, Split, collection};

/// One way of keeping a data set. Transposing is left to [`DataSource`].
pub(crate) trait Form: Send + Sync {
    fn files(&self) -> Vec<PathBuf>;
    fn has_split(&self, split: Split) -> bool;
    fn transposes(&self, options: &LoadOptions) -> bool {
        options.transpose
    }
    fn load(
        &mut self,
        split: Split,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<ImageDataset>;
    fn load_images(&mut self, options: &LoadOptions, notes: &mut Notes) -> Result<Images>;
}

/// What was inferred or skipped, each said once.
#[derive(Default)]
pub(crate) struct Notes(Vec<String>);

impl Notes {
    pub(crate) fn add(&mut self, note: impl fmt::Display) {
        let note = note.to_string();
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }
}

/// Such as `a, b and c`, or the first few of many.
pub(crate) fn listed(items: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 12;
    let mut shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    if items.len() > SHOWN {
        shown.push(format!("{} more", items.len() - SHOWN));
    }
    match shown.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// A data set on disk: IDX files, NumPy arrays, CSV or TSV tables, or folders of pictures.
///
/// The path may be a file, a folder or a zip archive, and any file may be gzipped.
///
/// ```no_run
/// use tl_data::{DataSource, Rng, Split};
///
/// let mut source = DataSource::open("digits.csv")?;
/// let all = source.load(Split::Train)?;
/// let (train, test) = if source.has_split(Split::Test) {
///     (all, source.load(Split::Test)?)
/// } else {
///     all.hold_out(0.1, &mut Rng::new(0))?
/// };
/// source.notes().iter().for_each(|note| eprintln!("{note}"));
/// # Ok::<(), tl_data::Error>(())
/// ```
pub struct DataSource {
    path: PathBuf,
    options: LoadOptions,
    form: Box<dyn Form>,
    notes: Notes,
}

impl DataSource {
    /// Finds out what is at `path`. The images are read later.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &LoadOptions::new())
    }

    /// Like [`open`](Self::open), with answers to what the files leave unsaid.
    pub fn open_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        options.check()?;
        let path = path.as_ref();
        let mut notes = Notes::default();
        Ok(Self {
            form: recognise(path, options, &mut notes)?,
            path: path.into(),
            options: options.clone(),
            notes,
        })
    }

    /// The files that loading reads, so that a program can avoid writing over them.
    pub fn files(&self) -> Vec<PathBuf> {
        self.form.files()
    }

    /// Whether some images are set apart as `split`. A single table has neither split, and a test
    /// table without labels doesn't count.
    pub fn has_split(&self, split: Split) -> bool {
        self.form.has_split(split)
    }

    /// Reads the images and labels of `split`. A source with neither split gives all that it has.
    ///
    /// Labels that are whole numbers stay those numbers. Others are numbered in the sorted order of
    /// their names, alike in both splits.
    pub fn load(&mut self, split: Split) -> Result<ImageDataset> {
        let mut set = self.form.load(split, &self.options, &mut self.notes)?;
        if self.form.transposes(&self.options) {
            set.transpose()?;
        }
        Ok(set)
    }

    /// Reads images to predict from, which need no labels: the test images if there are any, and
    /// otherwise all.
    pub fn load_images(&mut self) -> Result<Images> {
        let mut images = self.form.load_images(&self.options, &mut self.notes)?;
        if self.form.transposes(&self.options) {
            images.transpose()?;
        }
        Ok(images)
    }

    /// What has been inferred or skipped so far, a sentence each, for showing to the user. Loading
    /// adds to the end.
    pub fn notes(&self) -> &[String] {
        &self.notes.0
    }
}

impl fmt::Debug for DataSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataSource")
            .field("path", &self.path)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

fn recognise(path: &Path, options: &LoadOptions, notes: &mut Notes) -> Result<Box<dyn Form>> {
    let unreadable = |error: io::Error| {
        collection::failure(
            ErrorKind::Io,
            &path.display().to_string(),
            &error.to_string(),
        )
    };
    if !fs::metadata(path).map_err(unreadable)?.is_dir() {
        return Ok(Box::new(collection::open_file(path, options, notes)?));
    }
    fs::read_dir(path).map_err(unreadable)?;
    let contents = collection::Contents::of_folder(path, options);
    if !contents.has_data_set(options)
        && let Some(pictures) = class_folders(path, notes)?
    {
        return Ok(pictures);
    }
    Ok(Box::new(contents.into_collection(options, notes)?))
}
