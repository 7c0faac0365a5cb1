//! From the command line to a run that is ready for its first step.

use anyhow::{Context, Result, anyhow, ensure};
use tl_data::{Picture, Preparation};

use super::finish::Saved;
use super::outputs::{Outputs, check_data_is_safe, check_weights_are_safe};
use super::recipe::Recipe;
use super::trainer::Trainer;
use super::{Augment, Session, new_classes};
use crate::args::{Generator, Precision, TrainArgs};
use crate::card::Card;
use crate::checkpoint::{self, Checkpoint, Run};
use crate::console::{note, with_hint};
use crate::data::{Data, DefaultData, Fit};
use crate::models::Model;
use crate::ranks::Ranks;
use crate::scaling::Scaling;
use crate::weights::Weights;

impl<'a> Session<'a> {
    pub(super) fn new(given: &TrainArgs, ranks: &'a mut Ranks) -> Result<Self> {
        let mut args = given.clone();
        args.checkpoint = args.checkpoint.or(args.resume.clone());
        if !ranks.is_first() {
            (args.save, args.checkpoint, args.report) = (None, None, None);
        }
        // Claimed before the checkpoint is read, so that no other run can change it in between.
        let outputs = Outputs::claim(&args)?;
        let resumed = args.resume.as_deref().map(Checkpoint::read).transpose()?;
        let (saved, mut weights) = resumed.unzip();
        if let Some(saved) = &saved {
            args = saved.merge(&args)?;
        }
        check_weights_are_safe(&args)?;
        ensure!(
            !args.replaces_classes() || args.load.is_some(),
            "--new-classes changes the weights of --load, which isn't given"
        );
        let tracked = args.checkpoint.is_some() || args.report.is_some() || given.mpi;
        let mut loaded = saved.as_ref().and_then(|saved| saved.run.loaded.clone());
        if let (None, Some(path)) = (&saved, &args.load) {
            let weights = weights.insert(Weights::read(path, args.model)?);
            loaded = tracked
                .then(|| checkpoint::fingerprint(weights))
                .transpose()?;
        }

        let keep_sample = saved
            .as_ref()
            .is_some_and(|saved| saved.run.default_data == Some(DefaultData::Sample));
        let mut data = Data::load(&mut args, weights.as_ref(), keep_sample)?;
        check_data_is_safe(&args, &data.files)?;
        let fit = fit_data(&mut data, weights.as_mut(), &args);
        let fit = match &saved {
            Some(saved) => {
                fit.with_context(|| format!("{}: the data isn't the same", saved.context()))?
            }
            None => fit?,
        };

        let card = settle_card(&mut args, weights.as_ref(), fit, &data)?;
        let mut trainer = new_trainer(&mut args, weights, &card, &data, tracked)?;
        let run = tracked
            .then(|| Run::new(&args, &data, loaded))
            .transpose()?;
        if let (Some(saved), Some(run)) = (&saved, &run) {
            saved.check_data(run, &data)?;
            trainer
                .restore(&saved.tensors, saved.run.step)
                .and_then(|()| check_position(&trainer, &args))
                .with_context(|| saved.context())?;
        }
        let saved = match saved.is_some() && args.checkpoint == args.resume {
            true => Saved::Latest,
            false => Saved::Nothing,
        };
        Ok(Self {
            args,
            data,
            card,
            run,
            trainer,
            outputs,
            saved,
            score: None,
            calibrated_at: None,
            ranks,
        })
    }
}

/// The card of the weights that the run will end with.
fn settle_card(
    args: &mut TrainArgs,
    weights: Option<&Weights>,
    fit: Fit,
    data: &Data,
) -> Result<Card> {
    let old = weights.map(|weights| &weights.card);
    let encoder = data.train.set.encoder();
    let default = encoder.map_or(Model::Fast, |_| Model::Tabular);
    let new = args
        .model
        .unwrap_or(default)
        .for_images(fit.image_shape, data.train.set.len());
    let model = old.map_or(new, |old| old.model);
    args.model = Some(model.choice());
    if encoder.is_some() {
        check_tabular(model, args, data)?;
    }
    model.check(fit.image_shape).map_err(|error| {
        let problem = format!("cannot train on {}: {error}", data.train.title);
        match data.files.first().is_some_and(Picture::is_picture) {
            true => with_hint(
                problem,
                "--image-shape, such as 3x64x64, scales pictures down as they are read",
            ),
            false => anyhow!(problem),
        }
    })?;
    if let Some(old) = old.filter(|_| args.keeps_card()) {
        return Ok(old.clone());
    }
    let preparation = (data.preparation.clone()).unwrap_or(Preparation::resize(fit.image_shape));
    let mut card = match encoder {
        Some(encoder) => Card::for_features(model, encoder.clone(), fit.class_names),
        None => Card::new(model, preparation, fit.class_names),
    };
    if let Some(old) = old.filter(|_| args.max_steps == Some(0)) {
        card.temperature = old.temperature;
    }
    let Some(images) = data.train.set.images() else {
        return Ok(card);
    };
    if old.is_none() {
        args.standardise.get_or_insert(model.smooths_labels());
    }
    match (args.standardise, old) {
        (Some(true), _) => card.scaling = Scaling::measure(images),
        (None, Some(old)) => card.scaling = old.scaling.clone(),
        _ => {}
    }
    match old.map(|old| &old.scaling) {
        Some(old) if *old != card.scaling => note(format_args!(
            "As asked, the input is {}, and not {old} as for the loaded weights",
            card.scaling
        )),
        None if !card.scaling.is_identity() => {
            note(format_args!("Standardising the input to {}", card.scaling));
        }
        _ => {}
    }
    Ok(card)
}

/// Refuses the settings that are only for images.
fn check_tabular(model: Model, args: &TrainArgs, data: &Data) -> Result<()> {
    let option = if model.has_convolutions() {
        format!("--model {}", model.name())
    } else if args.augment.is_some_and(|augment| augment != Augment::None) {
        "--augment".into()
    } else if args.standardise == Some(false) {
        "--standardise=no".into()
    } else {
        return Ok(());
    };
    let problem = format!(
        "{option} is for images, but {} have features",
        data.train.title
    );
    Err(with_hint(problem, "leave it out"))
}

fn fit_data(data: &mut Data, weights: Option<&mut Weights>, args: &TrainArgs) -> Result<Fit> {
    let of_data = |data: &Data| Fit::of_data(data, args.test_data.is_none());
    let mut hint = None;
    let fit = match weights {
        Some(weights) => {
            weights.adopt(&data.train.set);
            let fit = Fit::of_weights(weights);
            if args.replaces_classes() {
                fit.with_classes_of(of_data(data))
            } else {
                hint = args.resume.is_none().then_some(
                    "--new-classes gives the network a last layer for the data's classes",
                );
                fit
            }
        }
        None => of_data(data),
    };
    fit.apply(&mut data.train, hint)?;
    fit.apply(&mut data.test, None)?;
    let labels = &data.train.set.labels;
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
    card: &Card,
    data: &Data,
    recording: bool,
) -> Result<Trainer> {
    let precision = weights.as_ref().map_or(Precision::F32, Weights::precision);
    let dtype = (*args.run.dtype.get_or_insert(precision)).into();
    let mut rng = args
        .rng
        .get_or_insert(Generator::Pcg)
        .seeded(*args.seed.get_or_insert(0));
    let net = match weights {
        Some(mut weights) => {
            let tensors = match args.replaces_classes() {
                true => new_classes::tensors_for(card, &weights)?,
                false => weights.tensors().clone(),
            };
            weights.replace(card.clone(), tensors);
            weights.into_net_with(dtype, &mut rng)?
        }
        None => card.build(dtype, &mut rng)?,
    };
    let recipe = Recipe::new(card, &data.train.set, args)?;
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
