//! Tensor data that lies in other files, in the model's own folder.

use std::collections::HashMap;
use std::io::{Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::bytes::Bytes;
use tl_nn::{Result, Tensor};
use tl_tensor::internal::open_file;

use super::tensor::{byte_len, decode_tensor, encode_tensor};
use super::{io_error, read_bytes};
use crate::error::{Text, bail, error, within};
use crate::proto::TensorProto;

/// Reads the tensors of one model, wherever their data is.
#[derive(Default)]
pub(crate) struct ExternalData {
    /// None for a model that came as bytes.
    model: Option<PathBuf>,
    bytes_read: HashMap<PathBuf, u64>,
}

impl ExternalData {
    pub fn beside(model: &Path) -> Self {
        Self {
            model: Some(model.into()),
            ..Self::default()
        }
    }

    /// Decodes `proto`, and leaves it sharing the tensor's memory in place of the file's.
    pub fn load(&mut self, proto: &mut TensorProto) -> Result<Tensor> {
        if proto.data_location == TensorProto::EXTERNAL {
            proto.raw_data = self.read(proto)?;
        }
        let tensor = decode_tensor(proto)?;
        *proto = encode_tensor(&proto.name, &tensor)?;
        Ok(tensor)
    }

    fn read(&mut self, proto: &TensorProto) -> Result<Bytes> {
        let entry = |key: &str| {
            let found = proto.external_data.iter().find(|entry| entry.key == key);
            found.map(|entry| entry.value.as_str())
        };
        let number = |key: &str, default: u64| match entry(key) {
            None => Ok(default),
            Some(text) => (text.parse())
                .map_err(|_| error!(Format, "its external data has the {key} \"{}\"", Text(text))),
        };
        let (offset, len) = (number("offset", 0)?, byte_len(proto)?);
        let stated = number("length", len)?;
        if stated != len {
            bail!(
                Format,
                "its shape takes {len} bytes, but its external data has {stated}"
            );
        }
        let location = entry("location").unwrap_or_default();
        (self.read_range(location, offset, len))
            .map_err(within(format_args!("external data \"{}\"", Text(location))))
    }

    fn read_range(&mut self, location: &str, offset: u64, len: u64) -> Result<Bytes> {
        let path = self.locate(location)?;
        let (mut file, size) = open_file(&path)?;
        if offset.saturating_add(len) > size {
            bail!(
                Format,
                "it has {size} bytes, too few for {len} at offset {offset}"
            );
        }
        // Otherwise a small model could fill the memory with copies of one range.
        let total = self.bytes_read.entry(path).or_default();
        *total += len;
        if *total / 2 > size {
            bail!(
                Format,
                "tensors overlap in it, and take more than twice its {size} bytes"
            );
        }
        file.seek(SeekFrom::Start(offset)).map_err(io_error)?;
        read_bytes(file, len)
    }

    fn locate(&self, location: &str) -> Result<PathBuf> {
        let Some(model) = &self.model else {
            bail!(
                Format,
                "a model from bytes has no folder to find it in; use `Model::load`"
            );
        };
        let outside = || error!(Format, "it must be in the model's own folder");
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(descends) {
            return Err(outside());
        }
        let resolve = |path: &Path| path.canonicalize().map_err(io_error);
        let folder = model.with_file_name(".");
        let path = resolve(&folder.join(location))?;
        // In Hugging Face's cache, the model and its data are both links into one other folder.
        let is_inside =
            path.starts_with(resolve(&folder)?) || path.parent() == resolve(model)?.parent();
        is_inside.then_some(path).ok_or_else(outside)
    }
}
