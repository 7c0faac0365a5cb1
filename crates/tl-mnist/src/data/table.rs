//! Reading tables of features.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use tl_data::{FeatureEncoder, FeatureTable, LabelColumn, LoadOptions, Picture};

use super::reading::{explain, show_notes};
use super::samples::{Features, Inputs, Samples};
use super::{Data, HoldOut, Part};
use crate::args::{DataArgs, TrainArgs};
use crate::console::{note, with_hint};
use crate::weights::Weights;

const FOR_IMAGES: [&str; 6] = [
    "transpose",
    "image-shape",
    "channels-last",
    "pixel-range",
    "subset",
    "redraw",
];
const FOR_FITTING: [&str; 2] = ["categorical", "ignore-columns"];

/// Whether the data is a table of features, which weights settle if there are any. The options for
/// the other kind of data are refused.
pub fn is_tabular(
    path: Option<&Path>,
    flags: &DataArgs,
    weights: Option<&Weights>,
) -> Result<bool> {
    let options = flags.applied_to(LoadOptions::new());
    let names_columns = (flags.settings().iter())
        .any(|setting| setting.value.is_some() && FOR_FITTING.contains(&setting.name));
    let is_tabular = match (weights, flags.tabular) {
        (Some(weights), _) => weights.card.encoder.is_some(),
        (None, Some(is_tabular)) => is_tabular,
        (None, None) => {
            path.is_some_and(|path| names_columns || FeatureTable::is_feature_table(path, &options))
        }
    };
    let (kind, unfit) = match is_tabular {
        true => ("a table of features", &FOR_IMAGES[..]),
        false => ("images", &FOR_FITTING[..]),
    };
    let subject = match weights {
        Some(weights) => format!("the weights in {} take", weights.path().display()),
        None => "the data is read as".into(),
    };
    for setting in flags
        .settings()
        .iter()
        .filter(|setting| setting.value.is_some())
    {
        let contradicts = setting.name == "tabular" && flags.tabular != Some(is_tabular);
        ensure!(
            !contradicts && !unfit.contains(&setting.name),
            "{setting} doesn't apply, since {subject} {kind}"
        );
    }
    Ok(is_tabular)
}

/// The training and the test rows. Without weights, the encoder is fitted on the former.
pub(super) fn load(args: &mut TrainArgs, weights: Option<&Weights>) -> Result<Data> {
    let saved = weights.and_then(|weights| weights.card.encoder.as_ref());
    let path = args.data.clone().ok_or_else(needs_data)?;
    if saved.is_some() && args.resume.is_none() {
        note_unused(&args.reading);
    }
    let mut train = open(&path, &args.reading, saved)?;
    let mut titles = [title(&path), title(&path)];
    let test = match &args.test_data {
        Some(_) => None,
        None => Some(
            match HoldOut::settle(args, train.len(), "rows", &mut titles)? {
                Some(mut hold_out) => {
                    let held;
                    (train, held) = train.hold_out(hold_out.share, &mut hold_out.rng)?;
                    hold_out.announce(held.len());
                    held
                }
                None => train.subset(&[])?,
            },
        ),
    };
    let encoder = match saved {
        Some(encoder) => encoder.clone(),
        None => FeatureEncoder::fit(&train).map_err(explain)?,
    };
    let [train_title, test_title] = titles;
    let train = part(encode(train, &encoder)?, train_title)?;
    let test = match (test, &args.test_data) {
        (Some(held), _) => part(Features::new(held, &encoder).map_err(explain)?, test_title)?,
        (None, path) => read_labelled(path.as_deref(), &args.reading, &encoder)?,
    };
    let files = [Some(path), args.test_data.clone()]
        .into_iter()
        .flatten()
        .collect();
    Ok(Data {
        train,
        test,
        preparation: None,
        default: None,
        files,
    })
}

pub(super) fn read_labelled(
    path: Option<&Path>,
    flags: &DataArgs,
    encoder: &FeatureEncoder,
) -> Result<Part> {
    let path = path.ok_or_else(needs_data)?;
    part(
        encode(open(path, flags, Some(encoder))?, encoder)?,
        title(path),
    )
}

/// The rows of a table to predict from.
pub fn read_unlabelled(
    path: &Path,
    flags: &DataArgs,
    encoder: &FeatureEncoder,
) -> Result<Features> {
    let options = flags.applied_to(encoder.load_options());
    encode(
        open_with(path, &options.label_column(LabelColumn::Absent))?,
        encoder,
    )
}

/// Says so if options for fitting an encoder are given with weights, which bring their own.
pub fn note_unused(flags: &DataArgs) {
    for setting in flags.settings() {
        if setting.value.is_some() && FOR_FITTING.contains(&setting.name) {
            note(format_args!(
                "{setting} has no effect: the weights settle how columns are read"
            ));
        }
    }
}

fn open(path: &Path, flags: &DataArgs, encoder: Option<&FeatureEncoder>) -> Result<FeatureTable> {
    if flags.label_column == Some(LabelColumn::Absent) {
        bail!(
            "{} can only be predicted from with --label-column none",
            path.display()
        );
    }
    let repeated = encoder.map(FeatureEncoder::load_options);
    open_with(path, &flags.applied_to(repeated.unwrap_or_default()))
}

fn open_with(path: &Path, options: &LoadOptions) -> Result<FeatureTable> {
    ensure!(
        !path.is_dir() && !Picture::is_picture(path),
        "cannot read {}: a table of features is needed, as one CSV or TSV file",
        path.display()
    );
    let table = FeatureTable::open_with(path, options).map_err(explain)?;
    show_notes(table.notes());
    Ok(table)
}

fn encode(table: FeatureTable, encoder: &FeatureEncoder) -> Result<Features> {
    let features = Features::new(table, encoder).map_err(explain)?;
    show_notes(&encoder.notes(&features.table));
    Ok(features)
}

fn part(features: Features, title: String) -> Result<Part> {
    let set = Samples::new(Inputs::Features(Box::new(features)))?;
    Ok(Part { set, title })
}

fn title(path: &Path) -> String {
    format!("the rows in {}", path.display())
}

fn needs_data() -> anyhow::Error {
    with_hint(
        "these weights take a table of features",
        "give one with --data",
    )
}
