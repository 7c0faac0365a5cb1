//! Writing a run's files, so that the failure of one doesn't cost the others.

use anyhow::{Error, Result, anyhow};

use super::{Session, calibration};
use crate::args::Setting;
use crate::console::{Console, note, with_hint};
use crate::report::{Report, Training};
use crate::scaling::Scaling;
use crate::{checkpoint, memory, weights};

/// What the checkpoint file holds of this run.
#[derive(Clone, Copy, PartialEq)]
pub enum Saved {
    Nothing,
    /// An earlier state, since the last attempt to save failed.
    Stale,
    Latest,
}

impl Session<'_> {
    /// Saves the state after an epoch. If that fails, the run goes on only for its other files.
    pub(super) fn checkpoint_epoch(&mut self) -> Result<()> {
        if self.args.checkpoint.is_some() {
            // If this fails it is tried again, and reported, at the end.
            let _ = self.calibrate();
        }
        if self.args.save.is_none() && self.args.report.is_none() {
            return self.checkpoint(true);
        }
        if let Err(error) = self.checkpoint(false) {
            note(format_args!("warning: {error:#}"));
        }
        Ok(())
    }

    /// With `last_chance`, a checkpoint that can't go to its own file is rescued to another.
    pub(super) fn checkpoint(&mut self, last_chance: bool) -> Result<()> {
        let (Some(output), Some(run)) = (&mut self.outputs.checkpoint, &mut self.run) else {
            return Ok(());
        };
        run.step = self.trainer.step;
        let file = checkpoint::contents(self.trainer.state_dict()?, &self.card, run)?;
        let write = |path: &_| checkpoint::write(&file, path);
        let result = match last_chance {
            true => output.replace_or_rescue(&write),
            false => output.replace(&write),
        };
        let Err(error) = result else {
            self.saved = Saved::Latest;
            return Ok(());
        };
        if self.saved != Saved::Nothing {
            self.saved = Saved::Stale;
        }
        let path = output.path();
        if self.saved == Saved::Stale && last_chance && checkpoint::is_whole(path) {
            let hint = format!(
                "the earlier {} is whole, and --resume goes on from it",
                path.display()
            );
            return Err(with_hint(error, hint));
        }
        Err(error)
    }

    pub(super) fn finish(mut self, console: &mut Console) -> Result<()> {
        self.ranks.disband();
        let mut results = Vec::new();
        if self.args.save.is_some() || self.run.is_some() {
            results.push(self.calibrate());
        }
        // Before anything is printed, since printing can block.
        let saving = self.outputs.weights.as_mut().map(|output| {
            let file = weights::contents(&self.trainer.net, &self.card);
            output.replace_or_rescue(&|path| Ok(file.save(path)?))
        });
        let seconds = self.trainer.history.seconds;
        if self.data.test.set.is_empty() && self.trainer.step > 0 {
            let train = &self.data.train.set;
            let (count, noun) = (train.len(), train.noun());
            console.summary(format_args!(
                "Trained on all {count} {noun} in {seconds:.2} s, which leaves none to test on"
            ));
        }
        if let Some(score) = &self.score {
            console.summary(format_args!("{score} after {seconds:.2} s of training"));
            if self.trainer.step > 0 {
                score.warn_of_chance(&self.data.test.set, || self.advice_to_learn());
            }
        }
        if let (Some(Ok(())), Some(path)) = (&saving, &self.args.save) {
            console.summary(format_args!("Saved the weights to {}", path.display()));
            let flags = &self.args.reading;
            if self.card.legacy && (flags.pixel_range.is_some() || flags.channels_last.is_some()) {
                note(
                    "warning: these weights keep their older format, which records neither --pixel-range nor --channels-last; give those wherever they are used",
                );
            }
        }
        results.extend(saving);
        results.push(self.write_report(console));
        let all_written = results.iter().all(Result::is_ok);
        results.push(self.write_last_checkpoint(all_written, console));
        joined(results.into_iter().filter_map(Result::err))
    }

    /// Fits the temperature to the weights as they are, for a file that is about to hold them.
    pub(super) fn calibrate(&mut self) -> Result<()> {
        let (trainer, recipe) = (&self.trainer, &self.trainer.recipe);
        let is_due = self.calibrated_at != Some(trainer.step) && self.ranks.is_first();
        if let Some(rows) = recipe
            .calibration_rows
            .as_ref()
            .filter(|_| is_due && trainer.step > 0)
        {
            self.card.temperature = calibration::fit(
                &trainer.net,
                &self.data.train.set,
                rows,
                trainer.dtype,
                recipe.batch_size,
                if self.card.model.smooths_labels() {
                    trainer.step
                } else {
                    0
                },
            )?;
            self.calibrated_at = Some(trainer.step);
        }
        Ok(())
    }

    fn advice_to_learn(&self) -> &'static str {
        if self.trainer.step < self.trainer.recipe.steps() {
            "the run stopped early, at --max-steps"
        } else if (self.data.train.set.images())
            .is_some_and(|images| self.card.scaling != Scaling::measure(images))
        {
            "start again with --standardise, which brings the pixels to a scale that suits training"
        } else {
            "check the labels, or start again with a lower --lr or more --epochs"
        }
    }

    fn write_report(&mut self, console: &mut Console) -> Result<()> {
        let (Some(output), Some(run)) = (&mut self.outputs.report, &self.run) else {
            return Ok(());
        };
        let report = Report {
            card: &self.card,
            net: &self.trainer.net,
            dtype: self.trainer.dtype,
            batch_size: self.trainer.recipe.batch_size,
            data: (self.args.data.as_deref(), run.default_data),
            test: &self.data.test.set,
            training: Some(Training {
                args: &self.args,
                run,
                history: &self.trainer.history,
                steps_per_epoch: self.trainer.recipe.steps_per_epoch,
            }),
        };
        report.save(output, console)
    }

    /// `all_written` says that the other files have been written.
    fn write_last_checkpoint(&mut self, all_written: bool, console: &mut Console) -> Result<()> {
        // Until the files for `--max-steps` exist, a resumed run has to stop there again.
        let lifts_limit = self.is_at_limit() && all_written;
        if let Some(run) = self.run.as_mut().filter(|_| lifts_limit) {
            run.settings.remove("max-steps");
        }
        if lifts_limit || self.saved != Saved::Latest {
            self.checkpoint(true)?;
        }
        let Some(path) = &self.args.checkpoint else {
            return Ok(());
        };
        let (step, steps) = (self.trainer.step, self.trainer.recipe.steps());
        if step < steps && all_written {
            let command = self.command(&[Setting::path("resume", &self.args.checkpoint)]);
            console.summary(format_args!(
                "Stopped at step {step} of {steps}; to go on: {command}"
            ));
        } else if self.args.save.is_none() || !all_written {
            let file = path.display();
            console.summary(format_args!(
                "The weights are in the checkpoint {file}, which --load reads"
            ));
        }
        Ok(())
    }
}

/// One error that prints as all of them do, if there are any.
fn joined(errors: impl Iterator<Item = Error>) -> Result<()> {
    let errors = errors.map(|error| memory::explain(error, &[]));
    let joined = errors.reduce(|first, next| anyhow!("{first:#}\nerror: {next:#}"));
    joined.map_or(Ok(()), Err)
}
