//! `--report`: one web page that needs no other file, no script and no network.

mod classes;
mod confusion;
mod curves;
mod gallery;
mod html;
mod training;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use tl_nn::prelude::{DType, Module, Sequential};

use crate::card::Card;
use crate::console::Console;
use crate::data::{DefaultData, Samples};
use crate::eval::{Outcome, outcomes, score};
use crate::memory;
use crate::output::Output;
use crate::ranks::Ranks;
use confusion::Confusion;
use html::grouped;
pub use training::Training;

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub struct Report<'a> {
    pub card: &'a Card,
    pub net: &'a Sequential,
    pub dtype: DType,
    pub batch_size: usize,
    /// The path of `--data`, or what stands in for it.
    pub data: (Option<&'a Path>, Option<DefaultData>),
    /// Empty after `--hold-out 0`.
    pub test: &'a Samples,
    /// `None` for `eval`.
    pub training: Option<Training<'a>>,
}

/// A figure's name, its value, and a detail.
type Tile = (&'static str, String, String);

impl Report<'_> {
    pub fn save(&self, output: &mut Output, console: &mut Console) -> Result<()> {
        let page = self.render().context("cannot make the report")?;
        output.replace_or_rescue(&|path| Ok(fs::write(path, &page)?))?;
        let path = output.path().display();
        console.summary(format_args!("Wrote the report to {path}"));
        Ok(())
    }

    fn render(&self) -> Result<String> {
        let outcomes = outcomes(self.net, self.card, self.test, self.dtype, self.batch_size)?;
        // The page, its pictures, and the lists that are sorted for it.
        let pixels: usize = self.test.shape().iter().product();
        memory::check_room((6 << 20) + 16 * pixels + 64 * outcomes.len())?;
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
                    @if let Some(training) = &self.training { (training.curves(self.card)?) }
                    @if !outcomes.is_empty() { (self.answers(&outcomes)?) }
                    @if let Some(images) = self.test.images() {
                        (gallery::filters(self.net, images.image_shape())?)
                    }
                    @if let Some(training) = &self.training { (training.settings(self.card)) }
                }
            }
        };
        Ok(page.into_string() + "\n")
    }

    fn answers(&self, outcomes: &[Outcome]) -> Result<Markup> {
        let names = &self.card.class_names;
        let confusion = Confusion::new(outcomes, names);
        Ok(html! {
            div.pair[!confusion.is_wide()] {
                (confusion.matrix()?)
                @if let Some(images) = self.test.images() {
                    (gallery::mistakes(outcomes, self.test, images, names)?)
                }
            }
            @if confusion.is_wide() { (confusion.lists()) }
            div.pair {
                (classes::precision_and_recall(outcomes, names))
                (classes::mistake_list(outcomes, self.test, names))
            }
        })
    }

    fn title(&self) -> String {
        let data = match self.data {
            (Some(path), _) => path
                .file_name()
                .unwrap_or(path.as_os_str())
                .to_string_lossy(),
            (None, Some(DefaultData::Sample)) => "the MNIST sample".into(),
            (None, _) => "MNIST".into(),
        };
        format!("{} on {data}", self.card.model.name())
    }

    fn heading(&self) -> Markup {
        html! {
            h1 { (self.title()) }
            p {
                @if let Some(training) = &self.training { (grouped(training.run.train.images)) " training and " }
                (grouped(self.test.len()))
                @if self.training.as_ref().is_some_and(Training::holds_out) { " held-out" }
                " test " (self.test.noun()) " of " (self.card.input_text())
                ", in " (grouped(self.card.class_names.len())) " classes"
            }
        }
    }

    fn figures(&self) -> Result<Markup> {
        let score = score(
            self.net,
            self.test,
            self.dtype,
            self.batch_size,
            &mut Ranks::default(),
        )?;
        let mut tiles: Vec<Tile> = Vec::new();
        if let Some(score) = score {
            let right = format!("{} of {}", grouped(score.correct), grouped(self.test.len()));
            tiles.push((
                "Test accuracy",
                format!("{:.2}%", 100.0 * score.accuracy()),
                right,
            ));
            tiles.push((
                "Test loss",
                format!("{:.4}", score.loss),
                "cross-entropy".into(),
            ));
        }
        tiles.extend(self.training.iter().flat_map(Training::tiles));
        tiles.push((
            "Parameters",
            grouped(self.net.param_count()),
            self.dtype.to_string(),
        ));
        Ok(html! {
            dl.tiles {
                @for (name, value, detail) in tiles {
                    div { dt { (name) } dd { (value) " " small { (detail) } } }
                }
            }
        })
    }
}
