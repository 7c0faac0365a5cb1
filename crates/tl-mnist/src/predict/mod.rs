//! The `predict` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use tl_data::{Images, Picture};
use tl_nn::prelude::{DType, Layer, Sequential};

use crate::args::PredictArgs;
use crate::card::Card;
use crate::console::{Console, Event, note};
use crate::data::{self, Reading};
use crate::eval::MAX_BATCH;
use crate::memory;
use crate::text::shape_text;
use crate::weights::Weights;

pub fn run(args: &PredictArgs, console: &mut Console) -> Result<()> {
    let weights = Weights::read(&args.load, args.model)?;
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
    files: usize,
    failures: usize,
}

/// What a path stands for.
enum Input {
    Pictures(Vec<PathBuf>),
    Rows(Images),
}

impl Predictor<'_> {
    /// A fault of the file is reported and counted. Only one of the network's ends the run.
    fn predict(&mut self, path: &Path) -> Result<()> {
        if self.console.is_closed() {
            return Ok(());
        }
        match self.read(path) {
            Ok(Input::Pictures(paths)) => {
                paths.iter().try_for_each(|path| self.predict_picture(path))
            }
            Ok(Input::Rows(images)) => self.report(path, &images, true),
            Err(error) => {
                self.skip(error);
                Ok(())
            }
        }
    }

    fn predict_picture(&mut self, path: &Path) -> Result<()> {
        if self.console.is_closed() {
            return Ok(());
        }
        match self
            .pictures
            .open_picture(path)
            .map(|picture| self.pictures.prepare(&picture))
        {
            Ok(Ok(Some(pixels))) => {
                let image = Images::new(pixels, self.card.image_shape())?;
                return self.report(path, &image, false);
            }
            Ok(Ok(None)) => {
                self.files += 1;
                self.console.report(&Event::Prediction {
                    file: &path.to_string_lossy(),
                    row: None,
                    label: None,
                    class: None,
                    probability: None,
                });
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

    fn read(&mut self, path: &Path) -> Result<Input> {
        let picture = || Input::Pictures(vec![path.into()]);
        if Picture::is_picture(path) {
            return Ok(picture());
        }
        let input = match read_source(path, &self.rows) {
            // A damaged file with such a name is better explained as a picture than as a table.
            Err(_) if is_named_as_picture(path) => picture(),
            input => input.map_err(data::explain)?,
        };
        if let Input::Rows(images) = &input {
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

    fn report(&mut self, path: &Path, images: &Images, has_rows: bool) -> Result<()> {
        self.files += 1;
        let (file, batch_size) = (path.to_string_lossy(), self.args.run.batch_size());
        let batch_size = batch_size.min(MAX_BATCH);
        for start in (0..images.len()).step_by(batch_size) {
            if self.console.is_closed() {
                break;
            }
            let rows: Vec<_> = (start..images.len()).take(batch_size).collect();
            let logits = self.net.predict(&images.batch(&rows, self.dtype)?)?;
            let logits = logits.to_dtype(DType::F64)?.to_vec::<f64>()?;
            for (row, logits) in (start..).zip(logits.chunks_exact(self.card.class_names.len())) {
                let (label, probability) = self.card.likeliest(logits).with_context(|| {
                    let weights = self.args.load.display();
                    format!("the weights in {weights} give no finite answer for {file}")
                })?;
                self.console.report(&Event::Prediction {
                    file: &file,
                    row: has_rows.then_some(row),
                    label: Some(label),
                    class: Some(&self.card.class_names[label]),
                    probability: Some(probability),
                });
            }
        }
        Ok(())
    }
}

fn is_named_as_picture(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (["png", "jpg", "jpeg", "svg"].iter()).any(|name| extension.eq_ignore_ascii_case(name))
}

fn read_source(path: &Path, reading: &Reading) -> tl_data::Result<Input> {
    let mut source = reading.open(path)?;
    let files = source.files();
    let input = if files.iter().any(Picture::is_picture) {
        Input::Pictures(files)
    } else {
        Input::Rows(source.load_images()?)
    };
    data::show_notes(&source);
    Ok(input)
}
