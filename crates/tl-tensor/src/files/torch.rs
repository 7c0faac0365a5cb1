//! The files of `torch.save`. pytorch-reader parses their pickles as data, and calls nothing that they name.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use pytorch_reader::{DType as Stored, PytorchError, PytorchReader};
use safetensors::Dtype;
use zip::ZipArchive;

use super::disk::{io_error, open};
use super::read::{describe_download, read_tensor};
use super::{StateDict, swap_if_big_endian};
use crate::error::{Error, Result, bail, error};
use crate::tensor::Tensor;

/// How many times its own size a file may grow to. Tied weights, expanded views and compression each
/// make a real file grow a little, and could make a damaged one fill the memory.
const MAX_GROWTH: u64 = 32;
/// What even the smallest file may grow to.
const MIN_LIMIT_BYTES: u64 = 64 << 20;
/// What a compressed pickle may grow to. Parsing takes up to a hundred times its size in memory.
const MAX_INFLATED_PICKLE_BYTES: u64 = 1 << 20;

pub(super) fn read_torch(path: &Path) -> Result<StateDict> {
    let (mut file, len) = open(path)?;
    let limit = len.saturating_mul(MAX_GROWTH).max(MIN_LIMIT_BYTES);
    let mut start = Vec::new();
    (&mut file)
        .take(9)
        .read_to_end(&mut start)
        .map_err(io_error)?;
    match &start[..] {
        [b'P', b'K', ..] => check_archive(file, len, limit)?,
        [_, _, _, _, 0, 0, 0, 0, b'{'] => bail!(
            Format,
            "it is a safetensors file; read it with `StateDict::load`"
        ),
        _ => describe_download(&start).map_or(Ok(()), |cause| Err(error!(Format, "{cause}")))?,
    }

    let reader = PytorchReader::new(path).map_err(explain)?;
    let mut stored: Vec<_> = reader.into_tensors().into_iter().collect();
    if stored.is_empty() {
        bail!(Format, "it holds no tensors");
    }
    check_growth(
        stored.iter().map(|(_, tensor)| tensor.byte_len() as u64),
        limit,
    )?;
    stored.sort_by(|(a, _), (b, _)| a.cmp(b));
    let entries = stored.into_iter().map(|(name, stored)| {
        // The library's own errors name the tensor.
        let bytes = stored.read().map_err(|error| explain(error.into()))?;
        let tensor = into_pool(bytes, &stored);
        let tensor = tensor.map_err(|error| error.within(format_args!("tensor {name:?}")))?;
        Ok((name, tensor))
    });
    entries.collect()
}

/// Refuses an archive that would unpack to too much, or that `torch.jit.save` wrote.
fn check_archive(mut file: File, len: u64, limit: u64) -> Result<()> {
    let damaged = |error| error!(Format, "its zip archive is damaged or cut short: {error}");
    file.rewind().map_err(io_error)?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut sizes = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        let name = entry.name_raw();
        if name.ends_with(b"/constants.pkl") {
            bail!(
                Format,
                "it is a TorchScript program; in the PyTorch that wrote it, convert it with `torch.save(torch.jit.load(path).state_dict(), new_path)`"
            );
        }
        if name.ends_with(b"data.pkl") {
            check_growth([entry.size()], len.max(MAX_INFLATED_PICKLE_BYTES))?;
        }
        sizes.push(entry.size());
    }
    check_growth(sizes, limit)
}

fn check_growth(sizes: impl IntoIterator<Item = u64>, limit: u64) -> Result<()> {
    let total = sizes.into_iter().fold(0, u64::saturating_add);
    if total > limit {
        bail!(
            Format,
            "it would unpack to {total} bytes, and the limit for a file of its size is {limit}; it is damaged, or holds large expanded views"
        );
    }
    Ok(())
}

fn explain(error: PytorchError) -> Error {
    match error {
        PytorchError::Io(error) if error.raw_os_error().is_some() => io_error(error),
        _ => error!(
            Format,
            "it is damaged, or holds what isn't read ({error:.300}); if PyTorch loads it, save only a dict of dense, real tensors",
            error = error.to_string()
        ),
    }
}

fn into_pool(mut bytes: Vec<u8>, stored: &pytorch_reader::Tensor) -> Result<Tensor> {
    let dtype = match stored.dtype() {
        Stored::F64 => Dtype::F64,
        Stored::F32 => Dtype::F32,
        Stored::F16 => Dtype::F16,
        Stored::BF16 => Dtype::BF16,
        Stored::I64 => Dtype::I64,
        Stored::I32 => Dtype::I32,
        Stored::I16 => Dtype::I16,
        Stored::I8 => Dtype::I8,
        Stored::U64 => Dtype::U64,
        Stored::U32 => Dtype::U32,
        Stored::U16 => Dtype::U16,
        Stored::U8 => Dtype::U8,
        Stored::Bool => Dtype::BOOL,
    };
    // The library gives native byte order, and `read_tensor` expects a file's.
    swap_if_big_endian(&mut bytes, stored.dtype().size());
    read_tensor(&mut &bytes[..], stored.shape(), dtype)
}
