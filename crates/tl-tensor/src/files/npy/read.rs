//! Reading `.npy`. Every size is checked against the input's before memory is taken for it.

use std::io::Read;

use super::header::parse;
use super::{DTYPES, MAGIC};
use crate::create::uninit;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::files::disk::io_error;
use crate::files::read::{GZIP, LFS_POINTER, check_header_len};
use crate::files::widen::Foreign;
use crate::shape::Shape;
use crate::shape::checked_shape;
use crate::tensor::Tensor;

/// The arrays that we read have headers of about 100 bytes. Only structured ones need more.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// How the elements lie in the file, and the dtype that they are read as.
struct Elements {
    foreign: Option<Foreign>,
    size: usize,
    swapped: bool,
    dtype: DType,
}

/// Reads the one array that the `len` bytes of `input` hold.
pub(super) fn read(mut input: impl Read, len: u64) -> Result<Tensor> {
    let (text, present) = read_header(&mut input, len)?;
    let text = String::from_utf8_lossy(&text);
    let header = parse(&text)?;
    let elements = elements(header.descr)?;
    let mut shape = checked_shape(&header.shape)?;
    let described = shape.iter().product::<usize>() as u128 * elements.size as u128;
    if described != present.into() {
        let cause = if described > present.into() {
            "it is cut short"
        } else {
            "it is too long, or holds several arrays"
        };
        bail!(
            Format,
            "{cause}: the header describes {described} bytes of elements, and {present} follow"
        );
    }
    if !header.fortran_order {
        return read_elements(&mut input, &shape, &elements);
    }
    shape.reverse();
    let reversed = Shape::from_fn(shape.len(), |dim| shape.len() - 1 - dim);
    read_elements(&mut input, &shape, &elements)?
        .permute(&*reversed)?
        .row_major()
}

/// The header's text, and how many bytes follow it.
fn read_header(input: &mut impl Read, len: u64) -> Result<(Vec<u8>, u64)> {
    let mut left = len;
    let mut take = |count: u64| {
        let mut bytes = vec![0; count.min(left) as usize];
        input.read_exact(&mut bytes).map_err(io_error)?;
        left -= bytes.len() as u64;
        Result::<_>::Ok((bytes, left))
    };
    let (start, _) = take(MAGIC.len() as u64 + 2)?;
    let width = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => bail!(
            Format,
            "it has .npy version {major}.{minor}, and this torch-lite reads 1.0, 2.0 and 3.0"
        ),
        Some(_) => bail!(Format, "it is cut short before its header"),
        None => bail!(Format, "{}", describe_other_format(&start)),
    };
    let (claimed, present) = take(width)?;
    if claimed.len() as u64 != width {
        bail!(Format, "it is cut short before its header");
    }
    let claimed = claimed
        .iter()
        .rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    check_header_len(claimed, present, MAX_HEADER_BYTES)?;
    take(claimed)
}

fn describe_other_format(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty",
        _ if start.starts_with(b"version ") => LFS_POINTER,
        [b'P', b'K', ..] => {
            "it is a zip archive, such as a .npz or .pt file; unzip a .npz to get a .npy for each array, or save one with `numpy.save`"
        }
        // A safetensors file starts with a length, which can begin as a pickle does.
        [0x80, 2..=5, 1..=255, ..] => {
            "it is a Python pickle; in Python, save the array with `numpy.save`"
        }
        [_, _, _, _, 0, 0, 0, 0] => {
            "it looks like a safetensors file; read it with `StateDict::load`"
        }
        [0x1f, 0x8b, ..] => GZIP,
        _ if start.trim_ascii_start().starts_with(b"<") => {
            "it is a web page, not a .npy file; download the raw file"
        }
        _ => r"it isn't a .npy file: it doesn't start with \x93NUMPY",
    }
}

fn elements(descr: &str) -> Result<Elements> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let own = DTYPES.iter().find(|(_, own)| *own == code);
    let foreign = match code {
        "i1" => Some(Foreign::I8),
        "i2" => Some(Foreign::I16),
        "u2" => Some(Foreign::U16),
        "u8" => Some(Foreign::U64),
        _ => None,
    };
    let (dtype, size) = match (own, foreign) {
        (Some(&(dtype, _)), _) => (dtype, dtype.size_in_bytes()),
        (_, Some(foreign)) => (foreign.dtype(), foreign.size_in_bytes()),
        _ => {
            let what = match code.as_bytes() {
                [b'O', ..] => "pickled Python objects",
                [b'c', ..] => "complex numbers",
                [b'S' | b'U' | b'a', ..] => "strings",
                [b'M' | b'm', ..] => "dates or durations",
                [b'V', ..] => "raw bytes or bfloat16",
                b"f12" | b"f16" => "extended-precision floats",
                _ => "an unknown type",
            };
            bail!(
                Format,
                "it holds {what} ({descr:?}); expected bools, integers or floats of up to 64 bits, so convert it with `astype` in Python"
            );
        }
    };
    let other_endian = if cfg!(target_endian = "little") {
        '>'
    } else {
        '<'
    };
    Ok(Elements {
        foreign,
        size,
        swapped: descr.starts_with(other_endian),
        dtype,
    })
}

fn read_elements(input: &mut impl Read, shape: &[usize], elements: &Elements) -> Result<Tensor> {
    let mut tensor = uninit(shape, elements.dtype)?;
    let len = tensor.numel() * elements.size;
    let bytes = tensor.dense_bytes_mut();
    input.read_exact(&mut bytes[..len]).map_err(io_error)?;
    if elements.swapped {
        bytes[..len]
            .chunks_exact_mut(elements.size)
            .for_each(<[u8]>::reverse);
    }
    if let Some(foreign) = elements.foreign {
        foreign.widen(bytes)?;
    } else if elements.dtype == DType::Bool {
        // NumPy takes any other byte as true as well, and Pillow's one-bit images have 255.
        bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
    }
    Ok(tensor)
}
