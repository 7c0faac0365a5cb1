//! Telling columns of numbers from those of categories, and reading the numbers.

use std::borrow::Cow;
use std::io;

use super::sheet::Sheet;
use crate::cell;
use crate::error::refuse;
use crate::labels::MISSING_NUMBER;

pub(super) fn number(cell: &str) -> Option<f64> {
    cell::number(cell.as_bytes()).filter(|value| value.is_finite())
}

pub(super) fn is_missing(cell: &str) -> bool {
    cell.is_empty() || cell::is_missing(cell.as_bytes())
}

pub(super) fn is_missing_number(cell: &str) -> bool {
    is_missing(cell) || MISSING_NUMBER.contains(&cell)
}

/// One spelling for a category or a class: `5` for `5.0`, and nothing for a missing one.
pub(super) fn canonical(cell: &str) -> Cow<'_, str> {
    // Longer numbers could be rounded together, and leading zeros belong to a code.
    let is_plain = cell.len() < 16 && !matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
    match number(cell) {
        _ if is_missing(cell) => "".into(),
        Some(value) if is_plain || cell.contains('.') => (value + 0.0).to_string().into(),
        _ => cell.into(),
    }
}

/// Whether most of a column's values are numbers, perhaps with a currency or in groups of digits.
/// Any that isn't a plain number is then an error.
pub(super) fn is_numeric(sheet: &Sheet, column: usize) -> io::Result<bool> {
    let is_amount = |cell: &&str| {
        let is_decoration = |c: char| c.is_whitespace() || "$€£¥₹%,.'’()+-−".contains(c);
        // Dates and codes have a dash inside.
        let has_dash = cell.trim_matches(is_decoration).contains('-');
        let mut digits = cell.chars().filter(|&c| !is_decoration(c)).peekable();
        number(cell).is_some()
            || !has_dash
                && cell.matches('.').count() < 2
                && digits.peek().is_some()
                && digits.all(|c| c.is_ascii_digit())
    };
    let values = sheet.column(column).filter(|cell| !is_missing_number(cell));
    if 2 * values.clone().filter(is_amount).count() <= values.count() {
        return Ok(false);
    }
    match first_word(sheet, column) {
        None => Ok(true),
        Some(row) => refuse!(
            "{}, which isn't a plain number as the column calls for; correct it, or name the column in `LoadOptions::categorical` or `LoadOptions::ignore_columns`",
            sheet.describe(row, column)
        ),
    }
}

fn first_word(sheet: &Sheet, column: usize) -> Option<usize> {
    (sheet.column(column)).position(|cell| number(cell).is_none() && !is_missing_number(cell))
}

/// Refuses a cell of `columns` that isn't a number, or whose point or comma may group thousands.
pub(super) fn check(sheet: &Sheet, columns: &[usize]) -> io::Result<()> {
    // For the point and the comma: whether it is surely the decimal mark somewhere, and where in doubt.
    let (mut is_decimal, mut doubt) = ([false; 2], [None; 2]);
    for &column in columns {
        if let Some(row) = first_word(sheet, column) {
            refuse!("{}, not a number", sheet.describe(row, column));
        }
        for (row, cell) in sheet.column(column).enumerate() {
            let Some((whole, fraction)) = cell.split_once(['.', ',']).filter(|_| cell != ".")
            else {
                continue;
            };
            let (mark, whole) = (
                usize::from(cell.contains(',')),
                whole.trim_start_matches(['-', '−', '+']),
            );
            if (1..=3).contains(&whole.len()) && !whole.starts_with('0') && fraction.len() == 3 {
                doubt[mark].get_or_insert((row, column));
            } else {
                is_decimal[mark] = true;
            }
        }
    }
    let doubt = match is_decimal {
        [false, true] => doubt[0],
        _ => doubt[1],
    };
    match doubt {
        None => Ok(()),
        Some((row, column)) => refuse!(
            "{}, which may be a fraction or thousands; save the table with decimal points and without thousands separators",
            sheet.describe(row, column)
        ),
    }
}
