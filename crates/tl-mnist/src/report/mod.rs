//! `--report`: one web page that needs no other file, no script and no network.

mod confusion;
mod curves;
mod gallery;
mod html;

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};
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
use html::{Text, grouped};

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
        let mut page = String::new();
        self.write_head(&mut page)?;
        self.write_figures(&mut page)?;
        let smoothed = self.card.model == Model::Fast;
        curves::write(&mut page, self.history, self.steps_per_epoch, smoothed)?;
        page.push_str(if confusion.is_wide() {
            "<div>"
        } else {
            r#"<div class="pair">"#
        });
        confusion.write_matrix(&mut page)?;
        gallery::write_mistakes(&mut page, &outcomes, self.test, names)?;
        page.push_str("</div>");
        if confusion.is_wide() {
            confusion.write_lists(&mut page)?;
        }
        gallery::write_filters(&mut page, self.net, self.test.image_shape())?;
        self.write_settings(&mut page)?;
        Ok(page + "</body>\n</html>\n")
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

    fn write_head(&self, page: &mut String) -> Result<()> {
        let data = match (&self.args.data, self.run.default_data) {
            (Some(path), _) => path
                .file_name()
                .unwrap_or(path.as_os_str())
                .to_string_lossy(),
            (None, Some(DefaultData::Sample)) => "the MNIST sample".into(),
            (None, _) => "MNIST".into(),
        };
        let title = format!("{} on {}", spelling(&self.card.model), Text(&data));
        let held_out = if self.args.hold_out.is_some() {
            "held-out "
        } else {
            ""
        };
        Ok(write!(
            page,
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{}</style>
</head>
<body>
<h1>{title}</h1>
<p>{} training and {} {held_out}test images of {}, in {} classes</p>
"#,
            include_str!("style.css"),
            grouped(self.run.train.images),
            grouped(self.test.len()),
            shape_text(self.test.image_shape()),
            grouped(self.card.class_names.len())
        )?)
    }

    fn write_figures(&self, page: &mut String) -> Result<()> {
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
        page.push_str(r#"<dl class="tiles">"#);
        for (name, value, detail) in tiles {
            writeln!(
                page,
                "<div><dt>{name}</dt><dd>{value} <small>{detail}</small></dd></div>"
            )?;
        }
        Ok(writeln!(page, "</dl>")?)
    }

    fn write_settings(&self, page: &mut String) -> Result<()> {
        let default = match self.run.default_data {
            Some(DefaultData::Sample) => {
                " It uses the bundled sample as long as no MNIST has been fetched."
            }
            Some(DefaultData::Fetched) => {
                " It uses the MNIST that <code>tl-mnist fetch</code> gets."
            }
            None => "",
        };
        let settings = self.args.settings();
        write!(
            page,
            r#"<section><h2>Settings</h2><p>This command repeats the run, on any number of threads.{default}</p>
<pre>{}</pre><table class="list settings">"#,
            Text(&command_line(&settings))
        )?;
        let facts = [
            ("Program", &self.run.build),
            ("Threads", &num_threads().to_string()),
            ("Training fingerprint", &self.run.train.sha256),
            ("Test fingerprint", &self.run.test.sha256),
        ];
        for (name, value) in facts {
            writeln!(page, "<tr><th>{name}</th><td>{}</td></tr>", Text(value))?;
        }
        Ok(writeln!(page, "</table></section>")?)
    }
}
