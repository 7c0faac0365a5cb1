//! Choosing and reading the data.

mod fashion;
mod fit;
mod hold_out;
mod reading;
mod samples;
mod source;
pub mod table;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tl_data::{ImageDataset, Preparation};

use crate::args::{DataArgs, TrainArgs};
use crate::console::with_hint;
use crate::memory;
use crate::models::Model;
use crate::weights::Weights;
pub use fit::Fit;
use hold_out::HoldOut;
pub use reading::{Reading, explain, show_notes};
pub use samples::{Features, Inputs, Samples};
pub use source::{DefaultData, Part, default_dir};
use source::{Source, Want};

/// What `best` resizes photos to, as CIFAR-10 has them.
const PHOTO_SIZE: [usize; 2] = [32, 32];

pub struct Data {
    pub train: Part,
    /// Empty after `--hold-out 0`, unless the data has a test split.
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
        if table::is_tabular(args.data.as_deref(), &args.reading, weights)? {
            return table::load(args, weights);
        }
        if args.model == Some(Model::Best) {
            args.reading.fallback_picture_size = Some(PHOTO_SIZE);
        }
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

        let want = match args.test_data.is_some() || args.hold_out > Some(0.0) {
            true => Want::Train,
            false => Want::Both,
        };
        let mut source = match &args.data {
            Some(path) => {
                reading.announce_transposing();
                let read = Source::read(path, &reading, want);
                read.map_err(|error| suggest_tabular(error, path, args))?
            }
            None => Source::read_default(want, keep_sample)?,
        };
        // Measuring the images takes time.
        let is_needed =
            args.save.is_some() || args.checkpoint.is_some() || args.test_data.is_some();
        let preparation = is_needed.then(|| source.preparation());
        let mut files = source.files();
        let train = source.parts.remove(0);
        let mut test = source.parts.pop();
        if let Some(path) = &args.test_data {
            let reading = Reading::new(&args.reading, for_test.or(preparation.clone()));
            let mut source = Source::read(path, &reading, Want::Test)?;
            files.extend(source.files());
            test = source.parts.pop();
        }
        let (train, test) = match test {
            Some(test) => (train.into_samples()?, test.into_samples()?),
            None => hold_out(train, args)?,
        };
        Ok(Self {
            train,
            test,
            preparation,
            default: source.default,
            files,
        })
    }
}

fn hold_out(Part { set, title }: Part<ImageDataset>, args: &mut TrainArgs) -> Result<(Part, Part)> {
    let (total, mut titles) = (set.len(), [title.clone(), title]);
    let (source_rows, held, rest);
    match HoldOut::settle(args, total, "images", &mut titles)? {
        Some(mut hold_out) => {
            // The same draw, on images that are labelled with their rows, tells which are held out.
            memory::check_room(total * (1 + size_of::<u32>()))?;
            let rows = ImageDataset::new(vec![0; total], [1; 3], (0..total as u32).collect())?;
            let (_, rows) = rows.hold_out(hold_out.share, &mut hold_out.rng.clone())?;
            source_rows = Some(rows.labels().to_vec());
            (rest, held) = set.hold_out(hold_out.share, &mut hold_out.rng)?;
            hold_out.announce(held.len());
        }
        None => (source_rows, held, rest) = (None, set.subset(&[])?, set),
    }
    let [rest_title, held_title] = titles;
    let rest = Part {
        set: rest,
        title: rest_title,
    }
    .into_samples()?;
    let mut held = Part {
        set: held,
        title: held_title,
    }
    .into_samples()?;
    held.set.source_rows = source_rows;
    Ok((rest, held))
}

/// Many columns of like names pass for pixels, and then fail for their number or their values. In a
/// folder or an archive, only images are looked for.
fn suggest_tabular(error: anyhow::Error, path: &Path, args: &TrainArgs) -> anyhow::Error {
    let text = error.to_string();
    let is_table = ["csv", "tsv"].iter().any(|kind| {
        path.extension()
            .is_some_and(|own| own.eq_ignore_ascii_case(kind))
    });
    let may_be_features = ["--pixel-range", "make no square image"]
        .iter()
        .any(|sign| text.contains(sign));
    let flags = &args.reading;
    let is_open = flags.tabular.is_none()
        && flags.pixel_range.is_none()
        && args.load.is_none()
        && args.resume.is_none();
    let hint = match is_table {
        true if may_be_features && is_open => {
            "if the columns are features and not pixels, add --tabular"
        }
        false if text.contains("seems to be a table of features") && is_open => {
            "to learn from its features, give --data that file itself, outside any zip archive"
        }
        _ => return error,
    };
    with_hint(error, hint)
}

/// The samples that `eval` scores.
pub struct TestData {
    pub test: Part,
    pub default: Option<DefaultData>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
}

/// The test split of `path`, or all of it if it has no splits.
pub fn load_test(path: Option<&Path>, flags: &DataArgs, weights: &Weights) -> Result<TestData> {
    check_used(flags, path.is_some())?;
    table::is_tabular(path, flags, Some(weights))?;
    if let Some(encoder) = &weights.card.encoder {
        table::note_unused(flags);
        let test = table::read_labelled(path, flags, encoder)?;
        return Ok(TestData {
            test,
            default: None,
            files: Vec::from_iter(path.map(PathBuf::from)),
        });
    }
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
    Ok(TestData {
        files: source.files(),
        default: source.default,
        test: source.parts.remove(0).into_samples()?,
    })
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
