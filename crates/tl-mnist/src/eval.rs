//! The `eval` command, and scoring.

use std::fmt;

use anyhow::{Result, ensure};
use tl_data::ImageDataset;
use tl_nn::prelude::*;

use crate::args::EvalArgs;
use crate::console::{Console, Event};
use crate::data;
use crate::weights::Weights;

/// Larger batches take more memory and are no faster.
const MAX_BATCH: usize = 256;

pub fn run(args: &EvalArgs, console: &mut Console) -> Result<()> {
    let weights = Weights::read(&args.load, args.model)?;
    let dtype = args.run.dtype.map_or(weights.dtype(), DType::from);
    let mut net = weights.model().build(dtype, &mut Rng::new(0))?;
    weights.move_into(&mut net)?;
    let test = data::load_test(args.data.as_deref())?;
    console.report(
        &score(&net, &test, dtype, args.run.batch_size)?
            .finite()?
            .event(),
    );
    Ok(())
}

pub struct Score {
    correct: usize,
    samples: usize,
    /// The mean cross-entropy, without smoothing.
    pub loss: f64,
}

pub fn score(
    net: &impl Layer,
    set: &ImageDataset,
    dtype: DType,
    batch_size: usize,
) -> Result<Score> {
    let rows: Vec<usize> = (0..set.len()).collect();
    let (mut correct, mut loss_sum) = (0, 0.0);
    for rows in rows.chunks(batch_size.min(MAX_BATCH)) {
        let (images, labels) = set.batch(rows, dtype)?;
        let logits = net.predict(&images)?;
        loss_sum += scalar(&cross_entropy(&logits, &labels)?)? * rows.len() as f64;
        let guesses = logits.argmax(-1)?.to_vec::<i64>()?;
        let pairs = guesses.into_iter().zip(labels.to_vec::<i64>()?);
        correct += pairs.filter(|(guess, label)| guess == label).count();
    }
    Ok(Score {
        correct,
        samples: set.len(),
        loss: loss_sum / set.len() as f64,
    })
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
