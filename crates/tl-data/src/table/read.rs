//! The pass that reads a whole table.

use std::io;

use super::columns::Columns;
use super::label::Label;
use super::outline::Profile;
use super::rows::Row;
use super::{Table, evidence};
use crate::LoadOptions;
use crate::cell;
use crate::error::{invalid, refuse};
use crate::ids::Ids;
use crate::input::Progress;
use crate::labels::{LabelTexts, Labels};
use crate::limits::{MAX_IMAGES, MAX_PIXELS, MAX_TEXT_ROWS};
use crate::memory::make_room;
use crate::notes::Notes;
use crate::pixels::{Pixels, Scaled};

/// One of each digit makes a believable table. In a longer one, labels repeat.
pub(super) const MOST_UNIQUE_LABELS: usize = 10;
/// A table may go through the digits or the letters in turn. Longer counts are joined indexes.
const MOST_CYCLING_LABELS: usize = 27;
/// After so many pixels, the size of the whole table can be foreseen.
const FORECAST_PIXELS: usize = 1 << 22;

/// The rows below the header that hold no image.
#[derive(Default)]
struct Skipped {
    headers: Vec<u64>,
    remarks: Vec<u64>,
    /// What is wrong with the first remark, should it turn out not to be at the end.
    unless_last: Option<io::Error>,
}

impl Table<'_> {
    pub(super) fn read(
        &self,
        columns: &Columns,
        label: Option<&Label>,
        mut ids: Option<&mut (usize, Ids)>,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> io::Result<(Scaled, Option<Labels>)> {
        let (mut rows, progress) = self.image_rows()?;
        let (mut pixels, mut labels) = (Pixels::new(options), LabelTexts::default());
        let (mut lines, mut skipped) = (Vec::new(), Skipped::default());
        let mut values = vec![0.0; columns.pixels.len()];
        let pixel_place = |lines: &[u64], at: usize| {
            let column = self.column_name(columns.pixels[at % columns.pixels.len()]);
            format!("line {}, {column}", lines[at / columns.pixels.len()])
        };
        let row_place = |lines: &[u64], row: usize| format!("line {}", lines[row]);
        while let Some(row) = rows.next()? {
            if self.header.as_deref() == Some(row.bytes) {
                skipped.headers.push(row.line);
            } else if let Err(error) = self.parse(row, columns, &mut values) {
                skipped.add_remark(row, self.outline.width, error)?;
            } else if let Some(error) = skipped.unless_last.take() {
                return Err(error);
            } else {
                make_room(&mut lines, 1)?;
                lines.push(row.line);
                check_size(lines.len(), values.len(), row.line, &progress)?;
                pixels.push(&values, &|at| pixel_place(&lines, at))?;
                if let Some((column, ids)) = &mut ids {
                    ids.texts.push(&cell::text(row.cell(*column)))?;
                }
                if let Some(label) = label {
                    labels.push(label.text(row)?, &|row| row_place(&lines, row))?;
                }
            }
            if skipped.headers.len() + skipped.remarks.len() > MAX_TEXT_ROWS {
                refuse!(
                    "by line {}, it is past the limit of {MAX_TEXT_ROWS} rows of text",
                    row.line
                );
            }
        }
        if lines.is_empty() {
            refuse!("it has no rows of pixels");
        }
        self.note_skipped("repeated header", &skipped.headers, notes);
        self.note_skipped("remark", &skipped.remarks, notes);
        let pixels = pixels.finish(
            values.len(),
            &self.input.name,
            &|at| pixel_place(&lines, at),
            notes,
        )?;
        let Some(label) = label else {
            return Ok((pixels, None));
        };
        if let Some(column) = label.column().filter(|_| columns.label_is_inferred) {
            let sign = if lines.len() > MOST_UNIQUE_LABELS && labels.all_differ() {
                Some("differs in every row")
            } else {
                (labels.distinct() > MOST_CYCLING_LABELS && evidence::is_index(self, column)?)
                    .then_some("counts up")
            };
            if let Some(sign) = sign {
                refuse!(
                    "{} {sign}, so it may be an index and not the labels; if it is the labels, set `LoadOptions::label_column`",
                    self.column_name(column)
                );
            }
        }
        Ok((pixels, Some(labels.finish(&|row| row_place(&lines, row))?)))
    }

    fn parse(&self, row: Row, columns: &Columns, values: &mut [f32]) -> io::Result<()> {
        let (line, width) = (row.line, self.outline.width);
        if row.len() < width || row.width() > width {
            refuse!(
                "line {line} has {} values, but the table has {width} columns",
                row.width()
            );
        }
        for (value, &column) in values.iter_mut().zip(&columns.pixels) {
            match cell::number(row.cell(column)) {
                Some(number) => *value = number as f32,
                None => return Err(self.no_pixel(row, column)),
            }
        }
        Ok(())
    }

    #[cold]
    fn no_pixel(&self, row: Row, column: usize) -> io::Error {
        let (line, name) = (row.line, self.column_name(column));
        invalid(match row.cell(column) {
            cell if cell::is_blank(cell) => format!("line {line}, {name} is empty"),
            cell => format!(
                "line {line}, {name} is {}, not a number",
                cell::excerpt(cell)
            ),
        })
    }
}

impl Skipped {
    /// Passes over `row` if it is a few words, and otherwise fails with `error`.
    fn add_remark(&mut self, row: Row, width: usize, error: io::Error) -> io::Result<()> {
        let profile = Profile::of(row);
        if !profile.is_remark(width) {
            return Err(self.unless_last.take().unwrap_or(error));
        }
        if !profile.is_comment {
            self.unless_last.get_or_insert(error);
        }
        self.remarks.push(row.line);
        Ok(())
    }
}

/// A table doesn't declare its size, so one that is far too large is known by its start.
fn check_size(images: usize, image_len: usize, line: u64, progress: &Progress) -> io::Result<()> {
    let limits = || format!("the limit of {MAX_PIXELS} pixels or {MAX_IMAGES} images");
    let most = MAX_IMAGES.min(MAX_PIXELS / image_len);
    if images > most {
        refuse!("by line {line}, it is past {}", limits());
    }
    if images == FORECAST_PIXELS / image_len + 1 {
        let foreseen = images as f64 * progress.total as f64 / progress.read().max(1) as f64;
        if foreseen > 1.25 * most as f64 {
            refuse!(
                "judging by its size, it has about {foreseen:.0} images, past {}",
                limits()
            );
        }
    }
    Ok(())
}
