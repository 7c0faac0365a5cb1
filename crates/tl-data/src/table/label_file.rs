//! Labels in a table of their own, with a row for each image.

use std::hash::{BuildHasher, RandomState};
use std::io;

use super::columns::Columns;
use super::dialect::Dialect;
use super::label::Label;
use super::outline::Outline;
use super::read::MOST_UNIQUE_LABELS;
use super::{HEAD_BYTES, Table, evidence, names};
use crate::error::refuse;
use crate::input::Input;
use crate::labels::{LabelTexts, Labels};
use crate::memory::make_room;
use crate::notes::Notes;
use crate::{LabelColumn, LoadOptions, cell};

/// The labels in `input` for the `count` rows of `images`, which has `columns`.
pub(super) fn read(
    input: &Input,
    images: &Table,
    columns: &Columns,
    count: usize,
    options: &LoadOptions,
    notes: &mut Notes,
) -> io::Result<Labels> {
    let table = open(input, images, count)?;
    let width = table.outline.width;
    let is_index = match table.names.first() {
        Some(name) if name.is_empty() || names::is_index(name) => true,
        _ => count > 2 && evidence::is_index(&table, 0)?,
    };
    let label = find_label(&table, usize::from(width > 1 && is_index), options)?;
    if is_index && !label.uses(0) {
        let image_index = columns
            .ignored
            .iter()
            .find(|&&column| column == images.outline.start);
        check_order(&table, images, image_index.copied())?;
    }
    let (mut labels, mut lines) = (LabelTexts::default(), Vec::new());
    let mut rows = table.image_rows()?.0;
    while let Some(row) = rows.next()? {
        if row.width() > width {
            refuse!(
                "line {} has {} values, but the table has {width} columns",
                row.line,
                row.width()
            );
        }
        make_room(&mut lines, 1)?;
        lines.push(row.line);
        labels.push(label.text(row)?, &|row| format!("line {}", lines[row]))?;
    }
    if lines.len() != count {
        refuse!("it changed while it was read");
    }
    if count > MOST_UNIQUE_LABELS && labels.all_differ() && options.label_column.is_none() {
        refuse!(
            "every row differs, so it may hold an index and not the labels; if they are the labels, set `LoadOptions::label_column`"
        );
    }
    notes.add(format_args!(
        "{}: taking the {} for {}",
        input.name,
        label.describe(&table),
        images.input.name
    ));
    labels.finish(&|row| format!("line {}", lines[row]))
}

/// The first row is a header if it has a usual name, or is one too many and can't be a label.
fn open<'a>(input: &'a Input, images: &Table, count: usize) -> io::Result<Table<'a>> {
    let dialect = Dialect::of(input, HEAD_BYTES[0])?;
    let mut rows = dialect.rows(input)?.0;
    let Some(first) = rows.next()? else {
        refuse!("it has no labels");
    };
    let (first_bytes, first_width) = (first.bytes.to_vec(), first.width());
    let cells = Vec::from_iter(first.cells().take(first_width).map(cell::text));
    let (mut len, mut width, mut recurs) = (1, first_width, false);
    while let Some(row) = rows.next()? {
        if len == 1 {
            width = width.max(row.width());
        }
        recurs |= row.bytes == first_bytes;
        len += 1;
    }
    let has_words = cells.iter().any(|cell| cell.parse::<f64>().is_err());
    let has_usual_name = cells
        .iter()
        .any(|cell| cell.len() > 1 && names::is_label(cell));
    // pandas numbers the columns from 0, and then does so for the images too.
    let is_numbered =
        images.header.is_some() && (cells.iter().zip(0..)).all(|(cell, at)| cell.parse() == Ok(at));
    let has_header = match has_words {
        true => !recurs && (has_usual_name || len > count),
        false => is_numbered && len > count,
    };
    let skipped_rows = usize::from(has_header);
    if len - skipped_rows != count {
        refuse!(
            "it has {} labels, but {} has {count} images",
            len - skipped_rows,
            images.input.name
        );
    }
    let outline = Outline {
        skipped_rows,
        header_row: has_header.then_some(0),
        title_lines: Vec::new(),
        start: 0,
        width,
        header_lacks_index: first_width + 1 == width,
    };
    Table::with_outline(input, dialect, outline)
}

/// The label among the columns from `first` on.
fn find_label(table: &Table, first: usize, options: &LoadOptions) -> io::Result<Label> {
    let columns = Vec::from_iter(first..table.outline.width);
    let last = table.outline.width - 1;
    match &options.label_column {
        Some(LabelColumn::Named(name)) => return table.find(name).map(Label::Column),
        Some(LabelColumn::First) => return Ok(Label::Column(first)),
        Some(LabelColumn::Last) => return Ok(Label::Column(last)),
        _ if first == last => return Ok(Label::Column(last)),
        _ => {}
    }
    let one_hot = match table.names.is_empty() {
        true => Label::one_hot(&columns),
        false => Label::named_one_hot(table, &columns),
    };
    if evidence::has_labels(table, &one_hot)? {
        return Ok(one_hot);
    }
    let is_named = |&column: &usize| {
        table
            .names
            .get(column)
            .is_some_and(|name| names::is_label(name))
    };
    match Vec::from_iter(columns.into_iter().filter(is_named))[..] {
        [column] => Ok(Label::Column(column)),
        _ => refuse!("several of its columns may be the labels; set `LoadOptions::label_column`"),
    }
}

/// Rows are paired in order, so the index of `labels` must be that of `images`, or else ascend.
fn check_order(labels: &Table, images: &Table, image_index: Option<usize>) -> io::Result<()> {
    let hasher = RandomState::new();
    let digest = |table: &Table, column| {
        let (mut digest, mut previous, mut ascends) = (0, None, true);
        table.sample(usize::MAX, |row| {
            let number = cell::number(row.cell(column));
            (ascends, previous) = (ascends && number > previous, number);
            digest = hasher.hash_one((digest, cell::text(row.cell(column))));
            Ok(())
        })?;
        io::Result::Ok((digest, ascends))
    };
    let (own, ascends) = digest(labels, 0)?;
    let agrees = match image_index
        .map(|column| digest(images, column))
        .transpose()?
    {
        Some((theirs, theirs_ascends)) => own == theirs || (ascends && theirs_ascends),
        None => ascends,
    };
    if !agrees {
        refuse!(
            "by its first column, its rows may not be in the order of those in {}; put both in one order, and remove that column",
            images.input.name
        );
    }
    Ok(())
}
