//! Sentences for the user about how data was read.

use std::fmt;

/// What was inferred or skipped, each said once.
#[derive(Default)]
pub(crate) struct Notes(Vec<String>);

impl Notes {
    pub(crate) fn as_slice(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn add(&mut self, note: impl fmt::Display) {
        let note = note.to_string();
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }
}

/// Such as `a, b and c`, or the first few of many.
pub(crate) fn listed(items: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 12;
    let mut shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    if items.len() > SHOWN {
        shown.push(format!("{} more", items.len() - SHOWN));
    }
    match shown.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}
