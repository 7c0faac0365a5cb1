//! CSV and its kin: one image in each row.
//!
//! The start of a table is read several times, to settle its dialect, its outline and its columns
//! in turn. Then one pass reads it all.

mod columns;
mod dialect;
mod evidence;
mod kind;
mod label;
mod label_file;
mod names;
mod outline;
mod quotes;
mod read;
mod rows;

use std::io;

use columns::Columns;
pub(crate) use dialect::Dialect;
use dialect::Text;
pub(crate) use kind::holds_features;
use label::Label;
use outline::Outline;
pub(crate) use rows::Row;
use rows::Rows;

use crate::cell;
use crate::conventions::Conventions;
use crate::error::{invalid, refuse};
use crate::ids::Ids;
use crate::images::transpose_each;
use crate::input::{Input, Progress};
use crate::labels::Labels;
use crate::memory::check_available;
use crate::notes::{Notes, listed};
use crate::{Images, LabelColumn, LoadOptions, Result};

/// How much is read to find the separator. More is tried if that is all titles and header.
const HEAD_BYTES: [usize; 3] = [1 << 16, 1 << 20, 1 << 24];
/// Rows with fewer numbers than a 4×4 image are more likely a list of files or of predictions.
const LIKELY_PIXELS: usize = 16;
/// Settling the columns keeps a few strings and table entries for each.
const BYTES_PER_COLUMN: usize = 256;

/// Whether the start of `input` has rows as wide as images.
pub(crate) fn looks_like_images(input: &Input) -> bool {
    Dialect::of(input, HEAD_BYTES[0]).is_ok_and(|dialect| dialect.numbers >= LIKELY_PIXELS)
}

pub(crate) fn has_labels(input: &Input, options: &LoadOptions) -> Result<bool> {
    let columns = Table::open(input, options).and_then(|table| Columns::of(&table, options, true));
    Ok(columns.map_err(|error| input.error(error))?.label.is_some())
}

/// Whether the columns make images, with or without labels.
pub(crate) fn has_images(input: &Input, options: &LoadOptions) -> bool {
    has_labels(input, options).is_ok()
}

/// The images of a table, and its own labels or else those in `label_file`.
pub(crate) fn read(
    input: &Input,
    label_file: Option<&Input>,
    options: &LoadOptions,
    notes: &mut Notes,
) -> Result<(Images, Labels, Conventions)> {
    let error = |error| input.error(error);
    let table = Table::open(input, options).map_err(error)?;
    let own = Columns::of(&table, options, true);
    // Beside a file of labels, a spare column that counts the rows is surely no label.
    let is_index = |label: &Label| {
        label_file.is_some()
            && label.column().is_some_and(|column| {
                column == table.outline.start
                    && matches!(evidence::is_index(&table, column), Ok(true))
            })
    };
    let has_own = own.as_ref().is_ok_and(|columns| {
        (columns.label.as_ref())
            .is_some_and(|label| !(columns.label_is_inferred && is_index(label)))
    });
    let columns = match label_file {
        Some(_) if !has_own => Columns::of(
            &table,
            &options.clone().label_column(LabelColumn::Absent),
            false,
        ),
        _ => own,
    };
    let columns = columns.map_err(error)?;
    let unlabelled = || {
        error(invalid(
            "it has pixels but no labels, so it can only be predicted from",
        ))
    };
    if !has_own && label_file.is_none() {
        return Err(unlabelled());
    }
    let (images, labels, conventions) = table.load(&columns, true, options, notes)?;
    let labels = match (labels, label_file) {
        (Some(labels), _) => labels,
        (None, Some(file)) => {
            label_file::read(file, &table, &columns, images.len(), options, notes)
                .map_err(|error| file.error(error))?
        }
        (None, None) => return Err(unlabelled()),
    };
    Ok((images, labels, conventions))
}

/// The images of a table, whatever its labels are.
pub(crate) fn read_images(
    input: &Input,
    options: &LoadOptions,
    notes: &mut Notes,
) -> Result<Images> {
    let error = |error| input.error(error);
    let table = Table::open(input, options).map_err(error)?;
    let columns = Columns::of(&table, options, false).map_err(error)?;
    Ok(table.load(&columns, false, options, notes)?.0)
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
        Self::with_outline(input, dialect, outline)
    }

    fn with_outline(input: &'a Input, dialect: Dialect, outline: Outline) -> io::Result<Self> {
        check_available(BYTES_PER_COLUMN * outline.width)?;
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

    fn load(
        &self,
        columns: &Columns,
        wants_labels: bool,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(Images, Option<Labels>, Conventions)> {
        self.note_skipped("title", &self.outline.title_lines, notes);
        notes.add(format_args!(
            "{}: {}",
            self.input.name,
            columns.describe(self, options)
        ));
        let label = columns.label.as_ref().filter(|_| wants_labels);
        let mut ids = columns.id(self, options).map(|column| {
            let name = self
                .names
                .get(column)
                .filter(|name| !names::is_unnamed(name));
            (
                column,
                Ids {
                    column: name.cloned(),
                    ..Ids::default()
                },
            )
        });
        let read = self.read(columns, label, ids.as_mut(), options, notes);
        let ((mut pixels, scale), labels) = read.map_err(|error| self.input.error(error))?;
        let shape @ [channels, height, width] = columns.shape;
        if options.flat_channels_last() == Some(true) {
            transpose_each(&mut pixels, height * width, channels)?;
        }
        let conventions = columns.conventions(self, options, options.conventions_with(scale));
        let mut images = Images::new(pixels, shape)?;
        images.ids = ids.map(|(_, ids)| ids);
        Ok((images, labels, conventions))
    }

    /// The rows from the first image on.
    fn image_rows(&self) -> io::Result<(Rows<Text>, Progress)> {
        let (mut rows, progress) = self.dialect.rows(self.input)?;
        for _ in 0..self.outline.skipped_rows {
            rows.next()?;
        }
        Ok((rows, progress))
    }

    /// Passes the first `count` rows to `visit`, leaving out remarks and repeated headers.
    fn sample(
        &self,
        mut count: usize,
        mut visit: impl FnMut(Row) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut rows, _) = self.image_rows()?;
        while count > 0 {
            let Some(row) = rows.next()? else { break };
            if row.len() >= self.outline.width / 2 && self.header.as_deref() != Some(row.bytes) {
                visit(row)?;
                count -= 1;
            }
        }
        Ok(())
    }

    /// The column named `wanted`, in either case.
    fn find(&self, wanted: &str) -> io::Result<usize> {
        let is_alike = |name: &String| name.to_lowercase() == wanted.to_lowercase();
        let exact = self.names.iter().position(|name| name == wanted);
        match exact.or_else(|| self.names.iter().position(is_alike)) {
            Some(column) => Ok(column),
            None => refuse!("no column is named {wanted:?}; see `LoadOptions::label_column`"),
        }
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
