//! Images in memory, without labels.

use std::fmt;

use crate::ids::Ids;
use crate::memory::reserved;
use crate::{Error, ErrorKind, Result};

/// Images of one size, held as bytes. Their [ids](Self::id) don't count in comparisons.
#[derive(Clone)]
pub struct Images {
    pixels: Vec<u8>,
    image_shape: [usize; 3],
    pub(crate) ids: Option<Ids>,
}

impl Images {
    /// Wraps pixels laid out as `[count, channels, height, width]`, without copying them.
    /// `image_shape` is the last three of those.
    pub fn new(pixels: Vec<u8>, image_shape: [usize; 3]) -> Result<Self> {
        match pixel_count(&image_shape) {
            Some(len) if len > 0 && pixels.len().is_multiple_of(len) => Ok(Self {
                pixels,
                image_shape,
                ids: None,
            }),
            _ => Err(Error::new(
                ErrorKind::Shape,
                format_args!(
                    "Images::new: {} bytes are not a whole number of images of shape {image_shape:?}",
                    pixels.len()
                ),
            )),
        }
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.pixels.len() / self.image_len()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.pixels.is_empty()
    }

    /// The channels, height and width of every image.
    pub fn image_shape(&self) -> [usize; 3] {
        self.image_shape
    }

    /// The pixels of one image, channel by channel and row by row; `None` past the end.
    pub fn image(&self, row: usize) -> Option<&[u8]> {
        self.pixels.chunks_exact(self.image_len()).nth(row)
    }

    /// What an image was called in its source: a picture's path, or its cell in a table's index
    /// column. `None` if the source had no such names, or past the end.
    pub fn id(&self, row: usize) -> Option<&str> {
        self.ids.as_ref()?.texts.get(row)
    }

    /// The name of the table's column that the [ids](Self::id) are from, if it had one.
    pub fn id_column(&self) -> Option<&str> {
        self.ids.as_ref()?.column.as_deref()
    }

    fn ids_of(&self, rows: &[usize]) -> Result<Option<Ids>> {
        self.ids.as_ref().map(|ids| ids.subset(rows)).transpose()
    }

    pub(crate) fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    pub(crate) fn image_len(&self) -> usize {
        self.image_shape.iter().product()
    }

    pub(crate) fn check_rows(&self, op: &str, rows: &[usize]) -> Result<()> {
        let len = self.len();
        match rows.iter().find(|&&row| row >= len) {
            None => Ok(()),
            Some(row) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format_args!("{op}: row {row} is out of range for a set of {len} images"),
            )),
        }
    }

    pub(crate) fn subset(&self, rows: &[usize]) -> Result<Self> {
        self.check_rows("subset", rows)?;
        let mut pixels = reserved(rows.len().saturating_mul(self.image_len()))?;
        let images = rows.iter().filter_map(|&row| self.image(row));
        images.for_each(|image| pixels.extend_from_slice(image));
        Ok(Self {
            ids: self.ids_of(rows)?,
            ..Self::new(pixels, self.image_shape)?
        })
    }

    /// Keeps only `rows`, which ascend, without a second copy of them.
    pub(crate) fn retain(&mut self, rows: &[usize]) -> Result<()> {
        self.ids = self.ids_of(rows)?;
        let len = self.image_len();
        for (to, &from) in rows.iter().enumerate() {
            self.pixels
                .copy_within(from * len..(from + 1) * len, to * len);
        }
        self.pixels.truncate(rows.len() * len);
        self.pixels.shrink_to_fit();
        Ok(())
    }

    /// Swaps the rows and the columns of every image.
    pub(crate) fn transpose(&mut self) -> Result<()> {
        let [channels, height, width] = self.image_shape;
        self.image_shape = [channels, width, height];
        transpose_each(&mut self.pixels, height, width)
    }
}

impl PartialEq for Images {
    fn eq(&self, other: &Self) -> bool {
        (self.image_shape, &self.pixels) == (other.image_shape, &other.pixels)
    }
}

impl fmt::Debug for Images {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Images")
            .field("len", &self.len())
            .field("image_shape", &self.image_shape)
            .finish_non_exhaustive()
    }
}

/// The product of `dims`, unless it overflows.
pub(crate) fn pixel_count(dims: &[usize]) -> Option<usize> {
    dims.iter().copied().try_fold(1, usize::checked_mul)
}

/// `shape`, with the height and width swapped if `transposed`.
pub(crate) fn transposed_if(transposed: bool, shape: [usize; 3]) -> [usize; 3] {
    let [channels, height, width] = shape;
    if transposed {
        [channels, width, height]
    } else {
        shape
    }
}

/// Transposes each of the `rows` × `columns` matrices that lie end to end in `bytes`.
pub(crate) fn transpose_each(bytes: &mut [u8], rows: usize, columns: usize) -> Result<()> {
    if rows == 1 || columns == 1 || bytes.is_empty() {
        return Ok(());
    }
    let mut original = reserved(rows * columns)?;
    for matrix in bytes.chunks_exact_mut(rows * columns) {
        original.clear();
        original.extend_from_slice(matrix);
        for (column, line) in matrix.chunks_exact_mut(rows).enumerate() {
            for (slot, row) in line.iter_mut().zip(original.chunks_exact(columns)) {
                *slot = row[column];
            }
        }
    }
    Ok(())
}
