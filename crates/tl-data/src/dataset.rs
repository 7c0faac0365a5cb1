//! A labelled set of images in memory.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::images::pixel_count;
use crate::limits::MAX_CLASSES;
use crate::memory::reserved;
use crate::{Error, ErrorKind, Images, Result, Rng, Tensor};

/// Which part of a data set to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Split {
    /// The images to learn from.
    Train,
    /// The images held out for scoring.
    Test,
}

/// Images of one size, held as bytes, each with a class label.
///
/// Two sets are equal if they have the same images and labels, and those labels the same names.
#[derive(Clone)]
pub struct ImageDataset {
    images: Images,
    labels: Vec<u32>,
    class_names: Arc<[String]>,
}

impl ImageDataset {
    /// Wraps pixels laid out as `[labels.len(), channels, height, width]`, without copying them.
    /// `image_shape` is the last three of those.
    pub fn new(pixels: Vec<u8>, image_shape: [usize; 3], labels: Vec<u32>) -> Result<Self> {
        let len = pixel_count(&image_shape).and_then(|len| len.checked_mul(labels.len()));
        let problem = if image_shape.contains(&0) {
            format!("images of shape {image_shape:?} have no pixels")
        } else if len != Some(pixels.len()) {
            format!(
                "{} bytes are not one image of shape {image_shape:?} for each of {} labels",
                pixels.len(),
                labels.len()
            )
        } else {
            return Ok(Self::labelled(Images::new(pixels, image_shape)?, labels));
        };
        Err(Error::new(
            ErrorKind::Shape,
            format_args!("ImageDataset::new: {problem}"),
        ))
    }

    /// `labels` has one class for each image.
    pub(crate) fn labelled(images: Images, labels: Vec<u32>) -> Self {
        let largest = labels.iter().max();
        let largest = largest.filter(|&&label| (label as usize) < MAX_CLASSES);
        let classes = 0..largest.map_or(0, |label| label + 1);
        Self {
            images,
            labels,
            class_names: classes.map(|class| class.to_string()).collect(),
        }
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// The channels, height and width of every image.
    pub fn image_shape(&self) -> [usize; 3] {
        self.images.image_shape()
    }

    /// The pixels of one image, channel by channel and row by row; `None` past the end.
    pub fn image(&self, row: usize) -> Option<&[u8]> {
        self.images.image(row)
    }

    /// What an image was called in its source, as [`Images::id`] gives it.
    pub fn id(&self, row: usize) -> Option<&str> {
        self.images.id(row)
    }

    /// The class of each image.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The name of each class, so its length is the number of classes.
    ///
    /// Classes that weren't named are `"0"`, `"1"` and so on, up to the largest label. A set that
    /// [`new`](Self::new) was given a label above 65,535 has no names.
    pub fn class_names(&self) -> &[String] {
        &self.class_names
    }

    /// Names the classes. The names must differ, and there must be one for every label.
    pub fn with_class_names(mut self, names: Vec<String>) -> Result<Self> {
        let mut seen = HashSet::new();
        let unnamed = |&&label: &&u32| label as usize >= names.len();
        let problem = if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            format!("two classes are named {name:?}")
        } else if let Some(label) = self.labels.iter().find(unnamed) {
            format!("{} names leave label {label} without one", names.len())
        } else {
            self.class_names = names.into();
            return Ok(self);
        };
        let message = format_args!("with_class_names: {problem}");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// Copies the given rows, in that order, into a set of their own, such as a validation split.
    /// It keeps all the classes.
    pub fn subset(&self, rows: &[usize]) -> Result<Self> {
        Ok(Self {
            images: self.images.subset(rows)?,
            labels: self.labels_of(rows)?,
            class_names: self.class_names.clone(),
        })
    }

    /// Sets a random `share` of the images aside, and returns `(rest, held out)`.
    ///
    /// Each part has at least one image, and keeps the order of the rows and all the classes. Only
    /// the part held out takes new memory.
    pub fn hold_out(mut self, share: f64, rng: &mut Rng) -> Result<(Self, Self)> {
        let [rest, held] = split_rows(self.len(), "images", share, rng)?;
        let held = self.subset(&held)?;
        self.images.retain(&rest)?;
        self.labels = self.labels_of(&rest)?;
        Ok((self, held))
    }

    fn labels_of(&self, rows: &[usize]) -> Result<Vec<u32>> {
        let mut labels = reserved(rows.len())?;
        labels.extend(rows.iter().map(|&row| self.labels[row]));
        Ok(labels)
    }

    pub(crate) fn images(&self) -> &Images {
        &self.images
    }

    pub(crate) fn transpose(&mut self) -> Result<()> {
        self.images.transpose()
    }
}

/// The rows of `0..len` that are kept, and a random `share` that is held out. `items` names them.
pub(crate) fn split_rows(
    len: usize,
    items: &str,
    share: f64,
    rng: &mut Rng,
) -> Result<[Vec<usize>; 2]> {
    if !(share > 0.0 && share < 1.0 && len >= 2) {
        let message = format_args!(
            "hold_out: expected a share between 0 and 1 of at least 2 {items}, got {share} of {len}"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let count = ((len as f64 * share).round() as usize).clamp(1, len - 1);
    let ranks = Tensor::randperm(len, rng)?.to_vec::<i64>()?;
    let mut parts = [reserved(len - count)?, reserved(count)?];
    for (row, rank) in ranks.into_iter().enumerate() {
        parts[usize::from(rank < count as i64)].push(row);
    }
    Ok(parts)
}

/// Drops the labels.
impl From<ImageDataset> for Images {
    fn from(set: ImageDataset) -> Self {
        set.images
    }
}

impl PartialEq for ImageDataset {
    fn eq(&self, other: &Self) -> bool {
        let mut names = self.class_names.iter().zip(&*other.class_names);
        self.images == other.images
            && self.labels == other.labels
            && names.all(|(own, theirs)| own == theirs)
    }
}

impl fmt::Debug for ImageDataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageDataset")
            .field("len", &self.len())
            .field("image_shape", &self.image_shape())
            .finish_non_exhaustive()
    }
}
