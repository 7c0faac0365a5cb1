//! Everything that changes during a run.

use anyhow::{Context, Result};
use tl_data::ImageDataset;
use tl_nn::prelude::*;

use super::recipe::Recipe;
use crate::console::with_hint;
use crate::eval::{correct, scalar};
use crate::format::MODEL_PREFIX;
use crate::history::History;
use crate::ranks::Ranks;

pub const DIVERGED: &str = "training diverged; try a smaller --lr";

const OPTIMIZER_PREFIX: &str = "optimizer.";
const HISTORY_PREFIX: &str = "history.";
const RNG: &str = "rng";
const SHUFFLE_RNG: &str = "shuffle_rng";

pub struct Trainer {
    pub net: Sequential,
    pub recipe: Recipe,
    pub dtype: DType,
    /// How many steps have been taken.
    pub step: usize,
    pub history: History,
    /// Whether each step goes into the history.
    recording: bool,
    rng: Rng,
    /// The generator as it was before it drew `order`, which is far smaller to save.
    shuffle_rng: Rng,
    /// The rows, in the order of this epoch.
    order: Vec<usize>,
}

impl Trainer {
    pub fn new(net: Sequential, recipe: Recipe, dtype: DType, rng: Rng, recording: bool) -> Self {
        Self {
            net,
            recipe,
            dtype,
            step: 0,
            history: History::default(),
            recording,
            shuffle_rng: rng.clone(),
            rng,
            order: Vec::new(),
        }
    }

    /// Learns from the next batch, and returns its loss.
    pub fn step(&mut self, set: &ImageDataset, ranks: &mut Ranks) -> Result<f64> {
        let batch = self.step % self.recipe.steps_per_epoch;
        if batch == 0 {
            self.shuffle_rng = self.rng.clone();
            self.order = self.recipe.shuffle(&mut self.rng)?;
        }
        let Recipe {
            optimizer,
            schedule,
            loss,
            batch_size,
            ..
        } = &mut self.recipe;
        let rows = self
            .order
            .chunks(*batch_size)
            .nth(batch)
            .expect("the epoch has this batch");
        if let Some(schedule) = schedule {
            optimizer.set_lr(schedule.lr(self.step));
        }
        self.step += 1;
        let own = &rows[ranks.shard(rows.len())];
        let (mut grads, mut parts) = (Gradients::new(), [0.0; 2]);
        if !own.is_empty() {
            let (images, labels) = set.batch(own, self.dtype)?;
            let logits = self.net.forward(&images, &mut Mode::train(&mut self.rng))?;
            let loss = cross_entropy_with(&logits, &labels, loss)?;
            parts[0] = scalar(&loss)? * (own.len() as f64 / rows.len() as f64);
            if self.recording {
                parts[1] = correct(&logits, &labels)? as f64;
            }
            grads = loss.backward()?;
        }
        let [value, right] = ranks.combine(&self.net, &mut grads, own.len(), parts)?;
        if !value.is_finite() {
            return Err(with_hint(
                format!("the loss is {value} at step {}", self.step),
                DIVERGED,
            ));
        }
        if self.recording {
            self.history.losses.push(value as f32);
            self.history
                .accuracies
                .push(right as f32 / rows.len() as f32);
        }
        optimizer.step(&mut self.net, &grads)?;
        Ok(value)
    }

    pub fn state_dict(&self) -> Result<StateDict> {
        let mut state = StateDict::new();
        state.insert_prefixed(MODEL_PREFIX, &self.net.state_dict());
        state.insert_prefixed(
            OPTIMIZER_PREFIX,
            &self.recipe.optimizer.state_dict(&self.net)?,
        );
        state.insert_prefixed(HISTORY_PREFIX, &self.history.state_dict()?);
        state.insert(RNG, self.rng.state()?);
        state.insert(SHUFFLE_RNG, self.shuffle_rng.state()?);
        Ok(state)
    }

    /// Takes up everything but the weights from the state after `step` steps.
    pub fn restore(&mut self, state: &StateDict, step: usize) -> Result<()> {
        let rng = |name| -> Result<Rng> {
            Ok(Rng::from_state(
                state
                    .get(name)
                    .with_context(|| format!("it has no {name}"))?,
            )?)
        };
        self.recipe
            .optimizer
            .load_state_dict(&self.net, &state.strip_prefix(OPTIMIZER_PREFIX))?;
        self.history = History::from_state_dict(&state.strip_prefix(HISTORY_PREFIX), step)?;
        (self.rng, self.shuffle_rng) = (rng(RNG)?, rng(SHUFFLE_RNG)?);
        self.order = self.recipe.shuffle(&mut self.shuffle_rng.clone())?;
        self.step = step;
        Ok(())
    }
}
