//! One IDX file: two zero bytes, a type, a rank, a big-endian `u32` per dimension, then the values.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::gzip::{self, invalid, read_up_to};
use crate::{Error, ErrorKind, Result};

/// The largest split of EMNIST, the largest well-known set in this format, takes 547 MB.
const MAX_BYTES: usize = 1 << 30;
/// Labels are widened when read, so their number needs a bound of its own.
const MAX_ITEMS: usize = 1 << 26;
const UNSIGNED_BYTE: u8 = 0x08;

/// An IDX file of bytes whose header has been read.
pub(crate) struct IdxFile<'a> {
    name: String,
    dims: Vec<usize>,
    body: Box<dyn Read + 'a>,
}

impl<'a> IdxFile<'a> {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| read_error(&name, &error))?;
        Self::new(name, file)
    }

    pub(crate) fn new(name: String, source: impl Read + 'a) -> Result<Self> {
        let start = || {
            let mut body = gzip::unpack(source, MAX_BYTES as u64)?;
            Ok((read_header(&mut body)?, body))
        };
        match start() {
            Ok((dims, body)) => Ok(Self { name, dims, body }),
            Err(error) => Err(read_error(&name, &error)),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn expect_dims<const RANK: usize>(&self, content: &str) -> Result<[usize; RANK]> {
        self.dims[..].try_into().map_err(|_| {
            self.invalid(&format!(
                "it should hold {content}, but has shape {:?}",
                self.dims
            ))
        })
    }

    pub(crate) fn invalid(&self, problem: &str) -> Error {
        read_error(&self.name, &invalid(problem))
    }

    pub(crate) fn read_body(mut self) -> Result<Vec<u8>> {
        read_values(&mut self.body, &self.dims).map_err(|error| read_error(&self.name, &error))
    }
}

fn read_error(name: &str, error: &io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::InvalidData => ErrorKind::Format,
        io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format_args!("cannot read {name}: {error}"))
}

fn read_header(stream: &mut impl Read) -> io::Result<Vec<usize>> {
    let magic = read_up_to(stream, 4)?;
    let rank = match magic[..] {
        [0, 0, UNSIGNED_BYTE, rank] => usize::from(rank),
        [0, 0, element @ (0x09 | 0x0b..=0x0e), _] => {
            let problem =
                format!("its elements have type {element:#04x}; expected unsigned bytes (0x08)");
            return Err(invalid(problem));
        }
        _ => return Err(invalid(describe_foreign(&magic))),
    };
    let dims = read_up_to(stream, 4 * rank)?;
    if dims.len() < 4 * rank {
        return Err(invalid("it ends inside its header"));
    }
    Ok(dims
        .as_chunks()
        .0
        .iter()
        .map(|&dim| u32::from_be_bytes(dim) as usize)
        .collect())
}

fn describe_foreign(magic: &[u8]) -> String {
    match magic {
        [] => "it is empty".into(),
        [b'<', ..] => "it is a web page, not an IDX file".into(),
        [b'P', b'K', ..] => "it is a zip archive, not an IDX file; unpack it first".into(),
        b"vers" => "it looks like a Git LFS pointer, not an IDX file; run `git lfs pull`".into(),
        _ => format!("it is not an IDX file: it starts with the bytes {magic:02x?}"),
    }
}

fn read_values(stream: &mut impl Read, dims: &[usize]) -> io::Result<Vec<u8>> {
    let len = dims.iter().copied().try_fold(1, usize::checked_mul);
    let len = len.filter(|&len| len <= MAX_BYTES && dims.first() <= Some(&MAX_ITEMS));
    let Some(len) = len else {
        return Err(invalid(format!(
            "its header declares shape {dims:?}, past the limit of 1 GiB or {MAX_ITEMS} items"
        )));
    };
    // Reserved pages cost nothing until written, so a header that lies wastes no memory.
    let values = read_up_to(stream, len)?;
    let declared = format!("its header declares shape {dims:?}, which is {len} bytes");
    if values.len() < len {
        return Err(invalid(format!(
            "{declared}, but only {} follow",
            values.len()
        )));
    }
    // Reading to the end also makes gzip verify its checksum.
    if !read_up_to(stream, 1)?.is_empty() {
        return Err(invalid(format!("{declared}, but more follow")));
    }
    Ok(values)
}
