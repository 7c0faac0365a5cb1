//! Unpacking decided by a stream's bytes, not by its name.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

pub(crate) const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Twice is common (a server compresses a `.gz` again), and a file can be made to unpack to itself.
const MAX_LAYERS: usize = 3;
/// The compressed bytes that may pass before any content comes out.
const HEADER_ALLOWANCE: usize = 1 << 20;

/// The content of `source` with every layer of gzip removed. Reading fails if any layer is longer
/// than `limit` bytes.
pub(crate) fn unpack<'a>(source: impl Read + 'a, limit: u64) -> io::Result<Box<dyn Read + 'a>> {
    let mut stream: Box<dyn Read> = Box::new(source);
    for _ in 0..=MAX_LAYERS {
        let mut layer = Bounded {
            inner: stream,
            read: 0,
            limit,
        };
        let head = read_up_to(&mut layer, MAGIC.len())?;
        let compressed = head == MAGIC;
        let whole = io::Cursor::new(head).chain(layer);
        if !compressed {
            return Ok(Box::new(whole));
        }
        stream = Box::new(Gunzip(MultiGzDecoder::new(Rationed {
            inner: whole,
            allowance: HEADER_ALLOWANCE,
        })));
    }
    Err(invalid(format!(
        "it is compressed more than {MAX_LAYERS} times over"
    )))
}

/// The next `len` bytes, or fewer if the stream ends first.
pub(crate) fn read_up_to(stream: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| {
        io::Error::new(
            io::ErrorKind::OutOfMemory,
            format!("no memory for its {len} bytes"),
        )
    })?;
    stream.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// An error in the content of a stream, as opposed to one in reading it.
pub(crate) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

struct Bounded<R> {
    inner: R,
    read: u64,
    limit: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.read += count as u64;
        if self.read > self.limit {
            return Err(invalid(format!("it is longer than {} bytes", self.limit)));
        }
        Ok(count)
    }
}

/// Compressed data that has to earn its reading, so that millions of empty blocks can't stall it.
struct Rationed<R> {
    inner: R,
    allowance: usize,
}

impl<R: Read> Read for Rationed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.allowance = (self.allowance.checked_sub(count))
            .ok_or_else(|| invalid("the gzip data is far longer than its content"))?;
        Ok(count)
    }
}

/// Rewords the decoder's errors, some of which don't mention gzip.
struct Gunzip<R>(MultiGzDecoder<Rationed<R>>);

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => invalid("the gzip data is cut short"),
            io::ErrorKind::InvalidInput => invalid(format!("the gzip data is damaged ({error})")),
            _ => error,
        })?;
        let source = self.0.get_mut();
        source.allowance = source.allowance.saturating_add(2 * count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    fn packed(content: &[u8]) -> Vec<u8> {
        read_up_to(&mut GzEncoder::new(content, Compression::fast()), 1 << 24).unwrap()
    }

    #[test]
    fn endless_empty_members_are_refused() {
        let nested = packed(&packed(b"").repeat(200_000));
        let error = unpack(&nested[..], u64::MAX).err().unwrap();
        assert!(error.to_string().contains("far longer"), "{error}");
    }
}
