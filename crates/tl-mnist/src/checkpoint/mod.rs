//! Checkpoint files: a whole run in one safetensors file. `docs/formats.md` has the layout.

mod checksum;
mod resume;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tl_data::ImageDataset;
use tl_nn::prelude::{DType, StateDict};

pub use checksum::hex;

use crate::args::TrainArgs;
use crate::console::{note, with_hint};
use crate::data::{Data, DefaultData};
use crate::output;
use crate::weights::{Card, Weights, check_version};

const VERSION_KEY: &str = "tl_mnist.checkpoint_version";
const VERSION: u64 = 1;
const RUN_KEY: &str = "tl_mnist.run";
pub const MODEL_PREFIX: &str = "model.";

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
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub images: usize,
    pub sha256: String,
}

impl Run {
    pub fn new(args: &TrainArgs, data: &Data, loaded: Option<String>) -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        Self {
            settings: args.to_map(),
            step: 0,
            folder: folder.display().to_string(),
            default_data: data.default,
            train: Fingerprint::of(&data.train.set),
            test: Fingerprint::of(&data.test.set),
            loaded,
            build: format!("tl-mnist {} on {}", env!("CARGO_PKG_VERSION"), tl_nn::isa()),
        }
    }

    /// The steps of all the epochs.
    fn steps(&self) -> Option<usize> {
        let args = TrainArgs::from_map(&self.settings).ok()?;
        args.epochs?
            .checked_mul(self.train.images.div_ceil(args.run.batch_size()))
    }
}

impl Fingerprint {
    fn of(set: &ImageDataset) -> Self {
        let mut hasher = Sha256::new();
        for side in set.image_shape() {
            hasher.update((side as u64).to_le_bytes());
        }
        for (row, label) in set.labels().iter().enumerate() {
            hasher.update(label.to_le_bytes());
            hasher.update(set.image(row).unwrap_or_default());
        }
        Self {
            images: set.len(),
            sha256: checksum::hex(hasher),
        }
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
        let run = serde_json::from_str(tensors.metadata(RUN_KEY).unwrap_or_default())
            .with_context(|| format!("cannot resume from {file}: its {RUN_KEY} is invalid"))?;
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

/// Copies an unfinished run out of the way of another, since `--resume` is easy to forget.
pub fn keep_unfinished(path: &Path, inputs: [&Option<PathBuf>; 2]) -> Result<()> {
    let Ok((Checkpoint { run, .. }, _)) = Checkpoint::read(path) else {
        return Ok(());
    };
    let Some(steps) = run.steps().filter(|&steps| run.step < steps) else {
        return Ok(());
    };
    let mut copy = path.as_os_str().to_owned();
    copy.push(".old");
    let copy = PathBuf::from(copy);
    let is_input = inputs
        .into_iter()
        .flatten()
        .any(|input| output::is_same(input, &copy));
    let fate = if is_input || copy.exists() && Checkpoint::read(&copy).is_err() {
        "this run will replace it".to_owned()
    } else {
        output::replace(&copy, |staged| Ok(fs::copy(path, staged).map(drop)?))?;
        format!(
            "it is now in {} too, which --resume can go on from",
            copy.display()
        )
    };
    note(format_args!(
        "warning: {} holds an unfinished run, at step {} of {steps}; {fate}",
        path.display(),
        run.step
    ));
    Ok(())
}

/// Damage to one key doesn't make a checkpoint pass for something else.
fn is_checkpoint(file: &StateDict) -> bool {
    [VERSION_KEY, RUN_KEY]
        .iter()
        .any(|key| file.metadata(key).is_some())
}

/// The network's tensors, if `file` is a checkpoint. A newer or damaged one is refused.
pub fn weights_in(path: &Path, file: &StateDict) -> Result<Option<StateDict>> {
    if !is_checkpoint(file) {
        return Ok(None);
    }
    check_version(file, VERSION_KEY, "checkpoint", VERSION)?;
    checksum::verify(path).context("the checkpoint is damaged")?;
    Ok(Some(file.strip_prefix(MODEL_PREFIX)))
}

pub fn save(path: &Path, mut tensors: StateDict, card: &Card, run: &Run) -> Result<()> {
    card.write_into(&mut tensors);
    tensors.set_metadata(VERSION_KEY, VERSION.to_string());
    tensors.set_metadata(RUN_KEY, serde_json::to_string(run)?);
    tensors.set_metadata(checksum::KEY, checksum::BLANK);
    output::replace(path, |staged| {
        tensors.save(staged)?;
        checksum::seal(staged)
    })
}
