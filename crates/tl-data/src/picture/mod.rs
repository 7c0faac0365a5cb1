//! PNG and JPEG pictures, and how they become a model's input.

mod decode;
mod exif;
mod folder;
mod format;
mod ink;
mod plane;
mod preparation;
mod raster;
mod style;

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::Path;

pub(crate) use folder::class_folders;
pub use preparation::Preparation;

use crate::gzip::{invalid, read_up_to};
use crate::{Error, ErrorKind, Result};
use format::Format;
use raster::Raster;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// A decoded PNG or JPEG picture, turned upright as its EXIF data says.
///
/// The format is decided by the content, not by the name. A picture is refused if it is damaged, is
/// longer than 256 MiB, has more than 250 megapixels or a side of more than 65,535, or needs more
/// than 1 GiB to decode. A [`Preparation`] turns it into a model's input.
#[derive(Clone)]
pub struct Picture(Raster);

impl Picture {
    /// Reads a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let raster = read_file(path).and_then(|bytes| decode::decode(&bytes));
        raster
            .map(Self)
            .map_err(|error| unreadable(path.display(), &error))
    }

    /// Decodes the content of a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_length(bytes.len() as u64)
            .and_then(|()| decode::decode(bytes))
            .map(Self)
            .map_err(|error| unreadable("the picture", &error))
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

fn format_of(path: &Path) -> io::Result<Option<Format>> {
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

fn unreadable(name: impl fmt::Display, error: &io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::InvalidData => ErrorKind::Format,
        io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format_args!("cannot read {name}: {error}"))
}
