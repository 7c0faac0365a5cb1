//! A table's cells as text, under the names of their columns.

use std::collections::{HashMap, HashSet};
use std::io;

use super::header;
use super::roles::is_alike;
use crate::error::refuse;
use crate::input::Input;
use crate::limits::{MAX_FEATURE_BYTES, MAX_FEATURE_COLUMNS, MAX_TEXT_ROWS};
use crate::memory::make_room;
use crate::notes::{Notes, listed};
use crate::table::Row;
use crate::texts::Texts;
use crate::{LabelColumn, LoadOptions, cell};

pub(super) struct Sheet {
    /// Without a header, these count from 1.
    pub names: Vec<String>,
    pub has_header: bool,
    pub header_line: u64,
    /// Where each row starts.
    pub lines: Vec<u64>,
    cells: Texts,
    by_name: HashMap<String, usize>,
}

impl Sheet {
    pub(super) fn read(
        input: &Input,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> io::Result<Self> {
        let (dialect, header_line) = header::find(input, options)?;
        let mut rows = dialect.rows(input)?.0.with_prose();
        let mut sheet = Self {
            names: Vec::new(),
            has_header: options.header != Some(false),
            header_line,
            lines: Vec::new(),
            cells: Texts::default(),
            by_name: HashMap::new(),
        };
        let (mut header, mut skipped) = (None, Vec::new());
        while let Some(row) = rows.next()? {
            let is_comment = row.len() == 1 && row.cell(0).starts_with(b"#");
            if row.line == header_line {
                sheet.names = names_of(row, options)?;
                if sheet.has_header {
                    header = Some(row.bytes.to_vec());
                    continue;
                }
            }
            let is_underline = header.is_some() && sheet.lines.is_empty() && has_only_dashes(row);
            if row.line < header_line
                || is_comment
                || is_underline
                || header.as_deref() == Some(row.bytes)
            {
                skipped.push(row.line);
                if skipped.len() > MAX_TEXT_ROWS {
                    refuse!(
                        "by line {}, it is past the limit of {MAX_TEXT_ROWS} rows of text",
                        row.line
                    );
                }
                continue;
            }
            // R leaves the column of row names out of the header.
            if sheet.lines.is_empty() && row.width() == sheet.names.len() + 1 {
                sheet.names.insert(0, String::new());
            }
            sheet.push(row)?;
        }
        if sheet.lines.is_empty() {
            refuse!("it has a header, but no rows");
        }
        sheet.refuse_totals()?;
        if !skipped.is_empty() {
            let (name, plural) = (&input.name, if skipped.len() > 1 { "s" } else { "" });
            notes.add(format_args!(
                "{name}: skipping line{plural} {}, as a title, a comment or a repeated header",
                listed(&skipped)
            ));
        }
        sheet.by_name = sheet.names.iter().cloned().zip(0..).collect();
        Ok(sheet)
    }

    fn push(&mut self, row: Row) -> io::Result<()> {
        let (line, width) = (row.line, self.names.len());
        if row.len() < width || row.width() > width {
            refuse!(
                "line {line} has {} cells, but the table that starts on line {} has {width} columns",
                row.len().min(row.width().max(width)),
                self.header_line
            );
        }
        for cell in row.cells().take(width) {
            self.cells.push(&cell::text(cell))?;
        }
        make_room(&mut self.lines, 1)?;
        self.lines.push(line);
        if self.cells.size() > MAX_FEATURE_BYTES {
            refuse!(
                "by line {line}, its cells are past the limit of {} GiB",
                MAX_FEATURE_BYTES >> 30
            );
        }
        Ok(())
    }

    /// A spreadsheet's last row of sums would pass for a sample.
    fn refuse_totals(&self) -> io::Result<()> {
        let is_total = |cell: &&str| {
            ["total", "totals", "grand total", "sum"]
                .iter()
                .any(|word| is_alike(word, cell))
        };
        let last = self.len() - 1;
        if last > 1 && is_total(&self.cell(last, 0)) && self.column(0).filter(is_total).count() == 1
        {
            refuse!(
                "{}, so that row seems to hold totals; remove it",
                self.describe(last, 0)
            );
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn cell(&self, row: usize, column: usize) -> &str {
        let cell = self.cells.get(row * self.names.len() + column);
        cell.expect("every row has every column")
    }

    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(move |row| self.cell(row, column))
    }

    /// The column named `wanted`, in either case.
    pub(super) fn find(&self, wanted: &str) -> Option<usize> {
        let exact = self.by_name.get(wanted).copied();
        exact.or_else(|| self.names.iter().position(|name| is_alike(name, wanted)))
    }

    /// Such as `line 5, column "age" is "old"`.
    pub(super) fn describe(&self, row: usize, column: usize) -> String {
        let [name, cell] = [&self.names[column], self.cell(row, column)]
            .map(|text| cell::excerpt(text.as_bytes()));
        format!("line {}, column {name} is {cell}", self.lines[row])
    }
}

/// A rule under the header, or a row of units that has none. A lone cell may be a missing value.
fn has_only_dashes(row: Row) -> bool {
    row.len() > 1 && row.bytes.iter().all(|byte| b"- ".contains(byte))
}

/// The names of the columns, from the table's first row.
fn names_of(row: Row, options: &LoadOptions) -> io::Result<Vec<String>> {
    let (line, width) = (row.line, row.width());
    if width > MAX_FEATURE_COLUMNS {
        refuse!("line {line} is past the limit of {MAX_FEATURE_COLUMNS} columns of features");
    }
    if options.header == Some(false) {
        return numbered(row, options);
    }
    let names = Vec::from_iter(header::names(row));
    let is_named = matches!(options.label_column, Some(LabelColumn::Named(_)));
    let numbers = row.cells().filter_map(cell::number).count();
    // pandas numbers the columns that have no name.
    let counts_up = names.windows(3).any(|three| three == ["0", "1", "2"]) && numbers < width;
    if options.header.is_none() && 2 * numbers > header::filled(row) && !counts_up && !is_named {
        refuse!(
            "line {line} has numbers where the names of the columns should be; set `LoadOptions::header` to say whether it is a header"
        );
    }
    let mut seen = HashSet::new();
    match names
        .iter()
        .find(|name| !name.is_empty() && !seen.insert(*name))
    {
        Some(name) => refuse!(
            "line {line} names two columns {name:?}; rename one, or if that line is no header, set `LoadOptions::header` to no"
        ),
        None => Ok(names),
    }
}

/// Columns keep the numbers that they had in training, also where the labels' is missing.
fn numbered(row: Row, options: &LoadOptions) -> io::Result<Vec<String>> {
    let trained = options
        .features
        .as_ref()
        .and_then(|layout| Some((layout.width?, &layout.label)));
    let names = |width: usize| (1..=width).map(|number| number.to_string());
    Ok(match trained {
        None => names(row.len()).collect(),
        Some((width, _)) if row.len() == width => names(width).collect(),
        Some((width, Some(label))) if row.len() + 1 == width => {
            names(width).filter(|name| name != label).collect()
        }
        Some((width, _)) => refuse!(
            "line {} has {} cells, but the training data had {width}, counting its label",
            row.line,
            row.len()
        ),
    })
}
