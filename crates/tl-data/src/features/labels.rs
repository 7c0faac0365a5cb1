//! The column of labels.

use std::collections::HashMap;
use std::io;

use super::numbers::{canonical, is_missing, is_missing_number, number};
use super::sheet::Sheet;
use crate::error::refuse;
use crate::input::Input;
use crate::limits::{MAX_CLASSES, MAX_LABEL_BYTES};
use crate::memory::make_room;
use crate::notes::{Notes, listed};
use crate::sort::sort_by;

/// In a longer table, classes repeat.
const MOST_UNIQUE_LABELS: usize = 20;
/// A label is a slip if it is a word, and over this many times as many are numbers.
const NUMBERS_PER_SLIP: usize = 20;

/// The class of each row, and the names of the classes.
pub(super) fn read(sheet: &Sheet, column: usize) -> io::Result<(Vec<u32>, Vec<String>)> {
    let numbers = sheet.column(column).filter_map(number).count();
    let has_slips = numbers > NUMBERS_PER_SLIP * (sheet.len() - numbers);
    let mut classes = HashMap::new();
    for (row, cell) in sheet.column(column).enumerate() {
        let problem = match number(cell) {
            _ if is_missing(cell) => "but every row needs a label",
            None if numbers > 0 && is_missing_number(cell) => "but every row needs a label",
            None if has_slips => "but the other labels are numbers",
            Some(value) if value.fract() != 0.0 => {
                "but classes are names or whole numbers; see `LoadOptions::label_column`"
            }
            _ if cell.contains(['\n', '\r']) => {
                "which is more than one line; is a quote left open?"
            }
            _ if cell.len() > MAX_LABEL_BYTES => "which is too long for a label",
            _ if classes.len() > MAX_CLASSES => "which is one class too many",
            _ => {
                classes.insert(canonical(cell), 0);
                continue;
            }
        };
        refuse!("{}, {problem}", sheet.describe(row, column));
    }
    if classes.len() > MOST_UNIQUE_LABELS && 2 * classes.len() > sheet.len() {
        refuse!(
            "column {:?} has {} different values in {} rows, so it holds no classes; see `LoadOptions::label_column`",
            sheet.names[column],
            classes.len(),
            sheet.len()
        );
    }
    let mut names = Vec::from_iter(classes.keys().map(|name| name.to_string()));
    let value = |name: &str| number(name).unwrap_or(f64::INFINITY);
    sort_by(&mut names, |a, b| {
        value(a).total_cmp(&value(b)).then(a.cmp(b))
    });
    classes.extend(names.iter().map(|name| name.clone().into()).zip(0..));
    let mut labels = Vec::new();
    make_room(&mut labels, sheet.len())?;
    labels.extend(sheet.column(column).map(|cell| classes[&canonical(cell)]));
    Ok((labels, names))
}

/// A class with a single row may be a slip, or no sample at all.
pub(super) fn note_lone_classes(
    input: &Input,
    sheet: &Sheet,
    labels: &[u32],
    names: &[String],
    notes: &mut Notes,
) {
    let mut counts = vec![0; names.len()];
    labels.iter().for_each(|&label| counts[label as usize] += 1);
    let lone = (labels.iter().zip(&sheet.lines)).filter(|&(&label, _)| counts[label as usize] == 1);
    let lone = Vec::from_iter(
        lone.map(|(&label, line)| format!("{:?} on line {line}", names[label as usize])),
    );
    if labels.len() > MOST_UNIQUE_LABELS && !lone.is_empty() {
        notes.add(format_args!(
            "{}: no other row has the label {}",
            input.name,
            listed(&lone)
        ));
    }
}

/// `Yes` and `yes` are two classes, which is seldom meant, except with single letters.
pub(super) fn note_alike_classes(input: &Input, names: &[String], notes: &mut Notes) {
    let mut seen = HashMap::new();
    let mut words = names.iter().filter(|name| name.chars().count() > 1);
    let pair = words.find_map(|name| Some((seen.insert(name.to_lowercase(), name)?, name)));
    if let Some((one, other)) = pair {
        notes.add(format_args!(
            "{}: the labels {one:?} and {other:?} are different classes; if they are one, spell them alike",
            input.name
        ));
    }
}
