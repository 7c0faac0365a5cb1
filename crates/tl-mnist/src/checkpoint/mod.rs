//! Checkpoint files: a whole run in one safetensors file. `docs/formats.md` has the layout.

mod backup;
mod resume;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tl_nn::prelude::{DType, StateDict};

use crate::args::TrainArgs;
use crate::card::Card;
use crate::console::with_hint;
use crate::data::{Data, DefaultData, Inputs, Samples};
use crate::format::{CHECKPOINT, RUN_KEY, checksum, is_checkpoint};
use crate::weights::Weights;
pub use backup::back_up;

/// What a checkpoint says about its run, beside the tensors.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub settings: BTreeMap<String, String>,
    /// How many steps have been taken.
    pub step: usize,
    /// Where relative paths in the settings start.
    folder: String,
    pub default_data: Option<DefaultData>,
    pub train: Fingerprint,
    pub test: Fingerprint,
    /// The fingerprint of the weights of `--load`.
    pub loaded: Option<String>,
    /// The program's version and instruction set, on which the last bits depend.
    pub build: String,
    /// Whether the run began with version 1, and so reads its files by the rules of that time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    legacy_files: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub images: usize,
    pub sha256: String,
}

impl Run {
    pub fn new(args: &TrainArgs, data: &Data, loaded: Option<String>) -> Result<Self> {
        let folder = std::env::current_dir().unwrap_or_default();
        Ok(Self {
            settings: args.to_map(),
            step: 0,
            folder: folder.display().to_string(),
            default_data: data.default,
            train: Fingerprint::of(&data.train.set)?,
            test: Fingerprint::of(&data.test.set)?,
            loaded,
            build: format!("tl-mnist {} on {}", env!("CARGO_PKG_VERSION"), tl_nn::isa()),
            legacy_files: args.reading.legacy_splits,
        })
    }

    /// Adds the settings that version 1 lacks, as its runs had them.
    fn upgrade_version_1(&mut self) {
        self.legacy_files = true;
        let has_path = ["data", "test-data"]
            .iter()
            .any(|&name| self.settings.contains_key(name));
        let names = ["standardise", "calibrate"]
            .into_iter()
            .chain(has_path.then_some("redraw"));
        self.settings
            .extend(names.map(|name| (name.into(), "no".into())));
    }

    /// The steps of all the epochs.
    fn steps(&self) -> Option<usize> {
        let args = TrainArgs::from_map(&self.settings).ok()?;
        args.epochs?
            .checked_mul(self.train.images.div_ceil(args.run.batch_size()))
    }

    fn is_finished(&self) -> bool {
        self.steps().is_none_or(|steps| self.step >= steps)
    }

    /// Whether both take the same steps, however far each has come.
    fn is_same_as(&self, other: &Self) -> bool {
        let identity = |run: &Self| {
            let mut settings = run.settings.clone();
            settings.remove("max-steps");
            (settings, run.train.clone(), run.loaded.clone())
        };
        identity(self) == identity(other)
    }
}

impl Fingerprint {
    fn of(set: &Samples) -> Result<Self> {
        let mut hasher = Sha256::new();
        for side in set.shape() {
            hasher.update((side as u64).to_le_bytes());
        }
        for (row, label) in set.labels.iter().enumerate() {
            hasher.update(label.to_le_bytes());
            match &set.inputs {
                Inputs::Images(images) => hasher.update(images.image(row).unwrap_or_default()),
                Inputs::Features(features) => {
                    let columns = features.values.shape()[1];
                    let values = &features.values.as_slice::<f64>()?[row * columns..][..columns];
                    values
                        .iter()
                        .for_each(|value| hasher.update(value.to_le_bytes()));
                }
            }
        }
        Ok(Self {
            images: set.len(),
            sha256: checksum::hex(hasher),
        })
    }
}

/// Identifies weights by their values, whatever file they are in.
pub fn fingerprint(weights: &Weights) -> Result<String> {
    let mut hasher = Sha256::new();
    for (_, tensor) in weights.tensors().iter().collect::<BTreeMap<_, _>>() {
        for value in tensor.to_dtype(DType::F64)?.to_vec::<f64>()? {
            hasher.update(value.to_le_bytes());
        }
    }
    Ok(checksum::hex(hasher))
}

pub struct Checkpoint {
    pub path: PathBuf,
    pub run: Run,
    pub tensors: StateDict,
}

impl Checkpoint {
    pub fn read(path: &Path) -> Result<(Self, Weights)> {
        let file = path.display();
        if path.try_exists().is_ok_and(|exists| !exists) {
            let hint =
                "a run writes its first checkpoint when an epoch ends; start one with --checkpoint";
            return Err(with_hint(
                format!("cannot resume from {file}: there is no such file"),
                hint,
            ));
        }
        let tensors = StateDict::load(path)?;
        if !is_checkpoint(&tensors) {
            let problem =
                format!("cannot resume from {file}: it holds weights, but isn't a checkpoint");
            return Err(with_hint(
                problem,
                "--load trains on from weights, with a fresh optimizer",
            ));
        }
        let weights = Weights::from_file(path, &tensors, None)?;
        let mut run: Run = serde_json::from_str(tensors.metadata(RUN_KEY).unwrap_or_default())
            .with_context(|| format!("cannot resume from {file}: its {RUN_KEY} is invalid"))?;
        if CHECKPOINT.version_of(&tensors)? == 1 {
            run.upgrade_version_1();
        }
        if CHECKPOINT.version_of(&tensors)? < 3 {
            run.settings.insert("augment".into(), "none".into());
        }
        Ok((
            Self {
                path: path.to_owned(),
                run,
                tensors,
            },
            weights,
        ))
    }
}

/// A checkpoint's tensors and metadata, for [`write()`].
pub fn contents(mut tensors: StateDict, card: &Card, run: &Run) -> Result<StateDict> {
    card.write_into(&mut tensors);
    tensors.set_metadata(CHECKPOINT.version_key, CHECKPOINT.newest.to_string());
    tensors.set_metadata(RUN_KEY, serde_json::to_string(run)?);
    tensors.set_metadata(checksum::KEY, checksum::BLANK);
    Ok(tensors)
}

pub fn write(contents: &StateDict, path: &Path) -> Result<()> {
    contents.save(path)?;
    checksum::seal(path)
}

pub fn is_whole(path: &Path) -> bool {
    path.is_file() && checksum::verify(path).is_ok()
}
