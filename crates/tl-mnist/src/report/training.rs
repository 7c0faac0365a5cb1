//! The parts of a report that are about a run of `train`.

use anyhow::Result;
use maud::{Markup, html};
use tl_nn::prelude::num_threads;

use super::html::grouped;
use super::{Tile, curves};
use crate::args::{TrainArgs, command_line};
use crate::card::Card;
use crate::checkpoint::Run;
use crate::data::DefaultData;
use crate::history::History;

pub struct Training<'a> {
    pub args: &'a TrainArgs,
    pub run: &'a Run,
    pub history: &'a History,
    pub steps_per_epoch: usize,
}

impl Training<'_> {
    pub(super) fn holds_out(&self) -> bool {
        self.args.hold_out.is_some_and(|share| share > 0.0)
    }

    pub(super) fn tiles(&self) -> [Tile; 2] {
        let steps = self.history.losses.len();
        let epochs = (100.0 * steps as f64 / self.steps_per_epoch as f64).round() / 100.0;
        [
            (
                "Epochs",
                epochs.to_string(),
                format!("{} steps", grouped(steps)),
            ),
            (
                "Training time",
                format!("{:.2} s", self.history.seconds),
                "without testing".into(),
            ),
        ]
    }

    pub(super) fn curves(&self, card: &Card) -> Result<Markup> {
        let smoothed = self.history.includes_smoothing && card.model.smooths_labels();
        curves::curves(self.history, self.steps_per_epoch, smoothed)
    }

    pub(super) fn settings(&self, card: &Card) -> Markup {
        let input = match &card.encoder {
            Some(encoder) => encoder.columns().join(", "),
            None => card.scaling.to_string(),
        };
        let facts = [
            ("Input", &input),
            ("Temperature", &card.temperature.to_string()),
            ("Program", &self.run.build),
            ("Threads", &num_threads().to_string()),
            ("Training fingerprint", &self.run.train.sha256),
            ("Test fingerprint", &self.run.test.sha256),
        ];
        html! {
            section {
                h2 { "Settings" }
                p {
                    "This command repeats the run, on any number of threads."
                    @match self.run.default_data {
                        Some(DefaultData::Sample) => " It uses the bundled sample as long as no MNIST has been fetched.",
                        Some(DefaultData::Fetched) => { " It uses the MNIST that " code { "tl-mnist fetch" } " gets." },
                        None => {},
                    }
                }
                pre { (command_line(&self.args.settings())) }
                table.list.settings {
                    @for (name, value) in facts { tr { th { (name) } td { (value) } } }
                }
            }
        }
    }
}
