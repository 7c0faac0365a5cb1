//! What a run prints: JSON lines for programs, or progress and a summary for people.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Error, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::text::shape_text;

static SILENT: AtomicBool = AtomicBool::new(false);

/// One line of `--json`.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    Start {
        model: &'a str,
        parameters: usize,
        dtype: &'a str,
        isa: &'a str,
        threads: usize,
        train_samples: usize,
        calibration_samples: usize,
        test_samples: usize,
        epochs: usize,
        image_shape: [usize; 3],
        classes: usize,
        steps_done: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        ranks: Option<usize>,
    },
    Step {
        step: usize,
        loss: f64,
    },
    Epoch {
        epoch: usize,
        seconds: f64,
        test_accuracy: f64,
        test_loss: f64,
    },
    Eval {
        test_accuracy: f64,
        test_loss: f64,
        test_samples: usize,
    },
    Prediction {
        file: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        row: Option<usize>,
        label: Option<usize>,
        class: Option<&'a str>,
        probability: Option<f64>,
    },
}

pub struct Console {
    json: bool,
    epoch: Option<EpochProgress>,
    /// Why standard output stopped taking lines.
    failure: Option<io::Error>,
}

struct EpochProgress {
    bar: ProgressBar,
    loss_sum: f64,
    steps: usize,
}

impl EpochProgress {
    fn mean_loss(&self) -> f64 {
        self.loss_sum / self.steps as f64
    }

    fn advance(&mut self, loss: f64) {
        self.loss_sum += loss;
        self.steps += 1;
        // A step can take less time than formatting a message does.
        if self.steps % 32 == 1 {
            self.bar
                .set_message(format!("loss {:.4}", self.mean_loss()));
        }
        self.bar.inc(1);
    }
}

impl Console {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            epoch: None,
            failure: None,
        }
    }

    pub fn begin_epoch(&mut self, epoch: usize, epochs: usize, done: usize, steps: usize) {
        if !self.json {
            let width = epochs.to_string().len();
            let bar = progress_bar(
                format!("Epoch {epoch:width$}/{epochs}"),
                "{pos}/{len}  {msg}",
            );
            bar.set_length(steps as u64);
            bar.set_position(done as u64);
            self.epoch = Some(EpochProgress {
                bar,
                loss_sum: 0.0,
                steps: 0,
            });
        }
    }

    pub fn report(&mut self, event: &Event) {
        if self.json {
            return self.print(|out| Ok(serde_json::to_writer(out, event)?));
        }
        match *event {
            Event::Start { model, parameters, dtype, isa, threads, train_samples, image_shape, classes, ranks, .. } => {
                let plural = if threads == 1 { "" } else { "s" };
                let ranks = match ranks {
                    None => String::new(),
                    Some(1) => " on 1 rank".into(),
                    Some(ranks) => format!(" on each of {ranks} ranks"),
                };
                note(format_args!(
                    "Training {model} ({parameters} parameters, {dtype}) on {train_samples} images \
                     of {} in {classes} classes with {threads} thread{plural} ({isa}){ranks}",
                    shape_text(image_shape)
                ));
            }
            Event::Step { loss, .. } => self.epoch.iter_mut().for_each(|epoch| epoch.advance(loss)),
            Event::Epoch { seconds, test_accuracy, .. } => {
                if let Some(epoch) = self.epoch.take().filter(|epoch| epoch.steps > 0) {
                    epoch.bar.finish_and_clear();
                    note(format_args!(
                        "{}  loss {:.4}  test accuracy {:.2}%  {seconds:.2} s",
                        epoch.bar.prefix(),
                        epoch.mean_loss(),
                        100.0 * test_accuracy
                    ));
                }
            }
            Event::Prediction { file, row, class, probability, .. } => {
                let row = row.map_or(String::new(), |row| format!(", row {row}"));
                let answer = class.zip(probability).map_or("blank".into(), |(class, probability)| {
                    format!("{class} ({:.1}%)", 100.0 * probability)
                });
                // Names come from users' files, and could hold escape sequences.
                self.summary(format!("{file}{row}: {answer}").replace(char::is_control, "\u{fffd}"));
            }
            Event::Eval { test_accuracy, test_loss, test_samples } => self.summary(format_args!(
                "Loaded weights: test accuracy {:.2}% on {test_samples} images, loss {test_loss:.4}",
                100.0 * test_accuracy
            )),
        }
    }

    /// A line of the result, for people.
    pub fn summary(&mut self, line: impl Display) {
        if !self.json {
            self.print(|out| write!(out, "{line}"));
        }
    }

    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    /// Fails if output was lost for any reason but a closed pipe.
    pub fn finish(self) -> Result<()> {
        let failure = self
            .failure
            .filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        failure
            .map_or(Ok(()), Err)
            .context("cannot write to standard output")
    }

    fn print(&mut self, line: impl FnOnce(&mut io::StdoutLock) -> io::Result<()>) {
        if self.failure.is_none() && !SILENT.load(Relaxed) {
            let mut out = io::stdout().lock();
            self.failure = line(&mut out).and_then(|()| writeln!(out)).err();
        }
    }
}

/// A line on standard error. Unlike `eprintln!`, it doesn't panic when that is closed.
pub fn note(line: impl Display) {
    if !SILENT.load(Relaxed) {
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

/// From now on, this process prints nothing.
pub fn silence() {
    SILENT.store(true, Relaxed);
}

pub fn with_hint(problem: impl Display, hint: impl Display) -> Error {
    anyhow!("{problem:#}\nhint: {hint}")
}

/// A bar that shows only on a terminal, and vanishes when dropped.
pub fn progress_bar(label: String, counters: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{prefix}}  [{{bar:24}}] {counters}"));
    let bar = match SILENT.load(Relaxed) {
        true => ProgressBar::hidden(),
        false => ProgressBar::no_length(),
    };
    bar.with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_prefix(label)
        .with_finish(ProgressFinish::AndClear)
}
