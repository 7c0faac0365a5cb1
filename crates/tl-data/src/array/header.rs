//! The headers of IDX and `.npy` files.

use std::io::{self, Read};

use tl_tensor::internal::parse_npy_header;

use super::element::{Class, Element};
use crate::error::{invalid, refuse};
use crate::limits::MAX_LABEL_BYTES;
use crate::memory::read_up_to;

/// NumPy writes about 100 bytes for the arrays that can be read here.
const MAX_NPY_HEADER: u32 = 1 << 16;
/// As many as NumPy allows.
const MAX_RANK: usize = 64;

pub(super) struct Header {
    pub element: Element,
    pub dims: Vec<usize>,
    /// Whether the first dimension changes fastest.
    pub fortran_order: bool,
    /// Its own length in bytes.
    pub len: u64,
}

fn take(stream: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let bytes = read_up_to(stream, len)?;
    if bytes.len() < len {
        refuse!("it ends inside its header");
    }
    Ok(bytes)
}

/// Two zero bytes, a type, a rank, then a big-endian `u32` for each dimension.
pub(super) fn idx(stream: &mut impl Read) -> io::Result<Header> {
    let magic = take(stream, 4)?;
    let (class, size) = match magic[2] {
        0x08 => (Class::Unsigned, 1),
        0x09 => (Class::Signed, 1),
        0x0b => (Class::Signed, 2),
        0x0c => (Class::Signed, 4),
        0x0d => (Class::Float, 4),
        0x0e => (Class::Float, 8),
        other => refuse!("its elements have the unknown type {other:#04x}"),
    };
    let dims = take(stream, 4 * usize::from(magic[3]))?;
    let sizes = dims.as_chunks().0.iter();
    Ok(Header {
        element: Element {
            class,
            size,
            big_endian: true,
        },
        dims: sizes.map(|&dim| u32::from_be_bytes(dim) as usize).collect(),
        fortran_order: false,
        len: (magic.len() + dims.len()) as u64,
    })
}

/// Six bytes of magic, a version, a little-endian length, then a Python dictionary.
pub(super) fn npy(stream: &mut impl Read) -> io::Result<Header> {
    let magic = take(stream, 8)?;
    let width = match [magic[6], magic[7]] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        [major, minor] => refuse!("it has .npy version {major}.{minor}; expected 1.0, 2.0 or 3.0"),
    };
    let mut len = [0; 4];
    len[..width].copy_from_slice(&take(stream, width)?);
    let len = u32::from_le_bytes(len);
    if len > MAX_NPY_HEADER {
        refuse!("its header takes {len} bytes, past the limit of {MAX_NPY_HEADER}");
    }
    let text = take(stream, len as usize)?;
    let dictionary = String::from_utf8_lossy(&text);
    let header = parse_npy_header(&dictionary).map_err(|error| invalid(error.to_string()))?;
    if header.shape.len() > MAX_RANK {
        refuse!("its header declares {} dimensions", header.shape.len());
    }
    Ok(Header {
        element: npy_element(header.descr)?,
        dims: header.shape,
        fortran_order: header.fortran_order,
        len: (magic.len() + width + text.len()) as u64,
    })
}

fn npy_element(descr: &str) -> io::Result<Element> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let (letter, count) = code.split_at_checked(1).unwrap_or_default();
    let (class, size) = match (letter, count.parse().unwrap_or(0)) {
        ("b", 1) => (Class::Bool, 1),
        ("u", size @ (1 | 2 | 4 | 8)) => (Class::Unsigned, size),
        ("i", size @ (1 | 2 | 4 | 8)) => (Class::Signed, size),
        ("f", size @ (2 | 4 | 8)) => (Class::Float, size),
        ("S", count @ 1..=MAX_LABEL_BYTES) => (Class::Bytes, count),
        ("U", count @ 1..=MAX_LABEL_BYTES) => (Class::Unicode, 4 * count),
        ("O", _) => refuse!(
            "it holds pickled Python objects, which could run code; convert it with `astype(int)` or `astype(str)` before saving"
        ),
        _ => refuse!(
            "its elements have type {descr:?}; expected integers or floats of up to 64 bits"
        ),
    };
    let big_endian =
        descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
    Ok(Element {
        class,
        size,
        big_endian,
    })
}
