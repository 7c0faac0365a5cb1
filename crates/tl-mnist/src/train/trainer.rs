//! Everything that changes during a run.

use anyhow::{Context, Result};
use tl_nn::prelude::*;

use super::recipe::Recipe;
use crate::console::with_hint;
use crate::data::Samples;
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

    /// Learns from the next batch. Returns its loss, and that without label smoothing.
    pub fn step(&mut self, set: &Samples, ranks: &mut Ranks) -> Result<[f64; 2]> {
        let batch = self.step % self.recipe.steps_per_epoch;
        if batch == 0 {
            self.shuffle_rng = self.rng.clone();
            self.order = self.recipe.shuffle(&mut self.rng)?;
        }
        let recipe = &mut self.recipe;
        let rows = &self.order[recipe.batch(batch)];
        if let Some(schedule) = &recipe.schedule {
            recipe.optimizer.set_lr(schedule.lr(self.step));
        }
        let augmentation = recipe.augmentation_at(self.step);
        self.step += 1;
        // One draw on every rank, whatever its share of the batch, so that all shuffle alike.
        let seed = match augmentation.is_some() || recipe.model.has_dropout() {
            true => self.rng.randint(1 << 31)? as u64,
            false => 0,
        };
        let shard = ranks.shard(rows.len());
        let (mut grads, mut parts) = (Gradients::new(), [0.0; 3]);
        if !shard.is_empty() {
            let (inputs, labels) = match augmentation {
                None => set.batch(&rows[shard.clone()], self.dtype)?,
                // Of the whole batch, so that an image's change doesn't depend on the ranks.
                Some(augmentation) => {
                    let (images, labels) = set.batch(rows, self.dtype)?;
                    let images = augmentation.apply(&images, &mut Rng::new(seed))?;
                    (images.slice(shard.clone())?, labels.slice(shard.clone())?)
                }
            };
            let mut dropout_rng = Rng::new(seed | (1 + shard.start as u64) << 32);
            // One sample has no statistics of its own, so it takes the running ones.
            let mut mode = match recipe.model.has_batch_norm() && shard.len() == 1 {
                true => Mode::eval(),
                false => Mode::train(&mut dropout_rng),
            };
            let logits = self.net.forward(&inputs, &mut mode)?;
            let loss = cross_entropy_with(&logits, &labels, &recipe.loss)?;
            let share = shard.len() as f64 / rows.len() as f64;
            parts[0] = scalar(&loss)? * share;
            parts[1] = match recipe.model.smooths_labels() {
                true => scalar(&cross_entropy(&logits.detach(), &labels)?)? * share,
                false => parts[0],
            };
            if self.recording {
                parts[2] = correct(&logits, &labels)? as f64;
            }
            grads = loss.backward()?;
        }
        let [loss, plain, right] = ranks.combine(&self.net, &mut grads, shard.len(), parts)?;
        if !loss.is_finite() {
            return Err(with_hint(
                format!("the loss is {loss} at step {}", self.step),
                DIVERGED,
            ));
        }
        if self.recording {
            let history = &mut self.history;
            history.losses.push(if history.includes_smoothing {
                loss
            } else {
                plain
            } as f32);
            history.accuracies.push(right as f32 / rows.len() as f32);
        }
        recipe.optimizer.step(&mut self.net, &grads)?;
        Ok([loss, plain])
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
