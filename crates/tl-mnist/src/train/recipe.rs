//! How each model is trained.

use tl_nn::prelude::*;

use crate::args::TrainArgs;
use crate::models::Model;

/// `fast` sees at least this many images, which is one pass over the full MNIST.
const FAST_IMAGES: usize = 60_000;

pub struct Recipe {
    pub epochs: usize,
    pub batch_size: usize,
    pub steps_per_epoch: usize,
    pub optimizer: Box<dyn Optimizer>,
    pub schedule: Option<OneCycle>,
    pub loss: CrossEntropyOptions,
}

impl Recipe {
    /// Follows `args`, and fills in what they leave open with the defaults of `model` for a set of
    /// `samples` images.
    pub fn new(model: Model, samples: usize, args: &mut TrainArgs) -> Result<Self> {
        let (epochs, lr, momentum) = match model {
            Model::Fast => (FAST_IMAGES.div_ceil(samples).min(30), 0.014, 0.8),
            _ => (1, 0.05, 0.9),
        };
        let epochs = *args.epochs.get_or_insert(epochs);
        let lr = *args.lr.get_or_insert(lr);
        let momentum = *args.momentum.get_or_insert(momentum);
        let batch_size = *args.run.batch_size.insert(args.run.batch_size());
        let mut recipe = Self {
            epochs,
            batch_size,
            steps_per_epoch: samples.div_ceil(batch_size),
            optimizer: Box::new(Sgd::new(lr).momentum(momentum)),
            schedule: None,
            loss: CrossEntropyOptions::new(),
        };
        if model == Model::Fast {
            // `--max-steps` cuts the schedule short; it doesn't compress it.
            let schedule = OneCycle::builder(lr, recipe.steps())
                .pct_start(0.05)
                .anneal(Anneal::Linear);
            recipe.schedule = Some(schedule.build()?);
            recipe.optimizer = Box::new(AdamW::new(lr).betas(momentum, 0.95).weight_decay(0.05));
            recipe.loss = recipe.loss.label_smoothing(0.1);
        }
        Ok(recipe)
    }

    /// The steps of all the epochs.
    pub fn steps(&self) -> usize {
        self.epochs.saturating_mul(self.steps_per_epoch)
    }
}
