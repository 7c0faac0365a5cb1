//! Reading and writing `.onnx` files, within limits that make a damaged one harmless.

mod budget;
mod external;
mod tensor;

use std::io::{self, Read};
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;
use tl_nn::{Error, Result};
use tl_tensor::internal::{open_file, replace_file};

use crate::error::{bail, error};
use crate::proto::ModelProto;

pub(crate) use external::ExternalData;
pub(crate) use tensor::{MAX_RANK, code_of, dtype_of, type_name};
pub use tensor::{decode_tensor, encode_tensor};

/// Protocol buffers can't be larger.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;

pub(crate) fn read(path: &Path) -> Result<ModelProto> {
    let (file, len) = open_file(path)?;
    decode(file, len)
}

/// Decodes the next `len` bytes of `source`.
pub(crate) fn decode(source: impl Read, len: u64) -> Result<ModelProto> {
    if len > MAX_FILE_BYTES {
        bail!(
            Format,
            "it has {len} bytes, and an ONNX file has less than 2 GiB; larger weights belong in external data"
        );
    }
    let bytes = read_bytes(source, len)?;
    if bytes.starts_with(b"version https://git-lfs") {
        bail!(
            Format,
            "it is a Git LFS pointer, not the model; fetch that with `git lfs pull`"
        );
    }
    budget::check(&bytes)?;
    ModelProto::decode(bytes).map_err(damaged)
}

pub(crate) fn encode(model: &ModelProto) -> Result<Vec<u8>> {
    let len = model.encoded_len() as u64;
    if len > MAX_FILE_BYTES {
        bail!(
            Format,
            "the model takes {len} bytes, and an ONNX file has less than 2 GiB"
        );
    }
    let mut bytes = with_capacity(len)?;
    model.encode(&mut bytes).expect("a `Vec` grows");
    Ok(bytes)
}

/// Replaces the file at `path` only once the new one is complete.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, |file| file.write_all(bytes).map_err(io_error))
}

fn read_bytes(source: impl Read, len: u64) -> Result<Bytes> {
    let mut bytes = with_capacity(len)?;
    source.take(len).read_to_end(&mut bytes).map_err(io_error)?;
    Ok(bytes.into())
}

fn with_capacity(len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match usize::try_from(len).map(|len| bytes.try_reserve_exact(len)) {
        Ok(Ok(())) => Ok(bytes),
        _ => bail!(OutOfMemory, "there isn't enough memory for its {len} bytes"),
    }
}

fn io_error(error: io::Error) -> Error {
    error!(Io, "{error}")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Format, "it is damaged, or isn't an ONNX model ({cause})")
}
