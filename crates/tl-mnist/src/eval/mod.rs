//! The `eval` command, and scoring.

mod outcomes;

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use tl_nn::prelude::*;

use crate::args::EvalArgs;
use crate::card::Card;
use crate::console::{Console, Event, note};
use crate::data::{self, Fit, Samples, TestData};
use crate::memory;
use crate::output::{self, Output};
use crate::ranks::Ranks;
use crate::report::Report;
use crate::weights::Weights;
pub use outcomes::{Outcome, Tally, mistakes, outcomes, tallies};

/// Larger batches take more memory and are no faster.
pub const MAX_BATCH: usize = 256;

pub fn run(args: &EvalArgs, console: &mut Console) -> Result<()> {
    let report = args.report.as_deref().map(|path| ("--report", path));
    report
        .iter()
        .try_for_each(|&report| output::check_distinct(report, ("--load", &args.load)))?;
    let output = args.report.as_deref().map(Output::claim).transpose()?;
    let mut weights = Weights::read(&args.load, args.model)?;
    let TestData {
        mut test,
        default,
        files,
    } = data::load_test(args.data.as_deref(), &args.reading, &weights)?;
    report
        .iter()
        .try_for_each(|&report| output::check_not_data(report, &files))?;
    weights.adopt(&test.set);
    let (fit, card) = (Fit::of_weights(&weights), weights.card.clone());
    let dtype = args.run.dtype.map_or(weights.dtype(), DType::from);
    let batch_size = args.run.batch_size();
    let savings = memory::batch_savings(&card, batch_size);
    let net = weights.into_net(dtype)?;
    fit.apply(&mut test, None)?;
    let test = &test.set;
    let score = score(&net, test, dtype, batch_size, &mut Ranks::default());
    let score = score.map_err(|error| memory::explain(error, &savings))?;
    let score = score.context("there is nothing to score")?.finite()?;
    console.report(&score.event());
    score.warn_of_chance(test, || match test.images() {
        Some(_) => {
            "check that these images are read as the training images were, and look like them"
        }
        None => "check that the columns hold what they did in training, in the same units",
    });
    if args.per_class || args.mistakes {
        let outcomes = outcomes(&net, &card, test, dtype, batch_size)?;
        print_details(args, &outcomes, &card, test, console);
    }
    if let Some(mut output) = output {
        let data = (args.data.as_deref(), default);
        let report = Report {
            card: &card,
            net: &net,
            dtype,
            batch_size,
            data,
            test,
            training: None,
        };
        report.save(&mut output, console)?;
    }
    Ok(())
}

fn print_details(
    args: &EvalArgs,
    outcomes: &[Outcome],
    card: &Card,
    test: &Samples,
    console: &mut Console,
) {
    let names = &card.class_names;
    if args.per_class {
        console.summary("Precision   Recall  Samples  Class");
        for tally in tallies(outcomes, names.len()) {
            console.report(&Event::Class {
                label: tally.class,
                class: &names[tally.class],
                precision: tally.precision(),
                recall: tally.recall(),
                samples: tally.samples,
            });
        }
    }
    if args.mistakes {
        for mistake in mistakes(outcomes) {
            console.report(&Event::Mistake {
                sample: &test.origin(mistake.row),
                class: &names[mistake.label],
                predicted: &names[mistake.guess],
                probability: mistake.probability,
            });
        }
    }
}

pub struct Score {
    pub correct: usize,
    samples: usize,
    noun: &'static str,
    /// The mean cross-entropy, without smoothing.
    pub loss: f64,
}

/// `None` if `set` is empty.
pub fn score(
    net: &impl Layer,
    set: &Samples,
    dtype: DType,
    batch_size: usize,
    ranks: &mut Ranks,
) -> Result<Option<Score>> {
    if set.is_empty() {
        return Ok(None);
    }
    let rows: Vec<usize> = ranks.shard(set.len()).collect();
    let (mut right, mut loss_sum) = (0, 0.0);
    for rows in rows.chunks(batch_size.min(MAX_BATCH)) {
        let (images, labels) = set.batch(rows, dtype)?;
        let logits = net.predict(&images)?;
        loss_sum += scalar(&cross_entropy(&logits, &labels)?)? * rows.len() as f64;
        right += correct(&logits, &labels)?;
    }
    let [right, loss_sum] = ranks.sum([right as f64, loss_sum])?;
    Ok(Some(Score {
        noun: set.noun(),
        correct: right as usize,
        samples: set.len(),
        loss: loss_sum / set.len() as f64,
    }))
}

/// How many rows have their largest logit at their label.
pub fn correct(logits: &Tensor, labels: &Tensor) -> Result<usize> {
    let guesses = logits.detach().argmax(-1)?;
    let pairs = guesses
        .as_slice::<i64>()?
        .iter()
        .zip(labels.as_slice::<i64>()?);
    Ok(pairs.filter(|(guess, label)| guess == label).count())
}

/// The value of a loss of either float type.
pub fn scalar(loss: &Tensor) -> Result<f64> {
    Ok(loss.detach().to_dtype(DType::F64)?.item()?)
}

impl Score {
    pub fn accuracy(&self) -> f64 {
        self.correct as f64 / self.samples as f64
    }

    /// Refuses the score of loaded weights that overflow or hold NaN.
    pub fn finite(self) -> Result<Self> {
        ensure!(
            self.loss.is_finite(),
            "the loaded weights give a test loss of {}",
            self.loss
        );
        Ok(self)
    }

    /// Warns if always naming the commonest class of `set` would have done about as well.
    pub fn warn_of_chance(&self, set: &Samples, hint: impl FnOnce() -> &'static str) {
        let mut counts = HashMap::new();
        for label in &set.labels {
            *counts.entry(label).or_insert(0) += 1;
        }
        let commonest: usize = counts.values().copied().max().unwrap_or(0);
        let chance = commonest as f64 / self.samples as f64;
        let noise = (chance * (1.0 - chance) / self.samples as f64).sqrt();
        // Capped, since on a handful of images even a perfect score is within the noise.
        let margin = (3.0 * noise).min((1.0 - chance) / 3.0);
        if self.accuracy() <= chance + margin && counts.len() > 1 {
            note(format_args!(
                "warning: {:.2}% is about what chance gives: always naming the commonest class scores {:.2}%\nhint: {}",
                100.0 * self.accuracy(),
                100.0 * chance,
                hint()
            ));
        }
    }

    pub fn event(&self) -> Event<'static> {
        Event::Eval {
            test_accuracy: self.accuracy(),
            test_loss: self.loss,
            test_samples: self.samples,
            noun: self.noun,
        }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = 100.0 * self.accuracy();
        write!(
            f,
            "Test accuracy {percent:.2}% ({} of {})",
            self.correct, self.samples
        )
    }
}
