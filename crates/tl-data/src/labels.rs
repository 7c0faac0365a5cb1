//! Labels as arrays and tables spell them.

use std::collections::HashMap;
use std::io;

use crate::cell;
use crate::classes::is_whole_number;
use crate::error::refuse;
use crate::limits::{MAX_CLASSES, MAX_LABEL_BYTES};
use crate::memory::make_room;
use crate::pixels::Place;

/// What pandas, R and spreadsheets write for a missing value.
const MISSING: [&str; 9] = [
    "", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null",
];
/// These may be real classes among other names, but not among numbers.
pub(crate) const MISSING_NUMBER: [&str; 4] = ["?", "-", ".", "None"];
/// Among numbers, names in fewer than one row of this many are slips.
const RARE: usize = 500;

/// The label of each image in one file.
pub(crate) struct Labels {
    pub ids: Vec<u32>,
    /// What the ids stand for, unless they are the labels themselves.
    pub names: Option<Vec<String>>,
}

/// The class that a number stands for. The error is a clause about the number.
pub(crate) fn class_of(value: f64) -> Result<u32, String> {
    if !(value >= 0.0 && value.fract() == 0.0) {
        Err(format!(
            "{value}, but classes are names or whole numbers from 0"
        ))
    } else if value >= MAX_CLASSES as f64 {
        Err(format!("{value}, past the limit of {}", MAX_CLASSES - 1))
    } else {
        Ok(value as u32)
    }
}

/// Collects labels that come as text, keeping each spelling once.
#[derive(Default)]
pub(crate) struct LabelTexts {
    ids: Vec<u32>,
    known: HashMap<Box<[u8]>, u32>,
    spellings: Vec<Spelling>,
}

struct Spelling {
    name: String,
    first_row: usize,
    rows: usize,
}

impl LabelTexts {
    pub(crate) fn push(&mut self, text: &[u8], place: Place) -> io::Result<()> {
        let id = match self.known.get(text) {
            Some(&id) => id,
            None => self.learn(text, place)?,
        };
        self.spellings[id as usize].rows += 1;
        make_room(&mut self.ids, 1)?;
        self.ids.push(id);
        Ok(())
    }

    fn learn(&mut self, text: &[u8], place: Place) -> io::Result<u32> {
        let (id, first_row) = (self.spellings.len(), self.ids.len());
        let name = match id {
            MAX_CLASSES => Err(format!("one too many: the limit is {MAX_CLASSES} classes")),
            _ => class_name(text),
        };
        match name {
            Ok(name) => self.spellings.push(Spelling {
                name,
                first_row,
                rows: 0,
            }),
            Err(problem) => refuse!("the label of {} is {problem}", place(first_row)),
        }
        self.known.insert(text.into(), id as u32);
        Ok(id as u32)
    }

    pub(crate) fn distinct(&self) -> usize {
        self.spellings.len()
    }

    pub(crate) fn all_differ(&self) -> bool {
        self.spellings.len() == self.ids.len()
    }

    pub(crate) fn finish(mut self, place: Place) -> io::Result<Labels> {
        let words = self
            .spellings
            .iter()
            .filter(|one| !is_whole_number(&one.name));
        let Some(first) = words.clone().next() else {
            let numbers = self.spellings.iter().flat_map(|one| one.name.parse());
            let numbers: Vec<u32> = numbers.collect();
            self.ids
                .iter_mut()
                .for_each(|id| *id = numbers[*id as usize]);
            return Ok(Labels {
                ids: self.ids,
                names: None,
            });
        };
        let (name, at) = (&first.name, place(first.first_row));
        if words
            .clone()
            .all(|one| MISSING_NUMBER.contains(&&*one.name))
        {
            refuse!("the label of {at} is missing ({name:?})");
        }
        let (rows, named_rows) = (self.ids.len(), words.map(|one| one.rows).sum::<usize>());
        if rows > 2 && named_rows <= (rows / RARE).max(1) {
            refuse!(
                "the label of {at} is {name:?}, but {} of the {rows} labels are numbers",
                rows - named_rows
            );
        }
        let names = self.spellings.into_iter().map(|one| one.name).collect();
        Ok(Labels {
            ids: self.ids,
            names: Some(names),
        })
    }
}

/// One name for all spellings of a class, such as `5`, `5.0` and `b'5'`.
fn class_name(text: &[u8]) -> Result<String, String> {
    if text.len() > MAX_LABEL_BYTES {
        return Err(format!("longer than the limit of {MAX_LABEL_BYTES} bytes"));
    }
    if let Some(value) = cell::number(text) {
        return class_of(value).map(|class| class.to_string());
    }
    let name = cell::text(text);
    if MISSING.contains(&&*name) {
        return Err(format!("missing ({name:?})"));
    }
    if name.contains(['\n', '\r']) {
        return Err("more than one line long; is a quote left open?".into());
    }
    Ok(name)
}
