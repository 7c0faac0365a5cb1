//! What a file can't say for itself.

use std::convert::Infallible;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::conventions::{Conventions, Scale, is_pixel_range};
use crate::features::Layout;
use crate::images::{pixel_count, transposed_if};
use crate::limits::MAX_PIXELS;
use crate::notes::Notes;
use crate::{Error, ErrorKind, Picture, Preparation, Result};

/// Settings for [`DataSource::open_with`](crate::DataSource::open_with) and
/// [`FeatureTable::open_with`](crate::FeatureTable::open_with). Whatever is left unset is
/// inferred from the data; where it can't be, the error names the option that settles it.
///
/// ```
/// use tl_data::{LabelColumn, LoadOptions};
///
/// let options = LoadOptions::new()
///     .image_shape([1, 16, 20])
///     .label_column(LabelColumn::Last)
///     .pixel_range(-1.0, 1.0);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct LoadOptions {
    pub(crate) transpose: bool,
    pub(crate) image_shape: Option<[usize; 3]>,
    pub(crate) channels_last: Option<bool>,
    pub(crate) pixel_range: Option<[f64; 2]>,
    pub(crate) label_column: Option<LabelColumn>,
    pub(crate) header: Option<bool>,
    pub(crate) index_column: Option<bool>,
    pub(crate) subset: Option<String>,
    pub(crate) skip_unreadable: bool,
    pub(crate) fallback_picture_size: Option<[usize; 2]>,
    pub(crate) categorical: Vec<String>,
    pub(crate) ignore_columns: Vec<String>,
    /// The columns of the training data, if that was a table of features.
    pub(crate) features: Option<Layout>,
    pub(crate) legacy_columns: bool,
    pub(crate) legacy_pictures: bool,
    pub(crate) legacy_splits: bool,
    preparation: Option<Preparation>,
    /// The preparation that these options repeat. Any setter overrules it.
    repeated: Option<Preparation>,
    /// Whether `transpose` overrules `repeated`.
    overrules_transpose: bool,
    /// The shape of the training images, after any transposing.
    pub(crate) trained_shape: Option<[usize; 3]>,
    /// Those of the training data.
    pub(crate) conventions: Conventions,
}

impl Preparation {
    /// Options that read more data as the training data was read: with its shape, transposition,
    /// pixel range and order of channels, with a table's columns matched by name, and with pictures
    /// [prepared](LoadOptions::preparation). Any setter overrules what is repeated.
    ///
    /// An array or a table that can't take the shape keeps its own, so compare the two.
    ///
    /// ```no_run
    /// use tl_data::{DataSource, LoadOptions, Preparation, Split};
    ///
    /// let options = LoadOptions::new().pixel_range(0.0, 16.0);
    /// let mut source = DataSource::open_with("digits.csv", &options)?;
    /// let train = source.load(Split::Train)?;
    /// let saved = source.preparation(&train).to_string();
    ///
    /// let options = saved.parse::<Preparation>()?.load_options();
    /// let images = DataSource::open_with("more.csv", &options)?.load_images()?;
    /// # Ok::<(), tl_data::Error>(())
    /// ```
    pub fn load_options(&self) -> LoadOptions {
        LoadOptions {
            transpose: self.is_transposed(),
            repeated: Some(self.clone()),
            trained_shape: Some(self.image_shape()).filter(is_image_shape),
            conventions: self.conventions.clone(),
            ..LoadOptions::new()
        }
    }
}

fn is_image_shape(shape: &[usize; 3]) -> bool {
    matches!(pixel_count(shape), Some(1..=MAX_PIXELS))
}

impl LoadOptions {
    /// Infers everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Swaps the rows and columns of every image, which turns EMNIST upright.
    pub fn transpose(mut self, transpose: bool) -> Self {
        self.transpose = transpose;
        self.overrules_transpose = self.repeated.is_some();
        self
    }

    /// The channels, height and width of the images, before any transposing. Flat rows of pixels
    /// are otherwise taken to be square. An array or a table that doesn't fit is an error of kind
    /// [`ErrorKind::Shape`].
    pub fn image_shape(mut self, shape: [usize; 3]) -> Self {
        self.image_shape = Some(shape);
        self
    }

    /// Whether an array or a table keeps the colours of each pixel together, instead of one whole
    /// channel after another.
    pub fn channels_last(mut self, channels_last: bool) -> Self {
        self.channels_last = Some(channels_last);
        self
    }

    /// The values in an array or a table that become the bytes 0 and 255. Otherwise they are 0 and
    /// 1 if no pixel is above 1, and 0 and 255 if one is.
    pub fn pixel_range(mut self, low: f64, high: f64) -> Self {
        self.pixel_range = Some([low, high]);
        self
    }

    /// Makes a folder of pictures fit a trained model. They get its shape, and unless they look
    /// like its training images already, they are [prepared](Preparation::apply). They are
    /// transposed only if its own pictures were. [`Preparation::load_options`] covers arrays and
    /// tables too.
    pub fn preparation(mut self, preparation: Preparation) -> Self {
        self.preparation = Some(preparation);
        self
    }

    /// Where a table has its labels.
    pub fn label_column(mut self, column: LabelColumn) -> Self {
        self.label_column = Some(column);
        self
    }

    /// Whether a table's first full row names the columns.
    pub fn header(mut self, header: bool) -> Self {
        self.header = Some(header);
        self
    }

    /// Whether a table's first column only numbers or names the rows.
    pub fn index_column(mut self, index_column: bool) -> Self {
        self.index_column = Some(index_column);
        self
    }

    /// Chooses among several data sets in one folder or archive by words of their file names, such
    /// as `"letters"` for EMNIST's, or `"FashionMNIST"` in torchvision's root.
    pub fn subset(mut self, name: impl Into<String>) -> Self {
        self.subset = Some(name.into());
        self
    }

    /// Leaves out the pictures in a folder that can't be read, and counts them in a
    /// [note](crate::DataSource::notes). Otherwise the first is an error.
    pub fn skip_unreadable(mut self, skip: bool) -> Self {
        self.skip_unreadable = skip;
        self
    }

    /// The height and width that a folder's pictures are resized to if they differ in size, or
    /// have over four times as many pixels. [`image_shape`](Self::image_shape) overrules it.
    pub fn fallback_picture_size(mut self, size: [usize; 2]) -> Self {
        self.fallback_picture_size = Some(size);
        self
    }

    /// The columns of a [`FeatureTable`](crate::FeatureTable) that hold categories, even if those
    /// are numbers or seldom repeat.
    pub fn categorical(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.categorical = columns.into_iter().map(Into::into).collect();
        self
    }

    /// The columns of a [`FeatureTable`](crate::FeatureTable) that aren't to be learnt from.
    pub fn ignore_columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignore_columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Places a table's columns as for `tl-mnist`'s weights of version 1: any that is named unlike most is
    /// left out, `pixel_0_7` stays where it is, and features pass for pixels.
    pub fn legacy_columns(mut self, legacy: bool) -> Self {
        self.legacy_columns = legacy;
        self
    }

    /// Decodes pictures as for `tl-mnist`'s weights of version 1: each 16-bit picture has a range of its
    /// own, and the orientation is that of the last EXIF segment.
    pub fn legacy_pictures(mut self, legacy: bool) -> Self {
        self.legacy_pictures = legacy;
        self
    }

    /// Finds the splits as for `tl-mnist`'s checkpoints of version 1: folders inside the classes, or with
    /// names such as `test_set`, are none, and each split's own values decide its range.
    pub fn legacy_splits(mut self, legacy: bool) -> Self {
        self.legacy_splits = legacy;
        self
    }

    /// Like [`Picture::open`], but heeds [`legacy_pictures`](Self::legacy_pictures).
    pub fn open_picture(&self, path: impl AsRef<Path>) -> Result<Picture> {
        Picture::open_as(path.as_ref(), self.legacy_pictures)
    }

    /// The shape that the training images had in their files.
    pub(crate) fn expected_shape(&self) -> Option<[usize; 3]> {
        Some(transposed_if(self.transpose, self.trained_shape?))
    }

    /// Whether flat rows keep the colours of each pixel together, if that is known.
    pub(crate) fn flat_channels_last(&self) -> Option<bool> {
        self.channels_last.or(self.conventions.channels_last)
    }

    /// The training data's conventions, after more data has turned out to have `scale`.
    pub(crate) fn conventions_with(&self, scale: Option<Scale>) -> Conventions {
        Conventions {
            scale,
            ..self.conventions.clone()
        }
    }

    /// The preparation for a folder of pictures.
    pub(crate) fn picture_preparation(&self) -> Option<&Preparation> {
        let has_its_shape = |repeated: &&Preparation| {
            let stored = transposed_if(self.transpose, repeated.image_shape());
            self.image_shape.is_none_or(|shape| shape == stored)
        };
        (self.preparation.as_ref()).or(self.repeated.as_ref().filter(has_its_shape))
    }

    pub(crate) fn transposes_pictures(&self) -> bool {
        match self.picture_preparation() {
            Some(preparation) if !self.overrules_transpose => {
                preparation.conventions.transposed_pictures
            }
            _ => self.transpose,
        }
    }

    /// Notes the options that contradict how the training data was read.
    pub(crate) fn note_overruled(&self, notes: &mut Notes) {
        if let (Some(given), Some(Scale::Range(trained @ [low, high]))) =
            (self.pixel_range, self.conventions.scale)
            && given != trained
        {
            notes.add(format_args!(
                "`LoadOptions::pixel_range` overrules the training data's {low} to {high}"
            ));
        }
        if (self.channels_last.zip(self.conventions.channels_last))
            .is_some_and(|(given, trained)| given != trained)
        {
            notes.add(
                "`LoadOptions::channels_last` overrules the training data's order of channels",
            );
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let problem = if let Some(shape) = self.image_shape.filter(|shape| !is_image_shape(shape)) {
            format!(
                "`LoadOptions::image_shape` should have 1 to {MAX_PIXELS} pixels, but is {shape:?}"
            )
        } else if let Some([low, high]) = self.pixel_range.filter(|range| !is_pixel_range(range)) {
            format!(
                "`LoadOptions::pixel_range` should be two finite numbers that ascend, but is {low} to {high}"
            )
        } else {
            return Ok(());
        };

        Err(Error::new(ErrorKind::InvalidArgument, problem))
    }
}

/// The column of a table that holds the labels.
///
/// As text it is `first`, `last`, `none`, or else a column's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LabelColumn {
    /// The first, not counting an index column.
    First,
    /// The last.
    Last,
    /// The table has no labels.
    Absent,
    /// The one with this name in the header, in either case.
    Named(String),
}

impl FromStr for LabelColumn {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text {
            "first" => Self::First,
            "last" => Self::Last,
            "none" => Self::Absent,
            name => Self::Named(name.into()),
        })
    }
}

impl fmt::Display for LabelColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::First => "first",
            Self::Last => "last",
            Self::Absent => "none",
            Self::Named(name) => name,
        })
    }
}
