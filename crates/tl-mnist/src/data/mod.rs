//! Choosing and reading the images.

mod fit;
mod reading;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tl_data::Preparation;
use tl_nn::prelude::Rng;

use crate::args::{DataArgs, TrainArgs};
use crate::console::{note, with_hint};
use crate::weights::Weights;
pub use fit::Fit;
pub use reading::{Reading, explain, show_notes};
pub use source::{DefaultData, Part, default_dir};
use source::{Source, Want};

const HOLD_OUT: f64 = 0.2;

pub struct Data {
    pub train: Part,
    pub test: Part,
    /// How the training images were read, if anything needs to know.
    pub preparation: Option<Preparation>,
    pub default: Option<DefaultData>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
}

impl Data {
    /// The training and the test images. `keep_sample` passes over a fetched set. This writes into
    /// `args` whatever a resumed run needs to read the same images.
    pub fn load(
        args: &mut TrainArgs,
        weights: Option<&Weights>,
        keep_sample: bool,
    ) -> Result<Self> {
        let has_path = args.data.is_some() || args.test_data.is_some();
        check_used(&args.reading, has_path)?;
        let mut saved = weights
            .filter(|_| has_path)
            .and_then(|weights| repeat(weights, &mut args.reading));
        // `--test-data` is read as `eval` would read it with the weights that this run saves.
        let for_test = saved.clone().filter(|_| args.keeps_card());
        if args.resume.is_some() && args.load.is_none() {
            // A run that began without weights didn't redraw its training images.
            saved = saved.map(Preparation::without_redrawing);
        }
        let reading = Reading::new(&args.reading, saved);

        let want = match args.test_data.is_some() || args.hold_out.is_some() {
            true => Want::Train,
            false => Want::Both,
        };
        let mut source = match &args.data {
            Some(path) => {
                reading.announce_transposing();
                Source::read(path, &reading, want)?
            }
            None => Source::read_default(want, keep_sample)?,
        };
        // Measuring the images takes time.
        let is_needed =
            args.save.is_some() || args.checkpoint.is_some() || args.test_data.is_some();
        let preparation = is_needed.then(|| source.preparation());
        let mut files = source.files();
        let mut train = source.parts.remove(0);
        let mut test = source.parts.pop();
        if let Some(path) = &args.test_data {
            let reading = Reading::new(&args.reading, for_test.or(preparation.clone()));
            let mut source = Source::read(path, &reading, Want::Test)?;
            files.extend(source.files());
            test = source.parts.pop();
        }
        let mut held_out = None;
        let test = match test {
            Some(test) => test,
            None => {
                let share = *held_out.insert(args.hold_out.unwrap_or(HOLD_OUT));
                let test;
                (train, test) = hold_out(train, share, args)?;
                test
            }
        };
        args.hold_out = held_out;
        Ok(Self {
            train,
            test,
            preparation,
            default: source.default,
            files,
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
pub fn load_test(path: Option<&Path>, flags: &DataArgs, weights: &Weights) -> Result<Part> {
    check_used(flags, path.is_some())?;
    let mut source = match path {
        Some(path) => {
            let mut flags = flags.clone();
            flags.legacy_pictures = weights.is_version_1();
            let saved = repeat(weights, &mut flags);
            let reading = Reading::new(&flags, saved);
            reading.announce_transposing();
            Source::read(path, &reading, Want::Test)?
        }
        None => Source::read_default(Want::Test, false)?,
    };
    Ok(source.parts.remove(0))
}

/// The preparation to read a data set with for `weights`. For those from before version 2, this
/// also settles `--redraw` and a table's columns, which had other rules then.
fn repeat(weights: &Weights, flags: &mut DataArgs) -> Option<Preparation> {
    flags.legacy_columns = weights.is_version_1();
    let overruled = flags.transpose == Some(true) || flags.image_shape.is_some();
    if !weights.is_described() || weights.card.legacy && overruled {
        flags.redraw.get_or_insert(false);
    }
    // Weights that don't describe themselves take the size of their images from the data.
    (weights.is_described() || flags.redraw == Some(true)).then(|| weights.card.preparation.clone())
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
