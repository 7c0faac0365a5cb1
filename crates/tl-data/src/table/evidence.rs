//! What the values say about columns that have no telling name.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::io;

use super::Table;
use super::label::{Label, flag};
use crate::cell;
use crate::conventions::Side;
use crate::error::refuse;
use crate::memory::make_room;

/// The rows that are looked at first. A table sorted by class may need more.
const SAMPLE_ROWS: usize = 1024;
const MAX_SAMPLE_ROWS: usize = 1 << 20;
/// A column at least this unlike its neighbour is no pixel, if the other end is much more alike.
const UNLIKE: f64 = 0.2;
const MUCH: f64 = 3.0;
/// Stands for any cell that isn't a number.
const WORD: f32 = -1.0;

/// Whether `column` differs in every row, or mostly counts up as joined tables do.
pub(super) fn is_index(table: &Table, column: usize) -> io::Result<bool> {
    let (mut seen, mut count, mut steps, mut previous) = (HashSet::new(), 0, 0, None);
    table.sample(SAMPLE_ROWS, |row| {
        let number = cell::number(row.cell(column));
        steps += usize::from(number.is_some() && number == previous);
        previous = number.map(|number| number + 1.0);
        seen.insert(seen.hasher().hash_one(row.cell(column)));
        count += 1;
        Ok(())
    })?;
    Ok(seen.len() == count || 10 * steps >= 9 * count)
}

/// Whether nearly every row has a `label`. The others are errors when the table is read.
pub(super) fn has_labels(table: &Table, label: &Label) -> io::Result<bool> {
    let (mut count, mut labelled) = (0, 0);
    table.sample(SAMPLE_ROWS, |row| {
        count += 1;
        labelled += usize::from(label.text(row).is_ok());
        Ok(())
    })?;
    Ok(10 * labelled >= 9 * count)
}

/// Whether any row has 1 in `column`.
pub(super) fn is_ever_set(table: &Table, column: usize) -> io::Result<bool> {
    let (mut rows, _) = table.image_rows()?;
    while let Some(row) = rows.next()? {
        if flag(row.cell(column)) == Some(true) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The largest number in `columns`, if all run from 0 to 1 or are whole numbers up to 255.
pub(super) fn brightest_pixel(table: &Table, columns: &[usize]) -> io::Result<Option<f64>> {
    let (mut low, mut high, mut are_whole) = (0f64, 0f64, true);
    table.sample(SAMPLE_ROWS, |row| {
        for value in columns
            .iter()
            .filter_map(|&column| cell::number(row.cell(column)))
        {
            (low, high) = (low.min(value), high.max(value));
            are_whole &= value.fract() == 0.0;
        }
        Ok(())
    })?;
    Ok((low == 0.0 && (high <= 1.0 || (are_whole && high <= 255.0))).then_some(high))
}

/// Whether the first or the last of `columns` holds the labels. A corner of an image has much the
/// same values as the pixel beside it, and a label doesn't. `trained` is the side that was
/// given for the training data, which holds unless the values contradict it.
pub(super) fn label_side(
    table: &Table,
    columns: &[usize],
    trained: Option<Side>,
) -> io::Result<Side> {
    let (first, last) = (columns[0], columns[columns.len() - 1]);
    let watched = [first, columns[1], last, columns[columns.len() - 2]];
    let mut values = watched.map(|_| Vec::new());
    let (mut rows, _) = table.image_rows()?;
    let mut wanted = SAMPLE_ROWS;
    while wanted <= MAX_SAMPLE_ROWS {
        while values[0].len() < wanted {
            let Some(row) = rows.next()? else { break };
            if row.len() >= table.outline.width {
                for (values, column) in values.iter_mut().zip(watched) {
                    make_room(values, 1)?;
                    values.push(cell::number(row.cell(column)).map_or(WORD, |value| value as f32));
                }
            }
        }
        values
            .iter_mut()
            .for_each(|values| values.sort_unstable_by(f32::total_cmp));
        let ends = [
            End::new(&values[0], &values[1]),
            End::new(&values[2], &values[3]),
        ];
        let side = match (ends[0].beats(&ends[1]), ends[1].beats(&ends[0])) {
            (true, false) => Some(Side::First),
            (false, true) => Some(Side::Last),
            _ => trained,
        };
        match side {
            Some(side) if trained.is_none_or(|trained| trained == side) => return Ok(side),
            None if values[0].len() == wanted => wanted *= 4,
            _ => break,
        }
    }
    refuse!(
        "from line {} on, the labels may be in the first column or in the last; set `LoadOptions::label_column`",
        table.first_line
    )
}

/// A column at one end of the row.
struct End {
    /// From 0, if its values are spread as its neighbour's are, to 1 if they don't overlap.
    unlikeness: f64,
    /// How much unlikeness chance alone may give so few rows, which beside a blank border is none.
    chance: f64,
    has_fractions: bool,
    is_bright: bool,
}

impl End {
    /// Both slices are sorted, and equally long.
    fn new(own: &[f32], neighbour: &[f32]) -> Self {
        // The Kolmogorov–Smirnov distance.
        let up_to = |values: &[f32], limit| values.partition_point(|&value| value <= limit);
        let gap = |&limit: &f32| up_to(own, limit).abs_diff(up_to(neighbour, limit));
        let widest = own.iter().chain(neighbour).map(gap).max().unwrap_or(0);
        let is_border = neighbour.first() == neighbour.last();
        let rows = own.len().max(1) as f64;
        Self {
            unlikeness: widest as f64 / rows,
            chance: if is_border { 0.0 } else { rows.sqrt().recip() },
            has_fractions: own.iter().any(|value| value.fract() != 0.0),
            is_bright: own.last() >= Some(&128.0),
        }
    }

    /// Whether this end is the labels, and the other a pixel.
    fn beats(&self, other: &Self) -> bool {
        let lead = self.unlikeness - other.unlikeness;
        let by_spread = self.unlikeness >= MUCH * other.unlikeness && lead >= self.chance;
        let by_values = (other.has_fractions && !self.has_fractions)
            || (other.is_bright && !self.is_bright && lead >= 0.0);
        self.unlikeness >= UNLIKE && (by_spread || by_values)
    }
}
