//! What a run prints: JSON lines for programs, or progress and a summary for people.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Error, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::progress::Progress;
use crate::text::percent;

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
        /// `None` for a table of features.
        image_shape: Option<[usize; 3]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        features: Option<usize>,
        /// Such as "images of 28×28".
        #[serde(skip)]
        samples: &'a str,
        classes: usize,
        steps_done: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        ranks: Option<usize>,
    },
    Step {
        step: usize,
        loss: f64,
        cross_entropy: f64,
    },
    Epoch {
        epoch: usize,
        seconds: f64,
        train_loss: Option<f64>,
        test_accuracy: Option<f64>,
        test_loss: Option<f64>,
    },
    Eval {
        test_accuracy: f64,
        test_loss: f64,
        test_samples: usize,
        #[serde(skip)]
        noun: &'a str,
    },
    Class {
        label: usize,
        class: &'a str,
        precision: Option<f64>,
        recall: Option<f64>,
        samples: usize,
    },
    Mistake {
        sample: &'a str,
        class: &'a str,
        predicted: &'a str,
        probability: f64,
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
    progress: Option<Progress>,
    /// Why standard output stopped taking lines.
    failure: Option<io::Error>,
}

impl Console {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            progress: None,
            failure: None,
        }
    }

    pub fn begin_run(&mut self, steps_left: usize) {
        self.progress = (!self.json).then(|| Progress::new(steps_left));
    }

    pub fn begin_epoch(&mut self, epoch: usize, epochs: usize, done: usize, steps: usize) {
        if let Some(progress) = &mut self.progress {
            let width = epochs.to_string().len();
            progress.begin_epoch(format!("Epoch {epoch:width$}/{epochs}"), done, steps);
        }
    }

    /// Moves the bar by a step. `loss` is the epoch's mean so far.
    pub fn advance(&mut self, loss: f64) {
        self.progress
            .iter_mut()
            .for_each(|progress| progress.advance(loss));
    }

    pub fn report(&mut self, event: &Event) {
        if self.json {
            return self.print(|out| Ok(serde_json::to_writer(out, event)?));
        }
        match *event {
            Event::Start { model, parameters, dtype, isa, threads, train_samples, samples, classes, ranks, .. } => {
                let plural = if threads == 1 { "" } else { "s" };
                let ranks = match ranks {
                    None => String::new(),
                    Some(1) => " on 1 rank".into(),
                    Some(ranks) => format!(" on each of {ranks} ranks"),
                };
                note(format_args!(
                    "Training {model} ({parameters} parameters, {dtype}) on {train_samples} {samples} \
                     in {classes} classes with {threads} thread{plural} ({isa}){ranks}"
                ));
            }
            Event::Step { .. } => {}
            Event::Epoch { seconds, train_loss, test_accuracy, test_loss, .. } => {
                let label = self.progress.as_ref().map(Progress::end_epoch);
                let test = test_loss.zip(test_accuracy).map_or(String::new(), |(loss, accuracy)| {
                    format!("  test loss {loss:.4}  test accuracy {:.2}%", 100.0 * accuracy)
                });
                if let Some((label, loss)) = label.zip(train_loss) {
                    note(format_args!("{label}  loss {loss:.4}{test}  {seconds:.2} s"));
                }
            }
            Event::Prediction { file, row, class, probability, .. } => {
                let row = row.map_or(String::new(), |row| format!(", row {row}"));
                let answer = class.zip(probability).map_or("blank".into(), |(class, probability)| {
                    format!("{class} ({})", percent(probability))
                });
                self.summary_of_names(format!("{file}{row}: {answer}"));
            }
            Event::Eval { test_accuracy, test_loss, test_samples, noun } => self.summary(format_args!(
                "Loaded weights: test accuracy {:.2}% on {test_samples} {noun}, loss {test_loss:.4}",
                100.0 * test_accuracy
            )),
            Event::Class { class, precision, recall, samples, .. } => {
                let [precision, recall] = [precision, recall].map(|share| share.map_or("-".into(), percent));
                self.summary_of_names(format!("{precision:>9}{recall:>9}{samples:>9}  {class}"));
            }
            Event::Mistake { sample, class, predicted, probability } => {
                let probability = percent(probability);
                self.summary_of_names(format!("{sample}: {class} read as {predicted} ({probability})"));
            }
        }
    }

    /// Names come from users' files, and could hold escape sequences.
    fn summary_of_names(&mut self, line: String) {
        self.summary(line.replace(char::is_control, "\u{fffd}"));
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
