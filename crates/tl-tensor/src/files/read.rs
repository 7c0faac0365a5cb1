//! Reading safetensors. Every size is checked against the file's before memory is taken for it.

use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::disk::{io_error, open};
use super::widen::Foreign;
use super::{DTYPES, MAX_HEADER_BYTES, StateDict, VERSION, VERSION_KEY, swap_if_big_endian};
use crate::create::uninit;
use crate::dtype::DType;
use crate::error::{Error, Result, bail, error};
use crate::tensor::Tensor;

/// The header's length comes first, as a `u64`.
const PREFIX: u64 = 8;

const FOREIGN: [(Foreign, Dtype); 6] = [
    (Foreign::I8, Dtype::I8),
    (Foreign::I16, Dtype::I16),
    (Foreign::U16, Dtype::U16),
    (Foreign::U64, Dtype::U64),
    (Foreign::F8E4M3, Dtype::F8_E4M3),
    (Foreign::F8E5M2, Dtype::F8_E5M2),
];

pub(super) const LFS_POINTER: &str =
    "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`";
pub(super) const GZIP: &str = "it is compressed with gzip; unpack it first";

pub(super) fn read_file(path: &Path) -> Result<StateDict> {
    let (file, len) = open(path)?;
    read(&mut BufReader::new(file), len)
}

pub(super) fn read(mut file: &mut dyn Read, len: u64) -> Result<StateDict> {
    let text = read_header(&mut file, len)?;
    let header = serde_json::from_slice::<Metadata>(&text);
    let header = header.map_err(|error| explain_bad_header(&text, &error))?;

    let mut state = StateDict::new();
    state
        .metadata
        .extend(header.metadata().clone().into_iter().flatten());
    check_version(state.metadata.remove(VERSION_KEY).as_deref())?;

    let (described, present) = (header.data_len() as u64, len - PREFIX - text.len() as u64);
    if described != present {
        let cause = if described > present {
            "it is cut short"
        } else {
            "it is too long"
        };
        bail!(
            Format,
            "{cause}: the header describes {described} bytes of tensors, and {present} follow"
        );
    }
    // The parser has checked that the tensors lie end to end, so they are read in one pass.
    let mut infos: Vec<_> = header.tensors().into_iter().collect();
    infos.sort_by(|(a, a_info), (b, b_info)| {
        (a_info.data_offsets, a).cmp(&(b_info.data_offsets, b))
    });
    for (name, info) in infos {
        let tensor = read_tensor(&mut file, &info.shape, info.dtype)
            .map_err(|error| error.within(format_args!("tensor {name:?}")))?;
        state.insert(name, tensor);
    }
    Ok(state)
}

fn read_header(file: &mut impl Read, len: u64) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(PREFIX + 1)
        .read_to_end(&mut start)
        .map_err(io_error)?;
    let claimed = start.first_chunk().map(|&bytes| u64::from_le_bytes(bytes));
    // No header is this long. Only then are other formats considered, since a real length can
    // begin with the same bytes as a pickle.
    let plausible = |claimed: &u64| *claimed <= u32::MAX.into();
    let Some(claimed) = claimed.filter(plausible) else {
        bail!(Format, "{}", describe_other_format(&start));
    };
    if claimed == 0
        || !start
            .get(PREFIX as usize)
            .is_none_or(|&byte| byte == b'{' || byte.is_ascii_whitespace())
    {
        bail!(Format, "{}", describe_other_format(&start));
    }
    let present = len.saturating_sub(PREFIX);
    check_header_len(claimed, present, MAX_HEADER_BYTES)?;
    let mut text = vec![0; claimed as usize];
    start[PREFIX as usize..]
        .chain(file)
        .read_exact(&mut text)
        .map_err(io_error)?;
    Ok(text)
}

pub(super) fn check_header_len(claimed: u64, present: u64, limit: u64) -> Result<()> {
    if claimed > present {
        bail!(
            Format,
            "it is cut short: the header should take {claimed} bytes, and {present} follow"
        );
    }
    if claimed > limit {
        bail!(
            Format,
            "its header takes {claimed} bytes, and the limit is {limit}"
        );
    }
    Ok(())
}

fn describe_other_format(start: &[u8]) -> &'static str {
    if let Some(cause) = describe_download(start) {
        return cause;
    }
    match start {
        [b'P', b'K', 3, 4, ..] => {
            "it is a zip archive, such as the pickled .pt file of `torch.save`; read that with `StateDict::load_torch` (feature torch-save), or in Python, convert it with `safetensors.torch.save_file(torch.load(path), new_path)`"
        }
        [0x80, 2..=5, ..] => {
            "it is a Python pickle, such as an older .pt file; read that with `StateDict::load_torch` (feature torch-save), or in Python, convert it with `safetensors.torch.save_file(torch.load(path), new_path)`"
        }
        _ if start.starts_with(b"\x93NUMPY") => "it is a NumPy .npy array, not a safetensors file",
        _ if start.trim_ascii_start().starts_with(b"{") => {
            "it looks like JSON, not a safetensors file; read an index of shards with `StateDict::load_sharded`"
        }
        _ => "it isn't a safetensors file: it doesn't start with a length and a JSON header",
    }
}

/// Recognises, from its first nine bytes or more, what a download may leave in place of any file of weights.
pub(super) fn describe_download(start: &[u8]) -> Option<&'static str> {
    match start {
        [] => Some("it is empty"),
        [0x1f, 0x8b, ..] => Some(GZIP),
        _ if start.starts_with(b"version h") => Some(LFS_POINTER),
        _ if start.trim_ascii_start().starts_with(b"<") => {
            Some("it is a web page, not the file itself; download the raw file")
        }
        _ => None,
    }
}

fn explain_bad_header(text: &[u8], error: &serde_json::Error) -> Error {
    // A newer version may hold what this one can't parse, and is then the better explanation.
    let json: serde_json::Value = serde_json::from_slice(text).unwrap_or_default();
    match check_version(json["__metadata__"][VERSION_KEY].as_str()) {
        Ok(()) => error!(Format, "its header is damaged: {error}"),
        Err(error) => error,
    }
}

fn check_version(version: Option<&str>) -> Result<()> {
    let Some(version) = version else {
        return Ok(());
    };
    match version.parse() {
        Ok(1..=VERSION) => Ok(()),
        Ok(0) | Err(_) => bail!(
            Format,
            "its format version is {version:?}, not a number from 1 up"
        ),
        Ok(newer) => bail!(
            Format,
            "it has format version {newer}, and this torch-lite reads up to {VERSION}; upgrade torch-lite"
        ),
    }
}

pub(super) fn read_tensor(file: &mut dyn Read, shape: &[usize], stored: Dtype) -> Result<Tensor> {
    let own = DTYPES.iter().find(|(_, dtype)| *dtype == stored);
    let foreign = FOREIGN.iter().find(|(_, dtype)| *dtype == stored);
    let (dtype, size) = match (own, foreign) {
        (Some(&(dtype, _)), _) => (dtype, dtype.size_in_bytes()),
        (_, Some((foreign, _))) => (foreign.dtype(), foreign.size_in_bytes()),
        _ => bail!(
            Format,
            "dtype {stored} isn't supported; in Python, convert the tensor with `.float()`, or `torch.view_as_real` if it is complex"
        ),
    };
    let mut tensor = uninit(shape, dtype)?;
    let len = tensor.numel() * size;
    let bytes = tensor.dense_bytes_mut();
    file.read_exact(&mut bytes[..len]).map_err(io_error)?;
    swap_if_big_endian(&mut bytes[..len], size);
    if let Some((foreign, _)) = foreign {
        foreign.widen(bytes)?;
    }
    if dtype == DType::Bool
        && let Some(byte) = bytes.iter().find(|&&byte| byte > 1)
    {
        bail!(Format, "a bool must be 0 or 1, got {byte}");
    }
    Ok(tensor)
}
