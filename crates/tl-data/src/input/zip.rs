//! Zip archives, of which `.npz` is one.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use flate2::Crc;
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, RangeReader, ReaderAt, ZipLocator};

use super::{Input, Progress, Stream};
use crate::error::{invalid, refuse};
use crate::limits::MAX_NESTED_BYTES;
use crate::memory::make_room;

pub(super) const WORKBOOK: &str = "it is a spreadsheet's own file; save the sheet as CSV";
/// An archive of arrays or tables has a few dozen.
const MAX_MEMBERS: usize = 1000;

type Archive = Arc<dyn ReaderAt + Send + Sync>;

#[derive(Clone)]
pub(super) struct Member {
    archive: Archive,
    range: Range<u64>,
    method: CompressionMethod,
    encrypted: bool,
    len: u64,
    crc: u32,
}

impl Input {
    /// The files in this archive, each with its path there. An archive that is itself packed has
    /// to be held in memory, which is taken from `allowance`.
    pub(crate) fn members(&self, allowance: &mut usize) -> io::Result<Vec<(String, Self)>> {
        let (archive, len) = self.seekable(allowance)?;
        let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
        let directory = ZipLocator::new()
            .locate_in_reader(archive.clone(), &mut buffer, len)
            .map_err(|(_, error)| damaged(error))?;
        let mut entries = directory.entries(&mut buffer);
        let mut members = Vec::new();
        for _ in 0..=MAX_MEMBERS {
            let Some(entry) = entries.next_entry().map_err(damaged)? else {
                return Ok(members);
            };
            let path = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            if path == "xl/workbook.xml" || path == "content.xml" {
                refuse!("{WORKBOOK}");
            }
            if entry.is_dir() {
                continue;
            }
            if entry.local_header_offset() > len || entry.compressed_size_hint() > len {
                refuse!("the zip archive is damaged: {path:?} lies outside it");
            }
            let data = directory.get_entry(entry.wayfinder()).map_err(damaged)?;
            let (start, end) = data.compressed_data_range();
            let input = Self {
                path: self.path.clone(),
                name: format!("{} in {}", path.replace(char::is_control, "?"), self.name),
                member: Some(Member {
                    archive: archive.clone(),
                    range: start..end,
                    method: entry.compression_method(),
                    encrypted: entry.flags().is_encrypted(),
                    len: entry.uncompressed_size_hint(),
                    crc: entry.crc32(),
                }),
            };
            members.push((path, input));
        }
        refuse!("it is a zip archive of more than {MAX_MEMBERS} files; unpack it first")
    }

    fn seekable(&self, allowance: &mut usize) -> io::Result<(Archive, u64)> {
        let mut stream = self.open()?;
        if !self.is_member() && stream.len.is_some() {
            let (file, len) = self.open_file()?;
            return Ok((Arc::new(FileReader::from(file)), len));
        }
        const STEP: usize = 1 << 20;
        let mut bytes = Vec::new();
        loop {
            make_room(&mut bytes, STEP)?;
            let count = (&mut stream).take(STEP as u64).read_to_end(&mut bytes)?;
            if count > *allowance {
                refuse!(
                    "it is a zip archive that was packed again, past the limit of {} MiB for those; unpack it first",
                    MAX_NESTED_BYTES >> 20
                );
            }
            *allowance -= count;
            if count < STEP {
                let len = bytes.len() as u64;
                bytes.shrink_to_fit();
                return Ok((Arc::new(bytes), len));
            }
        }
    }
}

fn damaged(error: rawzip::Error) -> io::Error {
    invalid(format!("the zip archive is damaged or cut short ({error})"))
}

impl Member {
    pub(super) fn open(&self) -> io::Result<Stream> {
        let progress = Progress::new(self.range.end.saturating_sub(self.range.start));
        let packed = progress.watch(RangeReader::new(self.archive.clone(), self.range.clone()));
        let content: Box<dyn Read> = match self.method {
            _ if self.encrypted => refuse!("it is encrypted; unpack the archive first"),
            CompressionMethod::STORE => Box::new(packed),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed)),
            method => refuse!("it is packed with the method {method}; unpack the archive first"),
        };
        let verified = Verified {
            content,
            left: self.len,
            crc: Crc::new(),
            expected_crc: self.crc,
        };
        Stream::new(verified, self.len, progress)
    }
}

/// Holds a member to the length and checksum that the archive's directory gives it.
struct Verified {
    content: Box<dyn Read>,
    left: u64,
    crc: Crc,
    expected_crc: u32,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self
            .content
            .read(buffer)
            .map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => {
                    invalid(format!("the zip data is damaged ({error})"))
                }
                _ => error,
            })?;
        self.crc.update(&buffer[..count]);
        let ended = count == 0 && !buffer.is_empty();
        if count as u64 > self.left || (ended && self.left > 0) {
            refuse!("the zip data is damaged: it isn't as long as the archive says");
        }
        self.left -= count as u64;
        if self.left == 0 && self.crc.sum() != self.expected_crc {
            refuse!("the zip data is damaged: its checksum is wrong");
        }
        Ok(count)
    }
}
