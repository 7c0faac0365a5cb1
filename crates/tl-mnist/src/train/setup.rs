//! From the command line to a run that is ready for its first step.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tl_data::Preparation;

use super::Session;
use super::recipe::Recipe;
use super::trainer::Trainer;
use crate::args::{Generator, Precision, TrainArgs};
use crate::checkpoint::{self, Checkpoint, Run};
use crate::console::{note, with_hint};
use crate::data::{Data, DefaultData, Fit, announce_transposing};
use crate::models::Model;
use crate::output;
use crate::ranks::Ranks;
use crate::weights::{Card, Weights};

impl<'a> Session<'a> {
    pub(super) fn new(given: &TrainArgs, ranks: &'a mut Ranks) -> Result<Self> {
        let (saved, mut weights) = given
            .resume
            .as_deref()
            .map(Checkpoint::read)
            .transpose()?
            .unzip();
        let mut args = match &saved {
            Some(saved) => saved.merge(given)?,
            None => given.clone(),
        };
        if !ranks.is_first() {
            (args.save, args.checkpoint, args.report) = (None, None, None);
        }
        check_outputs(&args)?;
        let tracked = args.checkpoint.is_some() || args.report.is_some() || given.mpi;
        let mut loaded = saved.as_ref().and_then(|saved| saved.run.loaded.clone());
        if let (None, Some(path)) = (&saved, &args.load) {
            let weights = weights.insert(Weights::read(path, args.model)?);
            loaded = tracked
                .then(|| checkpoint::fingerprint(weights))
                .transpose()?;
        }

        if (args.data.is_some() || args.test_data.is_some())
            && announce_transposing(&args.reading, weights.as_ref())
        {
            args.reading.transpose = Some(true);
        }
        let keep_sample = saved
            .as_ref()
            .is_some_and(|saved| saved.run.default_data == Some(DefaultData::Sample));
        let mut data = Data::load(&args, weights.as_ref(), keep_sample)?;
        args.hold_out = data.held_out;
        check_data_is_safe(&args, &data.files)?;
        let fit = fit_data(&mut data, weights.as_mut(), &args);
        let fit = match &saved {
            Some(saved) => {
                fit.with_context(|| format!("{}: the data isn't the same", saved.context()))?
            }
            None => fit?,
        };

        let old_card = weights.as_ref().map(|weights| weights.card().clone());
        let mut trainer = new_trainer(&mut args, weights, &fit, &data, tracked)?;
        let run = tracked.then(|| Run::new(&args, &data, loaded));
        if let (Some(saved), Some(run)) = (&saved, &run) {
            saved.check_data(run, &data)?;
            trainer
                .restore(&saved.tensors, saved.run.step, data.train.set.len())
                .and_then(|()| check_position(&trainer, &args))
                .with_context(|| saved.context())?;
        }
        let card = match old_card {
            Some(card) if saved.is_some() || trainer.recipe.epochs == 0 => card,
            _ => {
                let transposed = args.data.is_some() && args.reading.transpose == Some(true);
                // Measuring the images takes time, and only a file keeps the result.
                let preparation = if args.save.is_some() || args.checkpoint.is_some() {
                    Preparation::for_dataset(&data.train.set, transposed)
                } else {
                    Preparation::resize(fit.image_shape)
                };
                Card {
                    model: args.model.unwrap_or(Model::Fast),
                    preparation,
                    class_names: fit.class_names,
                }
            }
        };
        let saved = saved.is_some() && args.checkpoint == args.resume;
        Ok(Self {
            args,
            data,
            card,
            run,
            trainer,
            saved,
            ranks,
        })
    }
}

fn fit_data(data: &mut Data, weights: Option<&mut Weights>, args: &TrainArgs) -> Result<Fit> {
    let fit = match weights {
        Some(weights) => {
            weights.adopt(&data.train.set);
            Fit::of_weights(weights)
        }
        None => Fit::of_data(data, args.test_data.is_none()),
    };
    fit.apply(&mut data.train)?;
    fit.apply(&mut data.test)?;
    let labels = data.train.set.labels();
    if fit.class_names.len() == 1
        || labels.len() > 1 && labels.iter().all(|&label| label == labels[0])
    {
        note(format_args!(
            "warning: {} are all of one class",
            data.train.title
        ));
    }
    Ok(fit)
}

/// Builds the network and its recipe, and writes every default that they take into `args`.
fn new_trainer(
    args: &mut TrainArgs,
    weights: Option<Weights>,
    fit: &Fit,
    data: &Data,
    recording: bool,
) -> Result<Trainer> {
    let (model, precision) = match &weights {
        Some(weights) => (weights.card().model, weights.precision()),
        None => (Model::Fast, Precision::F32),
    };
    let model = *args.model.get_or_insert(model);
    let dtype = (*args.run.dtype.get_or_insert(precision)).into();
    let mut rng = args
        .rng
        .get_or_insert(Generator::Pcg)
        .seeded(*args.seed.get_or_insert(0));
    model.check(fit.image_shape).map_err(|error| {
        with_hint(
            format!("cannot train on {}: {error}", data.train.title),
            "--image-shape, such as 3x64x64, scales pictures down as they are read",
        )
    })?;
    let net = match weights {
        Some(weights) => weights.into_net_with(dtype, &mut rng)?,
        None => model.build(fit.image_shape, fit.class_names.len(), dtype, &mut rng)?,
    };
    let recipe = Recipe::new(model, data.train.set.len(), args)?;
    Ok(Trainer::new(net, recipe, dtype, rng, recording))
}

fn check_position(trainer: &Trainer, args: &TrainArgs) -> Result<()> {
    let (step, epochs) = (trainer.step, trainer.recipe.epochs);
    ensure!(
        step <= trainer.recipe.steps(),
        "the saved run is at step {step}, past the end of --epochs {epochs}"
    );
    let limit = args.max_steps.unwrap_or(step);
    ensure!(
        step <= limit,
        "the saved run is at step {step}, past --max-steps {limit}"
    );
    Ok(())
}

fn outputs(args: &TrainArgs) -> impl Iterator<Item = (&'static str, &Path)> {
    let checkpoint = if args.checkpoint == args.resume {
        "--resume"
    } else {
        "--checkpoint"
    };
    named([
        ("--save", &args.save),
        (checkpoint, &args.checkpoint),
        ("--report", &args.report),
    ])
}

fn named<'a, const N: usize>(
    paths: [(&'static str, &'a Option<PathBuf>); N],
) -> impl Iterator<Item = (&'static str, &'a Path)> {
    paths
        .into_iter()
        .filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
}

/// Refuses outputs that can't be written, or that would replace each other or an input.
fn check_outputs(args: &TrainArgs) -> Result<()> {
    for (index, (flag, path)) in outputs(args).enumerate() {
        output::prepare(path)?;
        let inputs = named([("--load", &args.load), ("--resume", &args.resume)]);
        // Each of these pairs carries one file forward.
        let inputs = inputs.filter(|&(input, _)| {
            !matches!(
                (flag, input),
                ("--save", "--load") | ("--checkpoint" | "--resume", "--resume")
            )
        });
        for (other_flag, other) in outputs(args).take(index).chain(inputs) {
            ensure!(
                !output::is_same(path, other),
                "{flag} {} and {other_flag} {} are the same file",
                path.display(),
                other.display()
            );
        }
    }
    Ok(())
}

fn check_data_is_safe(args: &TrainArgs, files: &[PathBuf]) -> Result<()> {
    for (flag, path) in outputs(args).filter(|(_, path)| path.exists()) {
        let file = files.iter().find(|file| output::is_same(path, file));
        ensure!(
            file.is_none(),
            "{flag} {} would replace a file of the data",
            path.display()
        );
    }
    Ok(())
}
