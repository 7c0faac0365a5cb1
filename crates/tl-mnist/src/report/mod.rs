//! `--report`: one web page that needs no other file, no script and no network.

mod confusion;
mod curves;
mod gallery;
mod html;

use std::fs;

use anyhow::{Context, Result};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use tl_data::ImageDataset;
use tl_nn::prelude::{DType, Layer, Module, Sequential, num_threads};

use crate::args::{TrainArgs, command_line};
use crate::card::Card;
use crate::checkpoint::Run;
use crate::data::DefaultData;
use crate::eval::{MAX_BATCH, score};
use crate::history::History;
use crate::memory;
use crate::models::Model;
use crate::output::Output;
use crate::ranks::Ranks;
use crate::text::{shape_text, spelling};
use confusion::Confusion;
use html::grouped;

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub struct Report<'a> {
    pub args: &'a TrainArgs,
    pub run: &'a Run,
    pub card: &'a Card,
    pub test: &'a ImageDataset,
    pub net: &'a Sequential,
    pub dtype: DType,
    pub history: &'a History,
    pub steps_per_epoch: usize,
}

/// What the network made of one test image.
struct Outcome {
    label: usize,
    guess: usize,
    probability: f64,
}

impl Report<'_> {
    pub fn save(&self, output: &mut Output) -> Result<()> {
        let page = self.render().context("cannot make the report")?;
        output.replace_or_rescue(&|path| Ok(fs::write(path, &page)?))
    }

    fn render(&self) -> Result<String> {
        let (outcomes, names) = (self.outcomes()?, &self.card.class_names);
        // The page, its pictures, and the lists that are sorted for it.
        let pixels: usize = self.test.image_shape().iter().product();
        memory::check_room((6 << 20) + 16 * pixels + 64 * outcomes.len())?;
        let confusion = Confusion::new(&outcomes, names);
        let smoothed = self.card.model == Model::Fast;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.title()) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    (self.heading())
                    (self.figures()?)
                    (curves::curves(self.history, self.steps_per_epoch, smoothed)?)
                    div.pair[!confusion.is_wide()] {
                        (confusion.matrix()?)
                        (gallery::mistakes(&outcomes, self.test, names)?)
                    }
                    @if confusion.is_wide() { (confusion.lists()) }
                    (gallery::filters(self.net, self.test.image_shape())?)
                    (self.settings())
                }
            }
        };
        Ok(page.into_string() + "\n")
    }

    fn outcomes(&self) -> Result<Vec<Outcome>> {
        memory::check_room(self.test.len() * (size_of::<Outcome>() + size_of::<usize>()))?;
        let rows: Vec<usize> = (0..self.test.len()).collect();
        let mut outcomes = Vec::with_capacity(rows.len());
        for rows in rows.chunks(self.args.run.batch_size().min(MAX_BATCH)) {
            let logits = self.net.predict(&self.test.batch(rows, self.dtype)?.0)?;
            let logits = logits.to_dtype(DType::F64)?.to_vec::<f64>()?;
            for (&row, logits) in rows.iter().zip(logits.chunks(self.card.class_names.len())) {
                let label = self.test.labels()[row] as usize;
                let (guess, probability) =
                    (self.card.likeliest(logits)).context("the weights give no finite answer")?;
                outcomes.push(Outcome {
                    label,
                    guess,
                    probability,
                });
            }
        }
        Ok(outcomes)
    }

    fn title(&self) -> String {
        let data = match (&self.args.data, self.run.default_data) {
            (Some(path), _) => path
                .file_name()
                .unwrap_or(path.as_os_str())
                .to_string_lossy(),
            (None, Some(DefaultData::Sample)) => "the MNIST sample".into(),
            (None, _) => "MNIST".into(),
        };
        format!("{} on {data}", spelling(&self.card.model))
    }

    fn heading(&self) -> Markup {
        html! {
            h1 { (self.title()) }
            p {
                (grouped(self.run.train.images)) " training and " (grouped(self.test.len()))
                @if self.args.hold_out.is_some() { " held-out" }
                " test images of " (shape_text(self.test.image_shape()))
                ", in " (grouped(self.card.class_names.len())) " classes"
            }
        }
    }

    fn figures(&self) -> Result<Markup> {
        let score = score(
            self.net,
            self.test,
            self.dtype,
            self.args.run.batch_size(),
            &mut Ranks::default(),
        )?;
        let steps = self.history.losses.len();
        let epochs = (100.0 * steps as f64 / self.steps_per_epoch as f64).round() / 100.0;
        let tiles = [
            (
                "Test accuracy",
                format!("{:.2}%", 100.0 * score.accuracy()),
                format!("{} of {}", grouped(score.correct), grouped(self.test.len())),
            ),
            (
                "Test loss",
                format!("{:.4}", score.loss),
                "cross-entropy".into(),
            ),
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
            (
                "Parameters",
                grouped(self.net.param_count()),
                self.dtype.to_string(),
            ),
        ];
        Ok(html! {
            dl.tiles {
                @for (name, value, detail) in tiles {
                    div { dt { (name) } dd { (value) " " small { (detail) } } }
                }
            }
        })
    }

    fn settings(&self) -> Markup {
        let facts = [
            ("Input", &self.card.scaling.to_string()),
            ("Temperature", &self.card.temperature.to_string()),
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
