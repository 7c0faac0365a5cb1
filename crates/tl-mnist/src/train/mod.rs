//! The `train` command.

mod agree;
mod recipe;
mod setup;
mod trainer;

use std::time::Instant;

use anyhow::Result;
use tl_nn::isa;
use tl_nn::prelude::*;

use crate::args::{Setting, TrainArgs, command_line, spelling};
use crate::checkpoint::{self, Run};
use crate::console::{Console, Event, note, with_hint};
use crate::data::Data;
use crate::eval::{Score, score};
use crate::history::Test;
use crate::interrupt::{self, Interrupted};
use crate::ranks::Ranks;
use crate::report::Report;
use crate::weights::{self, Card};
use trainer::{DIVERGED, Trainer};

pub fn run(args: &TrainArgs, ranks: &mut Ranks, console: &mut Console) -> Result<()> {
    let mut session = Session::new(args, ranks)?;
    session.agree()?;
    if let Some(path) = &session.args.checkpoint {
        if !session.saved {
            checkpoint::keep_unfinished(path, [&args.load, &args.resume])?;
        }
        interrupt::postpone();
    }
    let mut last = session.start(console)?;
    let epochs = session.trainer.recipe.epochs;
    let first = session.trainer.step / session.trainer.recipe.steps_per_epoch;
    for epoch in (first..epochs).map(|done| done + 1) {
        if last.is_some() && session.is_at_limit() {
            break;
        }
        last = session.epoch(epoch, console)?;
        if last.is_none() {
            return Ok(());
        }
    }
    session.finish(last, console)
}

struct Session<'a> {
    /// With every default filled in.
    args: TrainArgs,
    data: Data,
    card: Card,
    /// Only for a checkpoint, a report or several ranks, since fingerprints take time.
    run: Option<Run>,
    trainer: Trainer,
    /// Whether the checkpoint file holds this run.
    saved: bool,
    ranks: &'a mut Ranks,
}

impl Session<'_> {
    /// Announces the run. Gives the score of a resumed one that has no steps left.
    fn start(&mut self, console: &mut Console) -> Result<Option<Score>> {
        let Trainer {
            net,
            recipe,
            dtype,
            step,
            ..
        } = &self.trainer;
        console.report(&Event::Start {
            model: &spelling(&self.card.model),
            parameters: net.param_count(),
            dtype: &dtype.to_string(),
            isa: &isa().to_string(),
            threads: num_threads(),
            train_samples: self.data.train.set.len(),
            test_samples: self.data.test.set.len(),
            epochs: recipe.epochs,
            image_shape: self.card.preparation.image_shape(),
            classes: self.card.class_names.len(),
            steps_done: *step,
            ranks: self.ranks.count(),
        });
        let Some(path) = &self.args.resume else {
            if self.args.load.is_some() {
                console.report(&self.score()?.finite()?.event());
            }
            return Ok(None);
        };
        let (path, step, steps) = (path.display(), *step, recipe.steps());
        if step < steps && !self.is_at_limit() {
            note(format_args!("Resuming {path} after step {step} of {steps}"));
            return Ok(None);
        }
        note(format_args!(
            "The run in {path} has already finished, at step {step}"
        ));
        let score = self.score()?.finite()?;
        console.report(&score.event());
        self.record(&score);
        Ok(Some(score))
    }

    /// Trains to the end of `epoch` or to `--max-steps`. Gives `None` if there is no point.
    fn epoch(&mut self, epoch: usize, console: &mut Console) -> Result<Option<Score>> {
        let recipe = &self.trainer.recipe;
        let begin = (epoch - 1) * recipe.steps_per_epoch;
        let end = (begin + recipe.steps_per_epoch).min(self.args.max_steps.unwrap_or(usize::MAX));
        console.begin_epoch(epoch, recipe.epochs, self.trainer.step - begin, end - begin);
        let start = Instant::now();
        while self.trainer.step < end && !self.ranks.is_stopping() {
            let loss = self.trainer.step(&self.data.train.set, self.ranks)?;
            console.report(&Event::Step {
                step: self.trainer.step,
                loss,
            });
            // With nobody reading, only files are worth going on for.
            if console.is_closed() && self.args.save.is_none() && self.run.is_none() {
                return Ok(None);
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        self.trainer.history.seconds += seconds;
        if self.trainer.step < end {
            self.checkpoint()?;
            return Err(self.interrupted());
        }
        let score = self.score()?;
        if !score.loss.is_finite() {
            let problem = format!("the test loss is {} after step {end}", score.loss);
            return Err(with_hint(problem, DIVERGED));
        }
        self.record(&score);
        // Saved first, so that an epoch that has been reported can't be lost.
        self.checkpoint()?;
        console.report(&Event::Epoch {
            epoch,
            seconds,
            test_accuracy: score.accuracy(),
            test_loss: score.loss,
        });
        if self.ranks.is_stopping() {
            return Err(self.interrupted());
        }
        Ok(Some(score))
    }

    fn finish(mut self, last: Option<Score>, console: &mut Console) -> Result<()> {
        self.ranks.disband();
        let Trainer {
            net,
            history,
            recipe,
            step,
            ..
        } = &self.trainer;
        if let Some(path) = &self.args.save {
            weights::save(net, &self.card, path)?;
        }
        if let Some(score) = last {
            console.summary(format_args!(
                "{score} after {:.2} s of training",
                history.seconds
            ));
        }
        if let Some(path) = &self.args.save {
            console.summary(format_args!("Saved the weights to {}", path.display()));
        }
        if let (Some(path), Some(run)) = (&self.args.report, &self.run) {
            let report = Report {
                args: &self.args,
                run,
                card: &self.card,
                test: &self.data.test.set,
                net,
                dtype: self.trainer.dtype,
                history,
                steps_per_epoch: recipe.steps_per_epoch,
            };
            report.save(path)?;
            console.summary(format_args!("Wrote the report to {}", path.display()));
        }
        let (step, steps) = (*step, recipe.steps());
        // `--max-steps` is dropped only now that it has been served. A run that was killed before
        // this point stops there again, and one that is resumed later goes on.
        let at_limit = self.is_at_limit();
        if let Some(run) = self.run.as_mut().filter(|_| at_limit) {
            run.settings.remove("max-steps");
        }
        if at_limit || !self.saved {
            self.checkpoint()?;
        }
        if let Some(path) = &self.args.checkpoint {
            let file = path.display();
            if step < steps {
                let command = self.command(&[Setting::path("resume", &self.args.checkpoint)]);
                console.summary(format_args!(
                    "Stopped at step {step} of {steps}; to go on: {command}"
                ));
            } else if self.args.save.is_none() {
                console.summary(format_args!(
                    "The weights are in the checkpoint {file}, which --load reads"
                ));
            }
        }
        Ok(())
    }

    fn is_at_limit(&self) -> bool {
        self.args.max_steps == Some(self.trainer.step)
    }

    fn score(&mut self) -> Result<Score> {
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

    fn record(&mut self, score: &Score) {
        let Trainer { history, step, .. } = &mut self.trainer;
        history.tests.pop_if(|test| test.step == *step);
        history.tests.push(Test {
            step: *step,
            accuracy: score.accuracy(),
            loss: score.loss,
        });
    }

    fn checkpoint(&mut self) -> Result<()> {
        let (Some(path), Some(run)) = (&self.args.checkpoint, &mut self.run) else {
            return Ok(());
        };
        run.step = self.trainer.step;
        match checkpoint::save(path, self.trainer.state_dict()?, &self.card, run) {
            Err(error) if self.saved => {
                let hint = format!(
                    "the earlier {} is whole, and --resume goes on from it",
                    path.display()
                );
                return Err(with_hint(error, hint));
            }
            result => result?,
        }
        self.saved = true;
        Ok(())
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
