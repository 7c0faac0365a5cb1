//! What a file can't say for itself.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use crate::images::pixel_count;
use crate::limits::MAX_PIXELS;
use crate::{Error, ErrorKind, Preparation, Result};

/// Settings for [`DataSource::open_with`](crate::DataSource::open_with). Whatever is left unset is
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
    pub(crate) preparation: Option<Preparation>,
}

impl LoadOptions {
    /// Infers everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Swaps the rows and columns of every image, which turns EMNIST upright.
    pub fn transpose(mut self, transpose: bool) -> Self {
        self.transpose = transpose;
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

    /// Makes a folder of pictures fit a trained model. They get its shape and are never transposed,
    /// and unless they look like its training images already, they are [prepared](Preparation::apply).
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

    pub(crate) fn check(&self) -> Result<()> {
        let fits = |shape: &[usize; 3]| matches!(pixel_count(shape), Some(1..=MAX_PIXELS));
        let ascends = |&[low, high]: &[f64; 2]| ((high - low) as f32).is_normal() && low < high;
        let problem = if let Some(shape) = self.image_shape.filter(|shape| !fits(shape)) {
            format!(
                "`LoadOptions::image_shape` should have 1 to {MAX_PIXELS} pixels, but is {shape:?}"
            )
        } else if let Some([low, high]) = self.pixel_range.filter(|range| !ascends(range)) {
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
