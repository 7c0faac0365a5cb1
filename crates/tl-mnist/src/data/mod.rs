//! Choosing and reading the images.

mod fit;
mod reader;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tl_data::ImageDataset;
use tl_nn::prelude::Rng;

use crate::args::{DataArgs, KnownSet, TrainArgs};
use crate::console::{note, with_hint};
use crate::text::spelling;
use crate::weights::Weights;
pub use fit::Fit;
use reader::{Reader, Want};
pub use reader::{explain, with_flags};

const HOLD_OUT: f64 = 0.2;

/// What stands in for `--data`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DefaultData {
    Fetched,
    Sample,
}

/// The images of one split.
pub struct Part {
    pub set: ImageDataset,
    /// Such as "the test images in digits.csv", for messages.
    pub title: String,
}

pub struct Data {
    pub train: Part,
    pub test: Part,
    pub default: Option<DefaultData>,
    /// The share of the training images that became the test images.
    pub held_out: Option<f64>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
}

/// Where `fetch` puts a set unless told otherwise.
pub fn default_dir(set: KnownSet) -> Option<PathBuf> {
    let chosen = std::env::var_os("TL_DATA_DIR")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("torch-lite")))?;
    Some(root.join(spelling(&set)))
}

impl Data {
    /// The training and the test images. `keep_sample` passes over a fetched set.
    pub fn load(args: &TrainArgs, weights: Option<&Weights>, keep_sample: bool) -> Result<Self> {
        check_used(
            &args.reading,
            args.data.is_some() || args.test_data.is_some(),
        )?;
        let mut reader = Reader::new(&args.reading, weights);
        let want = if args.test_data.is_some() || args.hold_out.is_some() {
            Want::Train
        } else {
            Want::Both
        };
        let (mut parts, default) = match &args.data {
            Some(path) => (reader.read(path, want)?, None),
            None => reader
                .read_default(want, keep_sample)
                .map(|(parts, which)| (parts, Some(which)))?,
        };
        let mut train = parts.remove(0);
        if let Some(path) = &args.test_data {
            reader.expect(train.set.image_shape());
            parts = reader.read(path, Want::Test)?;
        }
        let mut held_out = None;
        let test = match parts.pop() {
            Some(test) => test,
            None => {
                let share = *held_out.insert(args.hold_out.unwrap_or(HOLD_OUT));
                let test;
                (train, test) = hold_out(train, share, args)?;
                test
            }
        };
        Ok(Self {
            train,
            test,
            default,
            held_out,
            files: reader.into_files(),
        })
    }
}

fn hold_out(Part { set, title }: Part, share: f64, args: &TrainArgs) -> Result<(Part, Part)> {
    let (total, seed) = (set.len(), args.seed.unwrap_or(0));
    if total < 2 {
        return Err(with_hint(
            format!("{title} are too few to hold any out for testing"),
            "add --test-data",
        ));
    }
    // A generator of its own, so that the split is the same for every model.
    let (rest, held) = set.hold_out(share, &mut Rng::new(seed))?;
    let reason = if args.hold_out.is_none() {
        "There is no test split, so"
    } else {
        "As asked,"
    };
    note(format_args!(
        "{reason} {} of the {total} images are held out for testing (--hold-out {share} --seed {seed})",
        held.len()
    ));
    let part = |set, share| Part {
        set,
        title: format!("{title} ({share} share)"),
    };
    Ok((part(rest, "training"), part(held, "held-out")))
}

/// The test split of `path`, or all of it if it has no splits.
pub fn load_test(path: Option<&Path>, reading: &DataArgs, weights: &Weights) -> Result<Part> {
    check_used(reading, path.is_some())?;
    let mut reader = Reader::new(reading, Some(weights));
    let mut parts = match path {
        Some(path) => {
            announce_transposing(reading, Some(weights));
            if weights.is_described()
                && reading.transpose != Some(true)
                && reading.image_shape.is_none()
            {
                reader.prepare(weights.preparation());
            }
            reader.read(path, Want::Test)?
        }
        None => reader.read_default(Want::Test, false)?.0,
    };
    Ok(parts.remove(0))
}

/// Whether data is transposed for these weights. Says so if that is their doing and not the user's.
pub fn announce_transposing(reading: &DataArgs, weights: Option<&Weights>) -> bool {
    let transposes = reading.transposes(weights.map(Weights::preparation));
    if transposes && reading.transpose.is_none() {
        note(
            "Transposing the images, as when these weights were trained; --transpose=no leaves them as they are",
        );
    }
    transposes
}

fn check_used(reading: &DataArgs, has_path: bool) -> Result<()> {
    for setting in reading.settings() {
        ensure!(
            has_path || setting.value.is_none(),
            "{setting} says how to read --data, which isn't given"
        );
    }
    Ok(())
}
