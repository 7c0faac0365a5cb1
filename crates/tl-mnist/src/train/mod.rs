//! The `train` command.

mod agree;
mod augment;
mod calibration;
mod finish;
mod new_classes;
mod outputs;
mod recipe;
mod setup;
mod trainer;

use std::time::Instant;

use anyhow::Result;
use tl_nn::isa;
use tl_nn::prelude::*;

use crate::args::{Setting, TrainArgs, command_line};
use crate::card::Card;
use crate::checkpoint::{self, Run};
use crate::console::{Console, Event, note, with_hint};
use crate::data::Data;
use crate::eval::{Score, score};
use crate::history::Test;
use crate::interrupt::{self, Interrupted};
use crate::memory;
use crate::models::Model;
use crate::ranks::Ranks;
pub use augment::Augment;
use finish::Saved;
use outputs::Outputs;
use trainer::{DIVERGED, Trainer};

pub fn run(args: &TrainArgs, ranks: &mut Ranks, console: &mut Console) -> Result<()> {
    let mut session = Session::new(args, ranks)?;
    session.agree()?;
    if let (Some(path), Some(run)) = (&session.args.checkpoint, &session.run) {
        if session.saved == Saved::Nothing {
            checkpoint::back_up(path, run, [&args.load, &args.resume])?;
        }
        interrupt::postpone();
    }
    let savings = session.memory_savings();
    train(session, console).map_err(|error| memory::explain(error, &savings))
}

fn train(mut session: Session, console: &mut Console) -> Result<()> {
    // Even `--max-steps 0` has an epoch, to score the weights in.
    let mut is_scored = session.start(console)?;
    let epochs = session.trainer.recipe.epochs;
    let first = session.trainer.step / session.trainer.recipe.steps_per_epoch;
    for epoch in (first..epochs).map(|done| done + 1) {
        if is_scored && session.is_at_limit() {
            break;
        }
        if !session.epoch(epoch, console)? {
            return Ok(());
        }
        is_scored = true;
    }
    session.finish(console)
}

struct Session<'a> {
    /// With every default filled in.
    args: TrainArgs,
    data: Data,
    card: Card,
    /// Only for a checkpoint, a report or several ranks, since fingerprints take time.
    run: Option<Run>,
    trainer: Trainer,
    outputs: Outputs,
    saved: Saved,
    /// The latest, if there are test samples.
    score: Option<Score>,
    /// The step for which the card's temperature was fitted.
    calibrated_at: Option<usize>,
    ranks: &'a mut Ranks,
}

impl Session<'_> {
    /// Announces the run. Returns whether it is a resumed one with no steps left, which is scored.
    fn start(&mut self, console: &mut Console) -> Result<bool> {
        let Trainer {
            net,
            recipe,
            dtype,
            step,
            ..
        } = &self.trainer;
        let features = self
            .card
            .encoder
            .as_ref()
            .map(|encoder| encoder.columns().len());
        console.report(&Event::Start {
            model: &self.card.model.name(),
            parameters: net.param_count(),
            dtype: &dtype.to_string(),
            isa: &isa().to_string(),
            threads: num_threads(),
            train_samples: self.data.train.set.len(),
            calibration_samples: recipe.calibration_samples(),
            test_samples: self.data.test.set.len(),
            epochs: recipe.epochs,
            image_shape: features.is_none().then(|| self.card.image_shape()),
            features,
            samples: &format!(
                "{} of {}",
                self.data.train.set.noun(),
                self.card.input_text()
            ),
            classes: self.card.class_names.len(),
            steps_done: *step,
            ranks: self.ranks.count(),
        });
        let last_step = recipe
            .steps()
            .min(self.args.max_steps.unwrap_or(usize::MAX));
        console.begin_run(last_step.saturating_sub(*step));
        let Some(path) = &self.args.resume else {
            if self.args.load.is_some()
                && !self.args.replaces_classes()
                && let Some(score) = self.score()?
            {
                console.report(&score.finite()?.event());
            }
            return Ok(false);
        };
        let (path, step, steps) = (path.display(), *step, recipe.steps());
        if step < steps && !self.is_at_limit() {
            note(format_args!("Resuming {path} after step {step} of {steps}"));
            return Ok(false);
        }
        note(format_args!(
            "The run in {path} has already finished, at step {step}"
        ));
        if let Some(score) = self.score()? {
            let score = score.finite()?;
            console.report(&score.event());
            self.record(score);
        }
        Ok(true)
    }

    /// Trains to the end of `epoch` or to `--max-steps`. Returns whether anybody wants the result.
    fn epoch(&mut self, epoch: usize, console: &mut Console) -> Result<bool> {
        let recipe = &self.trainer.recipe;
        let begin = (epoch - 1) * recipe.steps_per_epoch;
        let end = (begin + recipe.steps_per_epoch).min(self.args.max_steps.unwrap_or(usize::MAX));
        console.begin_epoch(epoch, recipe.epochs, self.trainer.step - begin, end - begin);
        let (start, first_step, mut loss_sum) = (Instant::now(), self.trainer.step, 0.0);
        let mut train_loss = None;
        while self.trainer.step < end && !self.ranks.is_stopping() {
            let [loss, cross_entropy] = self.trainer.step(&self.data.train.set, self.ranks)?;
            console.report(&Event::Step {
                step: self.trainer.step,
                loss,
                cross_entropy,
            });
            loss_sum += cross_entropy;
            console.advance(*train_loss.insert(loss_sum / (self.trainer.step - first_step) as f64));
            // Once standard output is closed, go on only if there are files to write.
            if console.is_closed() && self.args.save.is_none() && self.run.is_none() {
                return Ok(false);
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        self.trainer.history.seconds += seconds;
        if self.trainer.step < end {
            // An earlier temperature is better than no checkpoint.
            let _ = self.calibrate();
            self.checkpoint(true)?;
            return Err(self.interrupted());
        }
        if let Some(score) = self.score()? {
            if !score.loss.is_finite() {
                let problem = format!("the test loss is {} after step {end}", score.loss);
                return Err(with_hint(problem, DIVERGED));
            }
            self.record(score);
        }
        // Saved first, so that an epoch that has been reported can't be lost.
        self.checkpoint_epoch()?;
        console.report(&Event::Epoch {
            epoch,
            seconds,
            train_loss,
            test_accuracy: self.score.as_ref().map(Score::accuracy),
            test_loss: self.score.as_ref().map(|score| score.loss),
        });
        if self.ranks.is_stopping() {
            if self.saved != Saved::Latest {
                self.checkpoint(true)?;
            }
            return Err(self.interrupted());
        }
        Ok(true)
    }

    /// The changes of settings with which training would need much less memory.
    fn memory_savings(&self) -> Vec<&'static str> {
        if self.args.resume.is_some() {
            return Vec::new();
        }
        let mut savings = memory::batch_savings(&self.card, self.trainer.recipe.batch_size);
        if self.args.load.is_none()
            && matches!(self.card.model, Model::Best | Model::Wide | Model::Cnn)
        {
            savings.push("a smaller --model");
        }
        savings
    }

    fn is_at_limit(&self) -> bool {
        self.args.max_steps == Some(self.trainer.step)
    }

    fn score(&mut self) -> Result<Option<Score>> {
        if self.card.model.has_batch_norm() {
            self.ranks.share_buffers(&mut self.trainer.net)?;
        }
        let Trainer {
            net, dtype, recipe, ..
        } = &self.trainer;
        score(
            net,
            &self.data.test.set,
            *dtype,
            recipe.batch_size,
            self.ranks,
        )
    }

    fn record(&mut self, score: Score) {
        let Trainer { history, step, .. } = &mut self.trainer;
        history.tests.pop_if(|test| test.step == *step);
        history.tests.push(Test {
            step: *step,
            accuracy: score.accuracy(),
            loss: score.loss,
        });
        self.score = Some(score);
    }

    /// The command line with these settings, for as many processes as this run has.
    fn command(&self, settings: &[Setting]) -> String {
        let command = command_line(settings);
        match self.ranks.count() {
            Some(ranks) => format!("mpirun -n {ranks} {command} --mpi"),
            None => command,
        }
    }

    fn interrupted(&self) -> anyhow::Error {
        let TrainArgs {
            checkpoint,
            save,
            report,
            ..
        } = &self.args;
        let again = [("resume", checkpoint), ("save", save), ("report", report)];
        let command = self.command(&again.map(|(name, path)| Setting::path(name, path)));
        let step = self.trainer.step;
        Interrupted(match checkpoint {
            Some(_) => format!("after step {step}, and saved; to go on: {command}"),
            None => format!("after step {step}"),
        })
        .into()
    }
}
