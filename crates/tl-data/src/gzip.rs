//! Unpacking decided by a stream's bytes, not by its name.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use crate::error::{invalid, refuse};
use crate::memory::read_up_to;

pub(crate) const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Twice is common (a server compresses a `.gz` again), and a file can be made to unpack to itself.
const MAX_LAYERS: usize = 3;
/// The compressed bytes that may pass before any content comes out.
const HEADER_ALLOWANCE: usize = 1 << 20;
/// Tapes and block devices pad a file with zeros, but not with more than this.
const MAX_PADDING: usize = 64 << 20;
/// A header, an empty block and a trailer.
const MIN_MEMBER_LEN: usize = 20;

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
        let rationed = Rationed {
            inner: whole,
            allowance: HEADER_ALLOWANCE,
        };
        stream = Box::new(Gunzip {
            member: Some(GzDecoder::new(BufReader::with_capacity(1 << 15, rationed))),
            padding: 0,
        });
    }
    Err(invalid(format!(
        "it is compressed more than {MAX_LAYERS} times over"
    )))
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

/// Limits compressed data in proportion to its output, so that millions of empty blocks can't stall it.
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

/// The members of a gzip file, end to end.
struct Gunzip<R> {
    /// `None` after the last.
    member: Option<GzDecoder<BufReader<Rationed<R>>>>,
    /// The zeros that have followed members so far.
    padding: usize,
}

impl<R: Read> Gunzip<R> {
    fn next_member(&mut self, mut source: BufReader<Rationed<R>>) -> io::Result<()> {
        while let zeros @ 1.. = source
            .fill_buf()?
            .iter()
            .take_while(|&&byte| byte == 0)
            .count()
        {
            source.consume(zeros);
            self.padding += zeros;
            if self.padding <= MAX_PADDING {
                source.get_mut().allowance += zeros;
            }
        }
        if source.fill_buf()?.first() == MAGIC.first() {
            self.member = Some(GzDecoder::new(source));
        } else if read_up_to(&mut source, MIN_MEMBER_LEN)?.len() == MIN_MEMBER_LEN {
            // Anything shorter, such as a line end, can't be a member whose header was damaged.
            refuse!("the gzip data is damaged, or something else follows it");
        }
        Ok(())
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            // Some of the decoder's errors don't mention gzip.
            let count = member.read(buffer).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => invalid("the gzip data is cut short"),
                io::ErrorKind::InvalidInput => {
                    invalid(format!("the gzip data is damaged ({error})"))
                }
                _ => error,
            })?;
            if count > 0 || buffer.is_empty() {
                let source = member.get_mut().get_mut();
                source.allowance = source.allowance.saturating_add(2 * count);
                return Ok(count);
            }
            if let Some(ended) = self.member.take() {
                self.next_member(ended.into_inner())?;
            }
        }
        Ok(0)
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
