//! `predict --output`: the answers as a CSV file.

use std::borrow::Cow;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::args::PredictArgs;
use crate::card::Card;
use crate::memory;

/// How many answers are added between checks for memory.
const CHUNK: usize = 1024;

/// What an answer is about.
pub enum Id {
    Picture(PathBuf),
    /// A row with an id of its own.
    Own(String),
    Counted,
}

pub struct Answer {
    pub id: Id,
    /// `None` for a blank picture.
    pub label: Option<usize>,
    /// Empty unless they were asked for.
    pub probabilities: Vec<f32>,
}

#[derive(Default)]
pub struct Answers {
    rows: Vec<Answer>,
    /// The name of the first table's column of ids.
    pub id_column: Option<String>,
}

impl Answers {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, answer: Answer) -> Result<()> {
        if self.rows.len().is_multiple_of(CHUNK) {
            let growth = 2 * size_of_val(&self.rows[..]);
            memory::check_room(growth + CHUNK * size_of_val(&answer.probabilities[..]))?;
        }
        self.rows.push(answer);
        Ok(())
    }

    pub fn write(&self, path: &Path, card: &Card, args: &PredictArgs) -> Result<()> {
        let mut file = csv::Writer::from_writer(File::create(path)?);
        let classes = if args.probabilities {
            &card.class_names[..]
        } else {
            &[]
        };
        let header = args
            .output_header
            .clone()
            .unwrap_or_else(|| self.header(card));
        for name in header
            .into_iter()
            .chain(classes.iter().map(|name| format!("p({name})")))
        {
            file.write_field(as_text(&name))?;
        }
        file.write_record(None::<&str>)?;
        let folder = self.common_folder();
        for (
            number,
            Answer {
                id,
                label,
                probabilities,
            },
        ) in (1u64..).zip(&self.rows)
        {
            let id: Cow<str> = match id {
                Id::Picture(path) => path.strip_prefix(folder).unwrap_or(path).to_string_lossy(),
                Id::Own(id) => id.into(),
                Id::Counted => number.to_string().into(),
            };
            file.write_field(as_text(&id))?;
            file.write_field(as_text(label.map_or("", |label| &card.class_names[label])))?;
            let probability = |class| {
                probabilities
                    .get(class)
                    .map_or(String::new(), |p| format!("{p:?}"))
            };
            file.write_record((0..classes.len()).map(probability))?;
        }
        Ok(file.flush()?)
    }

    /// The names that Kaggle asks for: the data's own, or else those of its Digit Recognizer.
    fn header(&self, card: &Card) -> [String; 2] {
        let [id, class] = match (self.rows.first().map(|answer| &answer.id), &card.encoder) {
            (_, Some(encoder)) => ["id", encoder.label_column().unwrap_or("label")],
            (Some(Id::Picture(_)), None) => ["file", "label"],
            (Some(Id::Own(_)), None) => ["id", "label"],
            (_, None) => ["ImageId", "Label"],
        };
        [self.id_column.as_deref().unwrap_or(id), class].map(String::from)
    }

    /// The deepest folder that holds all the pictures. Their names within it still differ.
    fn common_folder(&self) -> &Path {
        let folders = self.rows.iter().filter_map(|answer| match &answer.id {
            Id::Picture(path) => path.parent(),
            _ => None,
        });
        let shared = folders.reduce(|shared, next| {
            let holds_next = |folder: &&Path| next.starts_with(folder);
            shared.ancestors().find(holds_next).unwrap_or(Path::new(""))
        });
        shared.unwrap_or(Path::new(""))
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula. One that splits lines at
/// semicolons or tabs starts a cell after those too.
fn as_text(cell: &str) -> String {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    let mut text = String::new();
    for part in cell.split_inclusive([';', '\t', '\n']) {
        let starts_formula =
            part.trim_start().starts_with(['=', '+', '-', '@']) || part.starts_with(['\t', '\r']);
        text.extend((starts_formula && !is_number).then_some('\''));
        text += part;
    }
    text
}
