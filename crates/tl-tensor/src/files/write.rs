//! Writing safetensors. The crate of that name orders metadata by a random hash, so the header is
//! put together here.

use std::cmp::Reverse;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::disk::{io_error, replace_file};
use super::{DTYPES, MAX_HEADER_BYTES, StateDict, VERSION, VERSION_KEY, swap_if_big_endian};
use crate::error::{Result, bail};
use crate::kernels::copy::copy_in_order;
use crate::shape::Shape;
use crate::tensor::Tensor;

const METADATA_NAME: &str = "__metadata__";

pub(super) fn write_file(state: &StateDict, path: &Path) -> Result<()> {
    let contents = Contents::of(state)?;
    replace_file(path, |file| contents.write(file))
}

pub(super) fn to_bytes(state: &StateDict) -> Result<Vec<u8>> {
    let contents = Contents::of(state)?;
    let (mut bytes, len) = (Vec::new(), contents.len);
    if !usize::try_from(len).is_ok_and(|len| bytes.try_reserve_exact(len).is_ok()) {
        bail!(OutOfMemory, "there is no memory for {len} bytes");
    }
    contents.write(&mut bytes)?;
    Ok(bytes)
}

struct Contents<'a> {
    header: Vec<u8>,
    tensors: Vec<(&'a str, &'a Tensor)>,
    /// The bytes of the whole file.
    len: u64,
}

impl<'a> Contents<'a> {
    fn of(state: &'a StateDict) -> Result<Self> {
        // With the widest elements first, every tensor is aligned, for readers that map the file.
        let mut tensors: Vec<_> = state.iter().collect();
        tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size_in_bytes()));
        let (header, data_len) = header(state, &tensors)?;
        Ok(Self {
            len: data_len.saturating_add((size_of::<u64>() + header.len()) as u64),
            header,
            tensors,
        })
    }

    fn write(&self, file: &mut dyn Write) -> Result<()> {
        let mut write = |bytes: &[u8]| file.write_all(bytes).map_err(io_error);
        write(&(self.header.len() as u64).to_le_bytes())?;
        write(&self.header)?;
        (self.tensors.iter()).try_for_each(|(_, tensor)| write(as_stored(tensor)?.dense_bytes()))
    }
}

/// The header, and how many bytes of tensors it describes.
fn header(state: &StateDict, tensors: &[(&str, &Tensor)]) -> Result<(Vec<u8>, u64)> {
    if state.get(METADATA_NAME).is_some() {
        bail!(
            InvalidArgument,
            "the tensor name {METADATA_NAME:?} is reserved"
        );
    }
    let mut metadata = state.metadata.clone();
    if metadata
        .insert(VERSION_KEY.into(), VERSION.to_string())
        .is_some()
    {
        bail!(
            InvalidArgument,
            "the metadata key {VERSION_KEY:?} is reserved"
        );
    }
    let mut text = format!(r#"{{"{METADATA_NAME}":{}"#, json!(metadata));
    let mut start = 0u64;
    for (name, tensor) in tensors {
        let (_, dtype) = DTYPES
            .iter()
            .find(|(own, _)| *own == tensor.dtype())
            .expect("every dtype is listed");
        let bytes = (tensor.numel() as u64).checked_mul(tensor.dtype().size_in_bytes() as u64);
        let Some(end) = bytes.and_then(|bytes| start.checked_add(bytes)) else {
            bail!(
                OutOfMemory,
                "tensor {name:?} of shape {:?} is too large for a file",
                tensor.shape()
            );
        };
        let (name, shape) = (json!(name), json!(tensor.shape()));
        text += &format!(
            r#",{name}:{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{start},{end}]}}"#
        );
        start = end;
    }
    let mut header = (text + "}").into_bytes();
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        bail!(
            InvalidArgument,
            "names and metadata take {} bytes, and the limit is {MAX_HEADER_BYTES}",
            header.len()
        );
    }
    Ok((header, start))
}

/// The elements in row-major order, little-endian.
pub(super) fn as_stored(tensor: &Tensor) -> Result<Tensor> {
    if cfg!(target_endian = "little") {
        return tensor.row_major();
    }
    let mut copy = copy_in_order(tensor, &Shape::row_major(tensor.ndim()))?;
    swap_if_big_endian(copy.dense_bytes_mut(), tensor.dtype().size_in_bytes());
    Ok(copy)
}
