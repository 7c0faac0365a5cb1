//! Named tensors, and the files that hold them.

pub(crate) mod disk;
pub(crate) mod npy;
mod read;
mod shards;
#[cfg(feature = "torch-save")]
mod torch;
mod widen;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Debug};
use std::path::Path;

use safetensors::Dtype;

use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::{Tensor, bytes};

const VERSION_KEY: &str = "torch_lite.format_version";
const VERSION: u64 = 1;
/// Room for about 100,000 tensors. Parsing takes many times a header's size in memory.
const MAX_HEADER_BYTES: u64 = 16 << 20;

const DTYPES: [(DType, Dtype); 9] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// Named tensors in the order of their insertion, with text metadata: a safetensors file in memory.
///
/// ```
/// # use tl_tensor::{DType, StateDict, Tensor};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("weights.safetensors");
/// let mut state = StateDict::new();
/// state.insert("bias", Tensor::ones([2], DType::F32)?);
/// state.set_metadata("epoch", "3");
/// state.save(&path)?;
///
/// let loaded = StateDict::load(&path)?;
/// assert_eq!(loaded.get("bias").unwrap().to_vec::<f32>()?, [1.0, 1.0]);
/// assert_eq!(loaded.metadata("epoch"), Some("3"));
/// # Ok::<(), tl_tensor::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct StateDict {
    entries: Vec<(String, Tensor)>,
    positions: HashMap<String, usize>,
    metadata: BTreeMap<String, String>,
}

impl StateDict {
    /// No tensors and no metadata.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a safetensors file into the current pool. The tensors come in the order of their data.
    ///
    /// A file that is damaged, of another kind or of a newer format version is refused.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read::read_file(path)
            .map_err(|error| error.within(format_args!("can't load {}", path.display())))
    }

    /// Reads a model that is split into several safetensors files, given the path of their index,
    /// such as `model.safetensors.index.json`.
    ///
    /// The shards must lie in the index's folder, and hold exactly the tensors that it lists for each.
    pub fn load_sharded(index: impl AsRef<Path>) -> Result<Self> {
        let index = index.as_ref();
        shards::read_sharded(index)
            .map_err(|error| error.within(format_args!("can't load {}", index.display())))
    }

    /// Reads the tensors in a file of `torch.save`, sorted by name. It needs the feature `torch-save`.
    ///
    /// The file is read as data, and nothing in it is executed. Keys of nested dicts and indices of
    /// lists are joined with dots, and values that aren't tensors are left out.
    ///
    /// ```no_run
    /// # use tl_tensor::StateDict;
    /// // torch.save({"model": model.state_dict(), "epoch": 3}, "checkpoint.pt")
    /// let weights = StateDict::load_torch("checkpoint.pt")?.strip_prefix("model.");
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The file is damaged, would unpack to over 32 times its size, is a TorchScript program, or has
    /// sparse, quantized or complex tensors.
    #[cfg(feature = "torch-save")]
    pub fn load_torch(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        torch::read_torch(path)
            .map_err(|error| error.within(format_args!("can't load {}", path.display())))
    }

    /// Writes a safetensors file, which PyTorch can read. Equal contents give equal bytes.
    ///
    /// An existing file is replaced only once the new one is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        write::write_file(self, path)
            .map_err(|error| error.within(format_args!("can't save {}", path.display())))
    }

    /// As [`load`](Self::load), from a file's content: for `include_bytes!`, or in a browser.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let len = bytes.len() as u64;
        read::read(&mut bytes, len).map_err(|error| error.within("StateDict::from_bytes"))
    }

    /// The content of the file that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        write::to_bytes(self).map_err(|error| error.within("StateDict::to_bytes"))
    }

    /// Stores `tensor`, detached. A tensor that had this name is returned, and its place is kept.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) -> Option<Tensor> {
        let (name, tensor) = (name.into(), tensor.detach());
        if let Some(&position) = self.positions.get(&name) {
            return Some(std::mem::replace(&mut self.entries[position].1, tensor));
        }
        self.positions.insert(name.clone(), self.entries.len());
        self.entries.push((name, tensor));
        None
    }

    /// Stores each tensor of `part` under `prefix` and its own name, as in `model.fc.weight`.
    pub fn insert_prefixed(&mut self, prefix: &str, part: &StateDict) {
        for (name, tensor) in part.iter() {
            self.insert(format!("{prefix}{name}"), tensor.clone());
        }
    }

    /// The tensors whose names start with `prefix`, named without it. Metadata is left behind.
    pub fn strip_prefix(&self, prefix: &str) -> StateDict {
        let entries = self.iter();
        entries
            .filter_map(|(name, tensor)| Some((name.strip_prefix(prefix)?, tensor.clone())))
            .collect()
    }

    /// Gives both names the tensor that either has, as PyTorch's state has for tied weights.
    ///
    /// A model here holds a tied weight once. Call this before saving for PyTorch. Before loading a
    /// file, which may have either name or both, call it and [`remove`](Self::remove) the name that
    /// the model lacks.
    ///
    /// ```
    /// # use tl_tensor::{DType, StateDict, Tensor};
    /// let mut state = StateDict::from_iter([("head.weight", Tensor::ones([5, 2], DType::F32)?)]);
    /// state.tie("tokens.weight", "head.weight")?;
    /// state.remove("head.weight");
    /// assert!(state.names().eq(["tokens.weight"]));
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Neither name is there, or both are and their tensors differ.
    pub fn tie(&mut self, name: &str, other: &str) -> Result<()> {
        match (self.get(name).cloned(), self.get(other).cloned()) {
            (Some(tensor), None) => drop(self.insert(other, tensor)),
            (None, Some(tensor)) => drop(self.insert(name, tensor)),
            (Some(a), Some(b)) => {
                if (a.shape(), a.dtype()) != (b.shape(), b.dtype())
                    || bytes(&a.contiguous()?) != bytes(&b.contiguous()?)
                {
                    bail!(
                        InvalidArgument,
                        "StateDict::tie: {name:?} and {other:?} differ, so these weights weren't tied"
                    );
                }
            }
            (None, None) => bail!(
                InvalidArgument,
                "StateDict::tie: there is no tensor named {name:?} or {other:?}"
            ),
        }
        Ok(())
    }

    /// The tensor of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        Some(&self.entries[*self.positions.get(name)?].1)
    }

    /// Takes out the tensor of this name. The others keep their order.
    pub fn remove(&mut self, name: &str) -> Option<Tensor> {
        let removed = self.positions.remove(name)?;
        for position in self.positions.values_mut() {
            *position -= usize::from(*position > removed);
        }
        Some(self.entries.remove(removed).1)
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    /// The names and tensors, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.entries
            .iter()
            .map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The metadata under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// Sets the metadata under `key`. The library's own keys start with `torch_lite.`.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }
}

impl<N: Into<String>> FromIterator<(N, Tensor)> for StateDict {
    fn from_iter<I: IntoIterator<Item = (N, Tensor)>>(entries: I) -> Self {
        let mut state = Self::new();
        for (name, tensor) in entries {
            state.insert(name, tensor);
        }
        state
    }
}

/// Lists dtypes and shapes, not values.
impl Debug for StateDict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("StateDict");
        for (name, tensor) in self.iter() {
            fields.field(
                name,
                &format_args!("{} {:?}", tensor.dtype(), tensor.shape()),
            );
        }
        fields.field("metadata", &self.metadata).finish()
    }
}

/// Converts elements between this machine's byte order and the file's, which is little-endian.
fn swap_if_big_endian(bytes: &mut [u8], element_size: usize) {
    if cfg!(target_endian = "big") {
        bytes
            .chunks_exact_mut(element_size)
            .for_each(<[u8]>::reverse);
    }
}
