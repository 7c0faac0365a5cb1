//! Telling the kinds and versions of stored files apart. `docs/formats.md` has their layouts.

pub mod checksum;

use anyhow::{Result, bail};
use tl_nn::prelude::StateDict;

/// A checkpoint's description of its run.
pub const RUN_KEY: &str = "tl_mnist.run";
/// Starts the names of the network's tensors in a checkpoint.
pub const MODEL_PREFIX: &str = "model.";

pub struct Format {
    name: &'static str,
    pub version_key: &'static str,
    pub newest: u64,
}

pub const WEIGHTS: Format = Format {
    name: "weights",
    version_key: "tl_mnist.weights_version",
    newest: 3,
};

pub const CHECKPOINT: Format = Format {
    name: "checkpoint",
    version_key: "tl_mnist.checkpoint_version",
    newest: 3,
};

impl Format {
    /// The version of `file`, or 0 if it gives none. One that is too new is refused.
    pub fn version_of(&self, file: &StateDict) -> Result<u64> {
        let Self { name, newest, .. } = *self;
        let Some(text) = file.metadata(self.version_key) else {
            return Ok(0);
        };
        match text.parse::<u64>() {
            Ok(0) | Err(_) => {
                bail!("its {name} format version is {text:?}, not a number from 1 up")
            }
            Ok(version) if version > newest => bail!(
                "it has the newer {name} format version {version}, and this tl-mnist reads up to {newest}; upgrade tl-mnist"
            ),
            Ok(version) => Ok(version),
        }
    }
}

/// Either key is enough, so that damage to one doesn't make a checkpoint pass for weights.
pub fn is_checkpoint(file: &StateDict) -> bool {
    [CHECKPOINT.version_key, RUN_KEY]
        .iter()
        .any(|key| file.metadata(key).is_some())
}
