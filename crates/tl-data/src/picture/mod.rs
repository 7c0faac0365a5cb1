//! PNG and JPEG pictures: decoding, resizing and redrawing them.

mod decode;
pub(crate) mod format;
mod ink;
mod orientation;
mod plane;
mod png_chunks;
mod raster;
pub(crate) mod style;

use std::borrow::Cow;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::Result;
use crate::error::{invalid, read_error};
use crate::memory::{check_available, read_up_to};
use format::Format;
use raster::Raster;
use style::Style;

const MAX_FILE_BYTES: u64 = 256 << 20;
/// Resampling holds up to a dozen planes of `f32`, and two rows of four.
const WORKING_BYTES_PER_PIXEL: usize = 48;
const WORKING_BYTES_PER_COLUMN: usize = 32;

/// A decoded PNG or JPEG picture, turned upright as its EXIF data says.
///
/// The format is decided by the content, not by the name. A picture is refused if it is damaged, is
/// longer than 256 MiB, has more than 250 megapixels or a side of more than 65,535, or needs more
/// than 1 GiB to decode. A [`Preparation`](crate::Preparation) turns
/// it into a model's input.
#[derive(Clone)]
pub struct Picture(Raster);

impl Picture {
    /// Reads a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_as(path.as_ref(), false)
    }

    /// `legacy` takes the orientation from the last EXIF segment alone.
    pub(crate) fn open_as(path: &Path, legacy: bool) -> Result<Self> {
        let raster = read_file(path).and_then(|bytes| decode::decode(&bytes, legacy));
        raster
            .map(Self)
            .map_err(|error| read_error(path.display(), error))
    }

    /// Decodes the content of a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_length(bytes.len() as u64)
            .and_then(|()| decode::decode(bytes, false))
            .map(Self)
            .map_err(|error| read_error("the picture", error))
    }

    /// Whether `path` is a file that begins like a picture. That includes formats such as HEIC,
    /// WebP and GIF, which [`open`](Self::open) refuses by name.
    pub fn is_picture(path: impl AsRef<Path>) -> bool {
        matches!(format_of(path.as_ref()), Ok(Some(_)))
    }

    /// The width of the upright picture, in pixels.
    pub fn width(&self) -> usize {
        self.0.size()[0]
    }

    /// The height of the upright picture, in pixels.
    pub fn height(&self) -> usize {
        self.0.size()[1]
    }

    pub(crate) fn has_colour(&self) -> bool {
        self.0.has_colour()
    }

    /// For a 16-bit picture, whether it has values above 255.
    pub(crate) fn uses_16_bits(&self) -> Option<bool> {
        self.0.is_wide().then_some(self.0.white > 255.0)
    }

    /// If `full`, a 16-bit picture has 65,535 as white even if none of its values is above 255.
    pub(crate) fn with_full_depth(&self, full: bool) -> Result<Cow<'_, Self>> {
        let mut picture = Cow::Borrowed(self);
        if full && self.uses_16_bits() == Some(false) {
            self.check_memory(self.width() * self.height())?;
            picture.to_mut().0.white = u16::MAX.into();
        }
        Ok(picture)
    }

    /// The picture stretched to an image of one channel or three.
    pub(crate) fn resized(&self, [channels, height, width]: [usize; 3]) -> Result<Vec<u8>> {
        self.check_memory(height * width)?;
        Ok(self.0.resized([width, height]).image(channels))
    }

    /// The grey image of `size` that shows the picture's character in `style`; `None` for a blank.
    pub(crate) fn redrawn(&self, style: &Style, size: [usize; 2]) -> Result<Option<Vec<u8>>> {
        self.check_memory(style::MAX_SIDE.pow(2))?;
        Ok(ink::prepare(&self.0, style, size).map(|image| image.bytes().collect()))
    }

    fn check_memory(&self, pixels: usize) -> Result<()> {
        let rows = WORKING_BYTES_PER_COLUMN * self.width().max(self.height());
        check_available(
            pixels
                .saturating_mul(WORKING_BYTES_PER_PIXEL)
                .saturating_add(rows),
        )
        .map_err(|error| read_error("the picture", error))
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Picture")
            .field("width", &self.width())
            .field("height", &self.height())
            .finish_non_exhaustive()
    }
}

/// The file and its length. Anything but a regular file is left unopened, as a pipe would block.
fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((File::open(path)?, metadata.len()))
}

pub(crate) fn format_of(path: &Path) -> io::Result<Option<Format>> {
    let (mut file, _) = open_regular(path)?;
    Ok(Format::of(&read_up_to(&mut file, format::HEAD_LEN)?))
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, len) = open_regular(path)?;
    check_length(len)?;
    read_up_to(&mut file, len as usize)
}

fn check_length(len: u64) -> io::Result<()> {
    if len > MAX_FILE_BYTES {
        return Err(invalid(format!(
            "it is {len} bytes long, and the limit for a picture is {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(())
}
