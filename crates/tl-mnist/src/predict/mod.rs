//! The `predict` command.

mod answers;
mod rows;

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use tl_data::{Images, Picture};
use tl_nn::prelude::{DType, Layer, Sequential};

use crate::args::PredictArgs;
use crate::card::Card;
use crate::console::{Console, Event, note};
use crate::data::{self, Reading, table};
use crate::eval::MAX_BATCH;
use crate::memory;
use crate::output::{self, Output};
use crate::text::shape_text;
use crate::weights::Weights;
use answers::{Answer, Answers, Id};
use rows::Rows;

pub fn run(args: &PredictArgs, console: &mut Console) -> Result<()> {
    let output = args.output.as_deref().map(|path| {
        output::check_distinct(("--output", path), ("--load", &args.load))?;
        output::check_not_data(("--output", path), &args.files)?;
        Output::claim(path)
    });
    let output = output.transpose()?;
    let weights = Weights::read(&args.load, args.model)?;
    if table::is_tabular(None, &args.reading, Some(&weights))? {
        table::note_unused(&args.reading);
    }
    let dtype = args.run.dtype.map_or(weights.dtype(), DType::from);
    let reading = |flags| Reading::new(flags, Some(weights.card.preparation.clone()));
    let mut flags = args.reading.clone();
    flags.legacy_columns = weights.is_version_1();
    flags.legacy_pictures = weights.is_version_1();
    let mut picture_flags = flags.clone();
    // With weights from before version 2, `--transpose` is for rows alone.
    picture_flags.transpose.take_if(|_| weights.card.legacy);
    let mut predictor = Predictor {
        rows: reading(&flags),
        pictures: reading(&picture_flags),
        announced: false,
        args,
        console,
        card: weights.card.clone(),
        net: weights.into_net(dtype)?,
        dtype,
        answers: Answers::default(),
        files: 0,
        failures: 0,
    };
    predictor.pictures.announce_resizing();
    if picture_flags.transpose.is_some() {
        predictor.announce_transposing();
    }
    for path in &args.files {
        let savings = memory::batch_savings(&predictor.card, args.run.batch_size());
        predictor
            .predict(path)
            .map_err(|error| memory::explain(error, &savings))?;
    }
    let (files, failures) = (predictor.files, predictor.failures);
    if let Some(mut output) = output.filter(|_| failures < files) {
        let Predictor {
            answers,
            card,
            console,
            ..
        } = predictor;
        output.replace_or_rescue(&|path| answers.write(path, &card, args))?;
        let (count, path) = (answers.len(), output.path().display());
        let plural = if count == 1 { "" } else { "s" };
        console.summary(format_args!("Wrote {count} answer{plural} to {path}"));
    }
    let plural = if files == 1 { "" } else { "s" };
    let count = format!("{failures} of {files} file{plural} could not be read");
    if failures > 0 {
        ensure!(
            args.reading.skip_unreadable == Some(true) && failures < files,
            count
        );
        note(count);
    }
    Ok(())
}

struct Predictor<'a> {
    args: &'a PredictArgs,
    console: &'a mut Console,
    card: Card,
    rows: Reading,
    pictures: Reading,
    /// Whether the user has been told about transposing.
    announced: bool,
    net: Sequential,
    dtype: DType,
    /// Empty without `--output`.
    answers: Answers,
    files: usize,
    failures: usize,
}

/// What a path stands for.
enum Input {
    Pictures(Vec<PathBuf>),
    Rows(Rows),
}

impl Predictor<'_> {
    /// A fault of the file is reported and counted. Only one of the network's ends the run.
    fn predict(&mut self, path: &Path) -> Result<()> {
        if self.is_unwanted() {
            return Ok(());
        }
        let mut files = Vec::new();
        let input = self.read(path, &mut files);
        if let Some(output) = &self.args.output {
            output::check_not_data(("--output", output), &files)?;
        }
        match input {
            Ok(Input::Pictures(paths)) => {
                paths.iter().try_for_each(|path| self.predict_picture(path))
            }
            Ok(Input::Rows(rows)) => self.report(path, &rows),
            Err(error) => {
                self.skip(error);
                Ok(())
            }
        }
    }

    /// Whether nobody would get any more answers.
    fn is_unwanted(&self) -> bool {
        self.console.is_closed() && self.args.output.is_none()
    }

    fn predict_picture(&mut self, path: &Path) -> Result<()> {
        if self.is_unwanted() {
            return Ok(());
        }
        match self
            .pictures
            .open_picture(path)
            .map(|picture| self.pictures.prepare(&picture))
        {
            Ok(Ok(Some(pixels))) => {
                let image = Images::new(pixels, self.card.image_shape())?;
                return self.report(path, &Rows::Picture(image));
            }
            Ok(Ok(None)) => {
                self.files += 1;
                return self.answer(path, None, Id::Picture(path.into()), None);
            }
            Ok(Err(error)) => {
                self.skip(error.context(format!("cannot use {}", path.display())));
            }
            Err(error) => self.skip(error.into()),
        }
        Ok(())
    }

    fn skip(&mut self, error: Error) {
        note(format_args!("error: {:#}", memory::explain(error, &[])));
        self.files += 1;
        self.failures += 1;
    }

    /// `files` gets those that a folder or an array brings with it.
    fn read(&mut self, path: &Path, files: &mut Vec<PathBuf>) -> Result<Input> {
        if let Some(encoder) = &self.card.encoder {
            let features = table::read_unlabelled(path, &self.args.reading, encoder)?;
            return Ok(Input::Rows(Rows::Features(Box::new(features))));
        }
        let picture = || Input::Pictures(vec![path.into()]);
        if Picture::is_picture(path) {
            return Ok(picture());
        }
        let input = match read_source(path, &self.rows, files) {
            // A damaged file with such a name is better explained as a picture than as a table.
            Err(_) if is_named_as_picture(path) => picture(),
            input => input.map_err(data::explain)?,
        };
        if let Input::Rows(Rows::Images(images)) = &input {
            self.announce_transposing();
            let shape = self.card.image_shape();
            ensure!(
                images.image_shape() == shape,
                "the images in {} are {}, but the weights in {} call for {}",
                path.display(),
                shape_text(images.image_shape()),
                self.args.load.display(),
                shape_text(shape)
            );
        }
        Ok(input)
    }

    /// Says it once, and not before it applies, since weights rarely have pictures transposed.
    fn announce_transposing(&mut self) {
        if !std::mem::replace(&mut self.announced, true) {
            self.rows.announce_transposing();
        }
    }

    fn report(&mut self, path: &Path, input: &Rows) -> Result<()> {
        self.files += 1;
        if self.answers.len() == 0 {
            self.answers.id_column = input.id_column().map(String::from);
        }
        let batch_size = self.args.run.batch_size().min(MAX_BATCH);
        for start in (0..input.len()).step_by(batch_size) {
            if self.is_unwanted() {
                break;
            }
            let rows: Vec<_> = (start..input.len()).take(batch_size).collect();
            let logits = self.net.predict(&input.batch(&rows, self.dtype)?)?;
            let logits = logits.to_dtype(DType::F64)?.to_vec::<f64>()?;
            for (row, logits) in (start..).zip(logits.chunks_exact(self.card.class_names.len())) {
                let number = (!matches!(input, Rows::Picture(_))).then_some(row);
                self.answer(path, number, input.id(path, row), Some(logits))?;
            }
        }
        Ok(())
    }

    /// Prints or keeps one answer. A blank picture has no logits.
    fn answer(
        &mut self,
        path: &Path,
        row: Option<usize>,
        id: Id,
        logits: Option<&[f64]>,
    ) -> Result<()> {
        let (args, file) = (self.args, path.to_string_lossy());
        let likeliest = |logits| {
            self.card.likeliest(logits).with_context(|| {
                let weights = args.load.display();
                format!("the weights in {weights} give no finite answer for {file}")
            })
        };
        let (label, probability) = logits.map(likeliest).transpose()?.unzip();
        if args.output.is_none() || args.run.json {
            let class = label.map(|label| &*self.card.class_names[label]);
            self.console.report(&Event::Prediction {
                file: &file,
                row,
                label,
                class,
                probability,
            });
        }
        if args.output.is_some() {
            let wanted = logits.filter(|_| args.probabilities).unwrap_or_default();
            let probabilities = self.card.probabilities(wanted).map(|p| p as f32).collect();
            self.answers.push(Answer {
                id,
                label,
                probabilities,
            })?;
        }
        Ok(())
    }
}

fn is_named_as_picture(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (["png", "jpg", "jpeg", "svg"].iter()).any(|name| extension.eq_ignore_ascii_case(name))
}

fn read_source(path: &Path, reading: &Reading, files: &mut Vec<PathBuf>) -> tl_data::Result<Input> {
    let mut source = reading.open(path)?;
    *files = source.files();
    let input = if files.iter().any(Picture::is_picture) {
        Input::Pictures(files.clone())
    } else {
        Input::Rows(Rows::Images(source.load_images()?))
    };
    data::show_notes(source.notes());
    Ok(input)
}
