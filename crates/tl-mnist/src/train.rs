//! The `train` command.

use std::time::Instant;

use anyhow::Result;
use tl_data::ImageDataset;
use tl_nn::isa;
use tl_nn::prelude::*;

use crate::args::{TrainArgs, spelling};
use crate::console::{Console, Event, with_hint};
use crate::eval::{Score, scalar, score};
use crate::models::Model;
use crate::recipe::Recipe;
use crate::weights::{self, Weights};
use crate::{data, interrupt};

const DIVERGED: &str = "training diverged; try a smaller --lr";

pub fn run(args: &TrainArgs, console: &mut Console) -> Result<()> {
    if let Some(path) = &args.save {
        weights::check_writable(path)?;
    }
    let loaded = args
        .load
        .as_ref()
        .map(|path| Weights::read(path, args.model))
        .transpose()?;
    let model = loaded
        .as_ref()
        .map(Weights::model)
        .or(args.model)
        .unwrap_or(Model::Fast);
    let dtype = args
        .run
        .dtype
        .map(DType::from)
        .or(loaded.as_ref().map(Weights::dtype));
    let dtype = dtype.unwrap_or(DType::F32);
    let mut rng = args.rng.seeded(args.seed);
    let mut net = model.build(dtype, &mut rng)?;
    if let Some(weights) = loaded {
        weights.move_into(&mut net)?;
    }

    let (train, test) = data::load_splits(args.data.as_deref(), args.test_data.as_deref())?;
    let recipe = Recipe::new(model, train.len(), args)?;
    let epochs = recipe.epochs;
    console.report(&Event::Start {
        model: &spelling(&model),
        parameters: net.param_count(),
        dtype: &dtype.to_string(),
        isa: &isa().to_string(),
        threads: num_threads(),
        train_samples: train.len(),
        test_samples: test.len(),
        epochs,
    });
    let batch_size = args.run.batch_size;
    let score_on_test = |net: &Sequential| score(net, &test, dtype, batch_size);
    if args.load.is_some() {
        console.report(&score_on_test(&net)?.finite()?.event());
    }

    let mut trainer = Trainer {
        net,
        recipe,
        rng,
        dtype,
        step: 0,
    };
    let max_steps = args.max_steps.unwrap_or(usize::MAX);
    let mut last: Option<Score> = None;
    let mut total_seconds = 0.0;
    for epoch in 1..=epochs {
        let start = Instant::now();
        let order = trainer.shuffle(train.len())?;
        let batches = order.chunks(batch_size).take(max_steps - trainer.step);
        console.begin_epoch(epoch, epochs, batches.len());
        for rows in batches {
            let loss = trainer.step(&train, rows)?;
            console.report(&Event::Step {
                step: trainer.step,
                loss,
            });
            // With nobody reading, only saved weights are worth going on for.
            if console.is_closed() && args.save.is_none() {
                return Ok(());
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        total_seconds += seconds;
        let score = score_on_test(&trainer.net)?;
        if !score.loss.is_finite() {
            let problem = format!(
                "the test loss is {} after step {}",
                score.loss, trainer.step
            );
            return Err(with_hint(problem, DIVERGED));
        }
        console.report(&Event::Epoch {
            epoch,
            seconds,
            test_accuracy: score.accuracy(),
            test_loss: score.loss,
        });
        last = Some(score);
        if trainer.step == max_steps {
            break;
        }
    }

    if let Some(path) = &args.save {
        interrupt::defer(|| weights::save(&trainer.net, model, path))?;
    }
    if let Some(score) = last {
        console.summary(format_args!(
            "{score} after {total_seconds:.2} s of training"
        ));
    }
    if let Some(path) = &args.save {
        console.summary(format_args!("Saved the weights to {}", path.display()));
    }
    Ok(())
}

/// Everything that changes during a run.
struct Trainer {
    net: Sequential,
    recipe: Recipe,
    rng: Rng,
    dtype: DType,
    /// How many steps have been taken.
    step: usize,
}

impl Trainer {
    fn shuffle(&mut self, rows: usize) -> Result<Vec<usize>> {
        let order = Tensor::randperm(rows, &mut self.rng)?;
        Ok(order
            .as_slice::<i64>()?
            .iter()
            .map(|&row| row as usize)
            .collect())
    }

    /// Learns from the given rows, and returns their loss.
    fn step(&mut self, set: &ImageDataset, rows: &[usize]) -> Result<f64> {
        let Recipe {
            optimizer,
            schedule,
            loss,
            ..
        } = &mut self.recipe;
        if let Some(schedule) = schedule {
            optimizer.set_lr(schedule.lr(self.step));
        }
        self.step += 1;
        let (images, labels) = set.batch(rows, self.dtype)?;
        let logits = self.net.forward(&images, &mut Mode::train(&mut self.rng))?;
        let loss = cross_entropy_with(&logits, &labels, loss)?;
        let value = scalar(&loss)?;
        if !value.is_finite() {
            return Err(with_hint(
                format!("the loss is {value} at step {}", self.step),
                DIVERGED,
            ));
        }
        optimizer.step(&mut self.net, &loss.backward()?)?;
        Ok(value)
    }
}
