//! CSV and its kin: one image in each row.
//!
//! The start of a table is read several times, to settle its dialect, its outline and its columns
//! in turn. Then one pass reads it all.

pub(crate) mod cell;
mod columns;
mod dialect;
mod evidence;
mod outline;
mod read;
mod rows;

use std::io;

use columns::Columns;
use dialect::{Dialect, Text};
use outline::Outline;
use rows::Rows;

use crate::images::transpose_each;
use crate::input::{Input, Progress};
use crate::labels::Labels;
use crate::source::{Notes, listed};
use crate::{Images, LoadOptions, Result};

/// How much is read to find the separator. More is tried if that is all titles and header.
const HEAD_BYTES: [usize; 3] = [1 << 16, 1 << 20, 1 << 24];
/// Rows with fewer numbers than a 4×4 image are more likely a list of files or of predictions.
const LIKELY_PIXELS: usize = 16;

/// Whether the start of `input` has rows as wide as images.
pub(crate) fn looks_like_images(input: &Input) -> bool {
    Dialect::of(input, HEAD_BYTES[0]).is_ok_and(|dialect| dialect.numbers >= LIKELY_PIXELS)
}

pub(crate) fn has_labels(input: &Input, options: &LoadOptions) -> Result<bool> {
    let columns = Table::open(input, options).and_then(|table| Columns::of(&table, options));
    Ok(columns.map_err(|error| input.error(error))?.label.is_some())
}

/// The images of a table, and its labels if it has some and they are wanted.
pub(crate) fn read(
    input: &Input,
    wants_labels: bool,
    options: &LoadOptions,
    notes: &mut Notes,
) -> Result<(Images, Option<Labels>)> {
    let mut read = || {
        let table = Table::open(input, options)?;
        let columns = Columns::of(&table, options)?;
        table.note_skipped("title", &table.outline.title_lines, notes);
        notes.add(format_args!(
            "{}: {}",
            input.name,
            columns.describe(&table, options)
        ));
        let label = columns.label.filter(|_| wants_labels);
        Ok((table.read(&columns, label, options, notes)?, columns.shape))
    };
    let ((mut pixels, labels), shape) = read().map_err(|error| input.error(error))?;
    if options.channels_last == Some(true) {
        transpose_each(&mut pixels, shape[1] * shape[2], shape[0])?;
    }
    Ok((Images::new(pixels, shape)?, labels))
}

struct Table<'a> {
    input: &'a Input,
    dialect: Dialect,
    outline: Outline,
    /// One for each column, or none without a header.
    names: Vec<String>,
    /// The header's cells end to end, to know it if it comes again.
    header: Option<Vec<u8>>,
    /// Of the first image.
    first_line: u64,
}

impl<'a> Table<'a> {
    fn open(input: &'a Input, options: &LoadOptions) -> io::Result<Self> {
        let mut dialect = Dialect::of(input, HEAD_BYTES[0])?;
        for &len in &HEAD_BYTES[1..] {
            if dialect.numbers < LIKELY_PIXELS && !dialect.saw_enough {
                dialect = Dialect::of(input, len)?;
            }
        }
        let outline = Outline::of(dialect.rows(input)?.0, options.header)?;
        let (mut names, mut header, mut first_line) = (Vec::new(), None, 1);
        let (mut rows, _) = dialect.rows(input)?;
        for at in 0..=outline.skipped_rows {
            let Some(row) = rows.next()? else { break };
            first_line = row.line;
            if outline.header_row == Some(at) {
                names.extend(outline.header_lacks_index.then(String::new));
                // `numpy.savetxt` makes a comment of its header.
                let name = |cell| cell::text(cell).trim_start_matches(['#', ' ']).to_owned();
                names.extend(row.cells().map(name));
                names.resize(outline.width, String::new());
                header = Some(row.bytes.to_vec());
            }
        }
        Ok(Self {
            input,
            dialect,
            outline,
            names,
            header,
            first_line,
        })
    }

    /// The rows from the first image on.
    fn image_rows(&self) -> io::Result<(Rows<Text>, Progress)> {
        let (mut rows, progress) = self.dialect.rows(self.input)?;
        for _ in 0..self.outline.skipped_rows {
            rows.next()?;
        }
        Ok((rows, progress))
    }

    /// Such as `column 1` or `column 1 ("label")`.
    fn column_name(&self, column: usize) -> String {
        match self.names.get(column).filter(|name| !name.is_empty()) {
            Some(name) => format!("column {} ({})", column + 1, cell::excerpt(name.as_bytes())),
            None => format!("column {}", column + 1),
        }
    }

    fn note_skipped(&self, what: &str, lines: &[u64], notes: &mut Notes) {
        let (name, plural) = (&self.input.name, if lines.len() > 1 { "s" } else { "" });
        if !lines.is_empty() {
            notes.add(format_args!(
                "{name}: skipping the {what}{plural} on line{plural} {}",
                listed(lines)
            ));
        }
    }
}
