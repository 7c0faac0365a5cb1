//! What a network makes of each test sample, and what that comes to for each class.

use anyhow::{Context, Result};
use tl_nn::prelude::{DType, Layer, Sequential};

use super::MAX_BATCH;
use crate::card::Card;
use crate::data::Samples;
use crate::memory;

pub struct Outcome {
    pub row: usize,
    pub label: usize,
    pub guess: usize,
    pub probability: f64,
}

/// The counts of one class.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub class: usize,
    pub samples: usize,
    guessed: usize,
    pub right: usize,
}

pub fn outcomes(
    net: &Sequential,
    card: &Card,
    set: &Samples,
    dtype: DType,
    batch_size: usize,
) -> Result<Vec<Outcome>> {
    // Also for the lists that are sorted from them.
    memory::check_room(set.len() * (size_of::<Outcome>() + 4 * size_of::<usize>()))?;
    let rows: Vec<usize> = (0..set.len()).collect();
    let mut outcomes = Vec::with_capacity(rows.len());
    for rows in rows.chunks(batch_size.min(MAX_BATCH)) {
        let logits = net.predict(&set.batch(rows, dtype)?.0)?;
        let logits = logits.to_dtype(DType::F64)?.to_vec::<f64>()?;
        for (&row, logits) in rows.iter().zip(logits.chunks(card.class_names.len())) {
            let (guess, probability) =
                (card.likeliest(logits)).context("the weights give no finite answer")?;
            outcomes.push(Outcome {
                row,
                label: set.labels[row] as usize,
                guess,
                probability,
            });
        }
    }
    Ok(outcomes)
}

/// The most confident first.
pub fn mistakes(outcomes: &[Outcome]) -> Vec<&Outcome> {
    let mut mistakes = Vec::from_iter(
        outcomes
            .iter()
            .filter(|outcome| outcome.guess != outcome.label),
    );
    mistakes.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    mistakes
}

/// For the classes that occur as a label or as a guess.
pub fn tallies(outcomes: &[Outcome], classes: usize) -> Vec<Tally> {
    let mut tallies = Vec::from_iter((0..classes).map(|class| Tally {
        class,
        ..Tally::default()
    }));
    for outcome in outcomes {
        tallies[outcome.label].samples += 1;
        tallies[outcome.label].right += usize::from(outcome.guess == outcome.label);
        tallies[outcome.guess].guessed += 1;
    }
    tallies.retain(|tally| tally.samples + tally.guessed > 0);
    tallies
}

impl Tally {
    /// The share of the guesses of this class that are right, if there are any.
    pub fn precision(&self) -> Option<f64> {
        (self.guessed > 0).then(|| self.right as f64 / self.guessed as f64)
    }

    /// The share of this class's samples that are guessed right, if there are any.
    pub fn recall(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.right as f64 / self.samples as f64)
    }
}
