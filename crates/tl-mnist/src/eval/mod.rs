//! The `eval` command, and scoring.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, ensure};
use tl_data::ImageDataset;
use tl_nn::prelude::*;

use crate::args::EvalArgs;
use crate::console::{Console, Event, note};
use crate::data::{self, Fit};
use crate::memory;
use crate::ranks::Ranks;
use crate::weights::Weights;

/// Larger batches take more memory and are no faster.
pub const MAX_BATCH: usize = 256;

pub fn run(args: &EvalArgs, console: &mut Console) -> Result<()> {
    let mut weights = Weights::read(&args.load, args.model)?;
    let mut test = data::load_test(args.data.as_deref(), &args.reading, &weights)?;
    weights.adopt(&test.set);
    let fit = Fit::of_weights(&weights);
    let dtype = args.run.dtype.map_or(weights.dtype(), DType::from);
    let savings = memory::batch_savings(&weights.card, args.run.batch_size());
    let net = weights.into_net(dtype)?;
    fit.apply(&mut test)?;
    let score = score(
        &net,
        &test.set,
        dtype,
        args.run.batch_size(),
        &mut Ranks::default(),
    );
    let score = score
        .map_err(|error| memory::explain(error, &savings))?
        .finite()?;
    console.report(&score.event());
    score.warn_of_chance(
        &test.set,
        || "check that these images are read as the training images were, and look like them",
    );
    Ok(())
}

pub struct Score {
    pub correct: usize,
    samples: usize,
    /// The mean cross-entropy, without smoothing.
    pub loss: f64,
}

pub fn score(
    net: &impl Layer,
    set: &ImageDataset,
    dtype: DType,
    batch_size: usize,
    ranks: &mut Ranks,
) -> Result<Score> {
    let rows: Vec<usize> = ranks.shard(set.len()).collect();
    let (mut right, mut loss_sum) = (0, 0.0);
    for rows in rows.chunks(batch_size.min(MAX_BATCH)) {
        let (images, labels) = set.batch(rows, dtype)?;
        let logits = net.predict(&images)?;
        loss_sum += scalar(&cross_entropy(&logits, &labels)?)? * rows.len() as f64;
        right += correct(&logits, &labels)?;
    }
    let [right, loss_sum] = ranks.sum([right as f64, loss_sum])?;
    Ok(Score {
        correct: right as usize,
        samples: set.len(),
        loss: loss_sum / set.len() as f64,
    })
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
    pub fn warn_of_chance(&self, set: &ImageDataset, hint: impl FnOnce() -> &'static str) {
        let mut counts = HashMap::new();
        for label in set.labels() {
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
