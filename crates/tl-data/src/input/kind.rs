//! Telling formats apart by their first bytes.

use std::io;

use super::Stream;

/// What a stream holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Idx,
    Npy,
    Zip,
    Text,
    /// Nothing that can be read here, with a clause that says what it is and what to do.
    Foreign(&'static str),
}

const ARCHIVE: &str =
    "it is an archive or is compressed, but not with zip or gzip; unpack it first";
const PICTURE: &str = "it is a single picture; give a folder with a subfolder for each class";
const TAR_MAGIC_AT: usize = 257;

const SIGNATURES: [(&[u8], &str); 12] = [
    (
        b"version https://git-lfs",
        "it is a Git LFS pointer, not the data; run `git lfs pull`",
    ),
    (b"\x89PNG", PICTURE),
    (b"\xff\xd8\xff", PICTURE),
    (b"7z\xbc\xaf", ARCHIVE),
    (b"Rar!\x1a", ARCHIVE),
    (b"\xfd7zXZ", ARCHIVE),
    (b"\x28\xb5\x2f\xfd", ARCHIVE),
    (b"BZh9", ARCHIVE),
    (b"\xd0\xcf\x11\xe0", super::zip::WORKBOOK),
    (b"PAR1", "it is a Parquet file; save it as CSV or .npz"),
    (
        b"\x89HDF",
        "it is an HDF5 file; save its arrays with `numpy.savez`",
    ),
    (
        b"MATLAB ",
        "it is a MATLAB file; save its arrays with `numpy.savez`",
    ),
];

impl Stream {
    pub(crate) fn kind(&mut self) -> io::Result<Kind> {
        let head = self.peek(512)?;
        if let Some((_, what)) = SIGNATURES.iter().find(|(start, _)| head.starts_with(start)) {
            return Ok(Kind::Foreign(what));
        }
        let is_tar = (head.get(TAR_MAGIC_AT..)).is_some_and(|rest| rest.starts_with(b"ustar"));
        Ok(match head[..] {
            [] => Kind::Foreign("it is empty"),
            [0, 0, 0x08 | 0x09 | 0x0b..=0x0e, ..] => Kind::Idx,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Kind::Npy,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Kind::Zip,
            [0x80, 2..=5, ..] => Kind::Foreign(
                "it is a Python pickle, which could run code; save its arrays with `numpy.savez`",
            ),
            _ if is_tar => Kind::Foreign(ARCHIVE),
            _ if is_markup(&head) => Kind::Foreign("it is a web page; download the raw file"),
            // UTF-16 has single zeros, but not two characters of them.
            _ if head.windows(3).any(|bytes| bytes == [0; 3]) => {
                Kind::Foreign("it is not an IDX file, a NumPy file, a zip archive or a table")
            }
            _ => Kind::Text,
        })
    }
}

fn is_markup(head: &[u8]) -> bool {
    let head = head.trim_ascii_start().to_ascii_lowercase();
    let starts = ["<!", "<?xml", "<html", "<head", "<body"];
    starts
        .iter()
        .any(|start| head.starts_with(start.as_bytes()))
}
