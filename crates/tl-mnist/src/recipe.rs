//! How each model is trained.

use tl_nn::prelude::*;

use crate::args::TrainArgs;
use crate::models::Model;

/// `fast` sees at least this many images, which is one pass over the full MNIST.
const FAST_IMAGES: usize = 60_000;

pub struct Recipe {
    pub epochs: usize,
    pub optimizer: Box<dyn Optimizer>,
    pub schedule: Option<OneCycle>,
    pub loss: CrossEntropyOptions,
}

impl Recipe {
    /// The defaults of `model` for a set of `samples` images, overridden by `args`.
    pub fn new(model: Model, samples: usize, args: &TrainArgs) -> Result<Self> {
        if model != Model::Fast {
            let sgd = Sgd::new(args.lr.unwrap_or(0.05)).momentum(args.momentum.unwrap_or(0.9));
            return Ok(Self {
                epochs: args.epochs.unwrap_or(1),
                optimizer: Box::new(sgd),
                schedule: None,
                loss: CrossEntropyOptions::new(),
            });
        }
        let epochs = args.epochs.unwrap_or(FAST_IMAGES.div_ceil(samples).min(30));
        // `--max-steps` cuts the schedule short; it doesn't compress it.
        let steps = epochs.saturating_mul(samples.div_ceil(args.run.batch_size));
        let peak = args.lr.unwrap_or(0.014);
        let schedule = OneCycle::builder(peak, steps)
            .pct_start(0.05)
            .anneal(Anneal::Linear);
        Ok(Self {
            epochs,
            optimizer: Box::new(
                AdamW::new(peak)
                    .betas(args.momentum.unwrap_or(0.8), 0.95)
                    .weight_decay(0.05),
            ),
            schedule: Some(schedule.build()?),
            loss: CrossEntropyOptions::new().label_smoothing(0.1),
        })
    }
}
