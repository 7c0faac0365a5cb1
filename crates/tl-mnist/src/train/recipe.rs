//! How each model is trained.

use std::ops::Range;

use anyhow::Result;
use tl_data::Augmentation;
use tl_nn::prelude::*;

use super::{Augment, calibration};
use crate::args::TrainArgs;
use crate::card::Card;
use crate::console::note;
use crate::data::Samples;
use crate::memory;
use crate::models::Model;
use crate::text::spelling;

/// What 5% of one pass over MNIST comes to.
const MIN_WARM_UP_STEPS: f64 = 47.0;
/// The end of a schedule has no augmentation, so that the net settles on images as they are.
const AUGMENTED_SHARE: f64 = 0.85;

pub struct Recipe {
    pub model: Model,
    /// The training samples to learn from.
    rows: Vec<usize>,
    /// Those to fit the temperature on, if the probabilities are calibrated.
    pub calibration_rows: Option<Vec<usize>>,
    /// The samples in an epoch.
    len: usize,
    pub epochs: usize,
    pub batch_size: usize,
    pub steps_per_epoch: usize,
    pub optimizer: Box<dyn Optimizer>,
    pub schedule: Option<OneCycle>,
    pub loss: CrossEntropyOptions,
    augmentation: Option<Augmentation>,
}

/// A model's defaults for the options of these names.
struct Defaults {
    epochs: usize,
    batch_size: usize,
    lr: f64,
    momentum: f64,
}

impl Defaults {
    fn of(model: Model, samples: usize) -> Self {
        let epochs_to_see = |count: usize| count.div_ceil(samples);
        let (epochs, batch_size, lr, momentum) = match model {
            Model::Fast | Model::FastUnstrided => (epochs_to_see(60_000).min(30), 64, 0.014, 0.8),
            Model::Best => {
                let batch_size = if samples < 10_000 { 32 } else { 128 };
                (epochs_to_see(360_000).clamp(3, 60), batch_size, 0.006, 0.9)
            }
            Model::Tabular => (epochs_to_see(100_000).clamp(10, 40), 64, 0.01, 0.9),
            Model::Mlp | Model::Wide | Model::Lenet | Model::Cnn => (1, 64, 0.05, 0.9),
        };
        Self {
            epochs,
            batch_size,
            lr,
            momentum,
        }
    }
}

impl Recipe {
    /// Follows `args`, and fills in what they leave open with the defaults of the model for `set`.
    pub fn new(card: &Card, set: &Samples, args: &mut TrainArgs) -> Result<Self> {
        let (model, len) = (card.model, set.len());
        let defaults = Defaults::of(model, len);
        let epochs = *args.epochs.get_or_insert(defaults.epochs);
        let lr = *args.lr.get_or_insert(defaults.lr);
        let momentum = *args.momentum.get_or_insert(defaults.momentum);
        let batch_size = *args.run.batch_size.get_or_insert(defaults.batch_size);
        let augment = *args
            .augment
            .get_or_insert_with(|| default_augment(model, set));
        memory::check_room(2 * len * size_of::<usize>())?;
        let calibrates = *args.calibrate.get_or_insert(model.smooths_labels());
        let (rest, calibration_rows) = calibrates.then(|| calibration::split(set)).unzip();
        let rest = rest.filter(|_| args.hold_out != Some(0.0));
        let mut recipe = Self {
            model,
            rows: rest.unwrap_or_else(|| (0..len).collect()),
            calibration_rows,
            len,
            epochs,
            batch_size,
            steps_per_epoch: len.div_ceil(batch_size),
            optimizer: Box::new(Sgd::new(lr).momentum(momentum)),
            schedule: None,
            loss: CrossEntropyOptions::new(),
            augmentation: augment.augmentation(),
        };
        if model.has_schedule() {
            let (mut warm_up, beta2, weight_decay) = match model {
                Model::Fast | Model::FastUnstrided => (0.05, 0.95, 0.05),
                // As much decay in all for a short run as for a long one, since few rows need it most.
                Model::Tabular => (0.2, 0.99, 400.0 / recipe.steps().max(100) as f64),
                _ => (0.2, 0.99, 0.1),
            };
            if !card.scaling.is_identity() {
                // A patterned background outweighs the strokes, and early large steps kill the ReLUs.
                warm_up = (MIN_WARM_UP_STEPS / recipe.steps() as f64).clamp(warm_up, 0.3);
            }
            // `--max-steps` cuts the schedule short; it doesn't compress it.
            let schedule = OneCycle::builder(lr, recipe.steps())
                .pct_start(warm_up)
                .anneal(Anneal::Linear);
            recipe.schedule = Some(schedule.build()?);
            recipe.optimizer = Box::new(
                AdamW::new(lr)
                    .betas(momentum, beta2)
                    .weight_decay(weight_decay),
            );
        }
        if model.smooths_labels() {
            recipe.loss = recipe.loss.label_smoothing(0.1);
        }
        Ok(recipe)
    }

    /// How many samples are set aside for calibration.
    pub fn calibration_samples(&self) -> usize {
        self.len - self.rows.len()
    }

    /// The rows in the order of one epoch. A few come twice, in place of those that are set aside,
    /// so that calibration doesn't change the number of steps.
    pub fn shuffle(&self, rng: &mut Rng) -> Result<Vec<usize>> {
        let order = Tensor::randperm(self.rows.len(), rng)?;
        let order = order.as_slice::<i64>()?.iter().cycle();
        memory::check_room(self.len * size_of::<usize>())?;
        Ok(order
            .take(self.len)
            .map(|&at| self.rows[at as usize])
            .collect())
    }

    /// Where an epoch's batch lies in its order.
    pub fn batch(&self, index: usize) -> Range<usize> {
        let start = |index: usize| match self.model.has_batch_norm() {
            // Of even sizes, since a last batch of a few would spoil the running statistics.
            true => (index as u64 * self.len as u64 / self.steps_per_epoch as u64) as usize,
            false => index.saturating_mul(self.batch_size).min(self.len),
        };
        start(index)..start(index + 1)
    }

    pub fn augmentation_at(&self, step: usize) -> Option<Augmentation> {
        let is_settling =
            self.schedule.is_some() && step as f64 >= AUGMENTED_SHARE * self.steps() as f64;
        self.augmentation.filter(|_| !is_settling)
    }

    /// The steps of all the epochs.
    pub fn steps(&self) -> usize {
        self.epochs.saturating_mul(self.steps_per_epoch)
    }
}

fn default_augment(model: Model, set: &Samples) -> Augment {
    let Some(images) = set.images().filter(|_| model == Model::Best) else {
        return Augment::None;
    };
    let augment = Augment::suiting(images);
    let caveat = match augment {
        Augment::Flip => "; if a mirror image can be of another class, give --augment shift",
        _ => "",
    };
    note(format_args!(
        "Varying the training images as with --augment {}{caveat}",
        spelling(&augment)
    ));
    augment
}
