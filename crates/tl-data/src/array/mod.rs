//! Files of one array: IDX, the format of MNIST, and NumPy's `.npy`.

mod element;
mod header;
mod images;
mod labels;

use std::io::{self, Read};

use element::Element;

use crate::conventions::Conventions;
use crate::error::{invalid, read_error, refuse};
use crate::images::pixel_count;
use crate::input::{Input, Kind, Stream};
use crate::labels::Labels;
use crate::limits::{FREE_ARRAY_BYTES, MAX_EXPANSION, MAX_IMAGES, MAX_PIXELS};
use crate::memory::read_up_to;
use crate::notes::Notes;
use crate::{Error, Images, LoadOptions, Result};

/// Elements that are converted at a time: few enough to stay in the cache.
const CHUNK_BYTES: usize = 1 << 16;

/// Filling this much memory takes a noticeable part of a second.
const LARGE_BYTES: u64 = 64 << 20;

/// An array whose header has been read.
pub(crate) struct Array {
    name: String,
    kind: Kind,
    header: header::Header,
    body: Stream,
}

impl Array {
    pub(crate) fn open(input: &Input) -> Result<Self> {
        Self::new(&input.name, input.open())
    }

    /// Opens an array that is going to be read. One that is large and packed as tightly as a bomb
    /// is first unpacked without being kept, which finds a lie several times sooner.
    pub(crate) fn open_to_read(input: &Input) -> Result<Self> {
        let array = Self::open(input)?;
        let bytes = array.checked_len().map_or(0, |len| array.byte_len(len));
        if bytes > LARGE_BYTES && array.is_packed_tightly(bytes) {
            Self::open(input)?.verify()?;
        }
        Ok(array)
    }

    pub(crate) fn new(name: &str, stream: io::Result<Stream>) -> Result<Self> {
        let start = || {
            let mut body = stream?;
            let kind = body.kind()?;
            let header = match kind {
                Kind::Idx => header::idx(&mut body)?,
                Kind::Npy => header::npy(&mut body)?,
                Kind::Zip => refuse!("it is a zip archive, not an IDX file; unpack it first"),
                Kind::Text => refuse!("it is not an IDX file or a NumPy array"),
                Kind::Foreign(what) => refuse!("{what}"),
            };
            let name = name.into();
            Ok(Self {
                name,
                kind,
                header,
                body,
            })
        };
        start().map_err(|error| read_error(name, error))
    }

    pub(crate) fn dims(&self) -> &[usize] {
        &self.header.dims
    }

    /// Checks the two headers against each other before reading either body.
    pub(crate) fn with_labels(
        self,
        mut labels: Self,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(Images, Labels, Conventions)> {
        self.arrangement(options)
            .map_err(|error| self.error(error))?;
        let label_count = labels.label_count().map_err(|error| labels.error(error))?;
        let count = self.dims()[0];
        if count != label_count {
            let other = &labels.name;
            let problem = format!("it has {count} images, but {other} has {label_count} labels");
            return Err(self.error(invalid(problem)));
        }
        self.checked_len().map_err(|error| self.error(error))?;
        let labels = labels.read_labels().map_err(|error| labels.error(error))?;
        let (images, conventions) = self.into_images(options, notes)?;
        Ok((images, labels, conventions))
    }

    pub(crate) fn into_images(
        mut self,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(Images, Conventions)> {
        self.read_images(options, notes)
    }

    /// Reads to the end, to see whether the file is whole.
    pub(crate) fn verify(mut self) -> Result<()> {
        self.for_each_chunk(|_| Ok(()))
            .map_err(|error| self.error(error))
    }

    fn error(&self, error: io::Error) -> Error {
        read_error(&self.name, error)
    }

    /// The number of elements, if it is within the limits and the file may really hold so many.
    fn checked_len(&self) -> io::Result<usize> {
        let dims = self.dims();
        let len = pixel_count(dims);
        let Some(len) = len.filter(|&len| len <= MAX_PIXELS && dims.first() <= Some(&MAX_IMAGES))
        else {
            refuse!(
                "its header declares shape {dims:?}, past the limit of {MAX_PIXELS} values or {MAX_IMAGES} items"
            );
        };
        let (bytes, packed) = (self.byte_len(len), self.body.progress.total);
        if let Some(file_len) = self.body.len {
            self.expect_bytes(len, file_len.saturating_sub(self.header.len))?;
        }
        if bytes > FREE_ARRAY_BYTES && self.is_packed_tightly(bytes) {
            refuse!(
                "its {packed} bytes would unpack to {bytes}, past the limit of {MAX_EXPANSION} times as many"
            );
        }
        Ok(len)
    }

    fn is_packed_tightly(&self, bytes: u64) -> bool {
        bytes / MAX_EXPANSION > self.body.progress.total
    }

    fn byte_len(&self, len: usize) -> u64 {
        len as u64 * self.header.element.size as u64
    }

    fn expect_bytes(&self, len: usize, present: u64) -> io::Result<()> {
        let (dims, bytes) = (self.dims(), self.byte_len(len));
        let declared = format!("its header declares shape {dims:?}, which is {bytes} bytes");
        if present < bytes {
            refuse!("{declared}, but only {present} follow");
        }
        if present > bytes {
            refuse!("{declared}, but more follow");
        }
        Ok(())
    }

    /// Passes the whole body to `take`, some whole elements at a time.
    fn for_each_chunk(&mut self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let (len, Element { size, .. }) = (self.checked_len()?, self.header.element);
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let mut present = 0;
        while present < self.byte_len(len) {
            let wanted = (self.byte_len(len) - present).min((CHUNK_BYTES / size * size) as u64);
            chunk.resize(wanted as usize, 0);
            let count = fill(&mut self.body, &mut chunk)?;
            present += count as u64;
            if count < chunk.len() {
                return self.expect_bytes(len, present);
            }
            take(&chunk)?;
        }
        // Reading to the end also makes gzip verify its checksum.
        present += read_up_to(&mut self.body, 1)?.len() as u64;
        self.expect_bytes(len, present)
    }
}

/// Like `read_exact`, but tells how much there was.
fn fill(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
