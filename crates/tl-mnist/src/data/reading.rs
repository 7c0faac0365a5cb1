//! How files become images: as they did in training, unless a flag says otherwise. Every command
//! reads through this.

use std::path::Path;

use anyhow::{Error, Result};
use tl_data::{DataSource, LoadOptions, Picture, Preparation};

use crate::args::DataArgs;
use crate::console::note;

pub struct Reading {
    flags: DataArgs,
    /// The training data's, as it was saved.
    saved: Option<Preparation>,
    /// `saved`, as the flags overrule it.
    preparation: Option<Preparation>,
}

impl Reading {
    pub fn new(flags: &DataArgs, saved: Option<Preparation>) -> Self {
        let mut preparation = saved.clone();
        if flags.redraw == Some(false) {
            preparation = preparation.map(Preparation::without_redrawing);
        }
        if let Some(transpose) = flags.transpose {
            preparation = preparation.map(|preparation| preparation.transpose(transpose));
        }
        Self {
            flags: flags.clone(),
            saved,
            preparation,
        }
    }

    /// Says if the weights have the images transposed, or if `--transpose` overrules them.
    pub fn announce_transposing(&self) {
        let Some(saved) = &self.saved else { return };
        note(match self.flags.transpose {
            None if saved.is_transposed() => {
                "Transposing the images, as when these weights were trained; --transpose=no leaves them as they are"
            }
            Some(true) if saved.clone().transpose(true) != *saved => match saved.is_transposed() {
                true => {
                    "Transposing the images as asked, even pictures, which these weights take to be upright"
                }
                false => "Transposing the images as asked, unlike when these weights were trained",
            },
            Some(false) if saved.is_transposed() => {
                "Not transposing the images, as asked, unlike when these weights were trained"
            }
            _ => return,
        });
    }

    /// Says if pictures aren't redrawn, although the weights would have that.
    pub fn announce_resizing(&self) {
        let redraws = |saved: &Preparation| saved.clone().without_redrawing() != *saved;
        if self.flags.redraw == Some(false) && self.saved.as_ref().is_some_and(redraws) {
            note("Only resizing the pictures; --redraw redraws them like the training images");
        }
    }

    pub fn open(&self, path: &Path) -> tl_data::Result<DataSource> {
        let repeated = self.preparation.as_ref().map(Preparation::load_options);
        let options = self.flags.applied_to(repeated.unwrap_or_default());
        DataSource::open_with(path, &options)
    }

    pub fn open_picture(&self, path: &Path) -> tl_data::Result<Picture> {
        self.flags.applied_to(LoadOptions::new()).open_picture(path)
    }

    /// The image for one picture, or `None` if it is blank.
    pub fn prepare(&self, picture: &Picture) -> Result<Option<Vec<u8>>> {
        let preparation = self
            .preparation
            .as_ref()
            .expect("only weights take single pictures");
        preparation.apply(picture).map_err(explain)
    }
}

/// Tells the user what was inferred or skipped.
pub fn show_notes(notes: &[String]) {
    for line in notes {
        let advice = match line.starts_with("Redrawing") {
            true => "; for photos of anything else, give --redraw=no",
            false => "",
        };
        note(with_flags(line) + advice);
    }
}

/// Spells the options that an error names as flags.
pub fn explain(error: tl_data::Error) -> Error {
    tl_data::Error::new(error.kind(), with_flags(&error.to_string())).into()
}

fn with_flags(text: &str) -> String {
    let names = DataArgs::default().settings().map(|setting| setting.name);
    let text = text.replace("set `LoadOptions::header` to no", "give --header=no");
    let text = text.replace(
        "set `LoadOptions::header` to say whether it is a header",
        "give --header=no, or --header if it is one",
    );
    names.iter().fold(text, |text, name| {
        let setter = format!("`LoadOptions::{}`", name.replace('-', "_"));
        text.replace(&setter, &format!("--{name}"))
    })
}
