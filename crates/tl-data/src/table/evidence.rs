//! What the values say about columns that have no telling name.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::io;

use super::{Table, cell};
use crate::input::refuse;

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
    let (mut rows, _) = table.image_rows()?;
    let (mut seen, mut count, mut steps, mut previous) = (HashSet::new(), 0, 0, None);
    while count < SAMPLE_ROWS {
        let Some(row) = rows.next()? else { break };
        if row.len() < table.outline.width / 2 {
            continue;
        }
        let number = cell::number(row.cell(column));
        steps += usize::from(number.is_some() && number == previous);
        previous = number.map(|number| number + 1.0);
        seen.insert(seen.hasher().hash_one(row.cell(column)));
        count += 1;
    }
    Ok(seen.len() == count || 10 * steps >= 9 * count)
}

/// Whether the first or the last of `columns` holds the labels. A corner of an image has much the
/// same values as the pixel beside it, and a label doesn't.
pub(super) fn label_side(table: &Table, columns: &[usize]) -> io::Result<usize> {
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
                    values.push(cell::number(row.cell(column)).map_or(WORD, |value| value as f32));
                }
            }
        }
        values
            .iter_mut()
            .for_each(|values| values.sort_by(f32::total_cmp));
        let ends = [
            End::new(&values[0], &values[1]),
            End::new(&values[2], &values[3]),
        ];
        match (ends[0].beats(&ends[1]), ends[1].beats(&ends[0])) {
            (true, false) => return Ok(first),
            (false, true) => return Ok(last),
            _ if values[0].len() < wanted => break,
            _ => wanted *= 4,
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
