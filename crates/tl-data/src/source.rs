//! Whatever is at a path, recognised by its content.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use crate::error::failure;
use crate::folders::class_folders;
use crate::form::Form;
use crate::notes::Notes;
use crate::{ErrorKind, ImageDataset, Images, LoadOptions, Preparation, Result, Split, collection};

/// A data set on disk: IDX files, NumPy arrays, CSV or TSV tables, CIFAR-10's batches, or folders
/// of pictures.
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
        options.note_overruled(&mut notes);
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
    /// their names, alike in both splits. Whatever is loaded after the training split is read as
    /// that was.
    pub fn load(&mut self, split: Split) -> Result<ImageDataset> {
        let (mut set, conventions) = self.form.load(split, &self.options, &mut self.notes)?;
        if self.form.transposes(&self.options) {
            set.transpose()?;
        }
        if split == Split::Train {
            self.options.trained_shape = Some(set.image_shape());
            if !self.options.legacy_splits {
                self.options.conventions = conventions;
            }
        }
        Ok(set)
    }

    /// Everything that decided how `train` was read, to be saved with a model. `train` is the
    /// training split that this source has loaded, or a part of it.
    ///
    /// [`Preparation::load_options`] repeats it on other data, and [`Preparation::apply`] on a
    /// picture.
    pub fn preparation(&self, train: &ImageDataset) -> Preparation {
        let options = &self.options;
        let mut preparation = match self.form.preparation(options) {
            Some(applied) => applied.clone(),
            None => Preparation::for_dataset(train, false),
        };
        preparation.transposed = options.transpose;
        preparation.conventions = options.conventions.clone();
        preparation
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
        self.notes.as_slice()
    }
}

impl ImageDataset {
    /// Reads one split of whatever is at `path`: IDX files, NumPy arrays, tables or folders of
    /// pictures. A source without splits, such as a single table, gives all its rows for either.
    ///
    /// This is short for [`DataSource::open`] and [`DataSource::load`]. Use those to set options,
    /// or to learn what was inferred.
    ///
    /// A file that is damaged or ambiguous, or holds no images or over 2³⁰ pixels, is an error.
    pub fn load(path: impl AsRef<Path>, split: Split) -> Result<Self> {
        DataSource::open(path)?.load(split)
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
    let unreadable = |error: io::Error| failure(ErrorKind::Io, path.display(), error);
    if !fs::metadata(path).map_err(unreadable)?.is_dir() {
        return Ok(Box::new(collection::open_file(path, options, notes)?));
    }
    fs::read_dir(path).map_err(unreadable)?;
    let contents = collection::Contents::of_folder(path, options);
    if !contents.has_data_set(options)
        && let Some(pictures) = class_folders(path, options, notes)?
    {
        return Ok(pictures);
    }
    Ok(Box::new(contents.into_collection(options, notes)?))
}
