//! How each model is trained.

use anyhow::Result;
use tl_data::ImageDataset;
use tl_nn::prelude::*;

use super::calibration;
use crate::args::TrainArgs;
use crate::card::Card;
use crate::memory;
use crate::models::Model;

/// `fast` sees at least this many images, which is one pass over the full MNIST.
const FAST_IMAGES: usize = 60_000;
/// What 5% of one pass over MNIST comes to.
const MIN_WARM_UP_STEPS: f64 = 47.0;

pub struct Recipe {
    /// The training images to learn from.
    rows: Vec<usize>,
    /// The others, if the probabilities are calibrated.
    pub calibration_rows: Option<Vec<usize>>,
    pub epochs: usize,
    pub batch_size: usize,
    pub steps_per_epoch: usize,
    pub optimizer: Box<dyn Optimizer>,
    pub schedule: Option<OneCycle>,
    pub loss: CrossEntropyOptions,
}

impl Recipe {
    /// Follows `args`, and fills in what they leave open with the defaults of the model for `set`.
    pub fn new(card: &Card, set: &ImageDataset, args: &mut TrainArgs) -> Result<Self> {
        let model = card.model;
        let (epochs, lr, momentum) = match model {
            Model::Fast => (FAST_IMAGES.div_ceil(set.len()).min(30), 0.014, 0.8),
            _ => (1, 0.05, 0.9),
        };
        let epochs = *args.epochs.get_or_insert(epochs);
        let lr = *args.lr.get_or_insert(lr);
        let momentum = *args.momentum.get_or_insert(momentum);
        let batch_size = *args.run.batch_size.insert(args.run.batch_size());
        memory::check_room(2 * set.len() * size_of::<usize>())?;
        let (rows, calibration_rows) = if *args.calibrate.get_or_insert(model == Model::Fast) {
            let (rows, aside) = calibration::split(set);
            (rows, Some(aside))
        } else {
            ((0..set.len()).collect(), None)
        };
        let mut recipe = Self {
            epochs,
            batch_size,
            steps_per_epoch: set.len().div_ceil(batch_size),
            rows,
            calibration_rows,
            optimizer: Box::new(Sgd::new(lr).momentum(momentum)),
            schedule: None,
            loss: CrossEntropyOptions::new(),
        };
        if model == Model::Fast {
            let mut warm_up: f64 = 0.05;
            if !card.scaling.is_identity() {
                // A patterned background outweighs the strokes, and early large steps kill the ReLUs.
                warm_up = (MIN_WARM_UP_STEPS / recipe.steps() as f64).clamp(warm_up, 0.3);
            }
            // `--max-steps` cuts the schedule short; it doesn't compress it.
            let schedule = OneCycle::builder(lr, recipe.steps())
                .pct_start(warm_up)
                .anneal(Anneal::Linear);
            recipe.schedule = Some(schedule.build()?);
            recipe.optimizer = Box::new(AdamW::new(lr).betas(momentum, 0.95).weight_decay(0.05));
            recipe.loss = recipe.loss.label_smoothing(0.1);
        }
        Ok(recipe)
    }

    pub fn calibration_images(&self) -> usize {
        self.calibration_rows.as_ref().map_or(0, Vec::len)
    }

    /// The rows in the order of one epoch. A few come twice, in place of those that are set aside,
    /// so that calibration doesn't change the number of steps.
    pub fn shuffle(&self, rng: &mut Rng) -> Result<Vec<usize>> {
        let order = Tensor::randperm(self.rows.len(), rng)?;
        let order = order.as_slice::<i64>()?.iter().cycle();
        let len = self.rows.len() + self.calibration_images();
        memory::check_room(len * size_of::<usize>())?;
        Ok(order.take(len).map(|&at| self.rows[at as usize]).collect())
    }

    /// The steps of all the epochs.
    pub fn steps(&self) -> usize {
        self.epochs.saturating_mul(self.steps_per_epoch)
    }
}
