//! Finding a table's separator and its first row.

use std::io;

use super::roles::{USUAL_LABELS, is_alike};
use crate::error::refuse;
use crate::input::Input;
use crate::table::{Dialect, Row};
use crate::{LabelColumn, LoadOptions, cell};

/// In order of preference. Commas come late, since other separators go with decimal commas.
const SEPARATORS: [u8; 5] = *b"\t;,| ";
/// The header is looked for in so many rows.
const SEARCHED_ROWS: usize = 100;

/// The dialect, and the line of the first row that has two cells or more, one of them the name of a
/// column that is needed. Failing that, any two cells will do.
pub(super) fn find(input: &Input, options: &LoadOptions) -> io::Result<(Dialect, u64)> {
    let needed = needed_names(options);
    let is_needed = |own: String| needed.iter().any(|name| is_alike(name, &own));
    let takes_one = options
        .features
        .as_ref()
        .is_some_and(|layout| layout.columns.len() == 1);
    let mut candidates = Vec::new();
    let dialect = Dialect::of(input, 1 << 16)?;
    for (preference, separator) in SEPARATORS.into_iter().enumerate() {
        let dialect = dialect.with_separator(separator);
        let (mut rows, _) = dialect.rows(input)?;
        for _ in 0..SEARCHED_ROWS {
            // A fault is reported when the rows are read for good.
            let Ok(Some(row)) = rows.next() else { break };
            let has_name = names(row).any(is_needed);
            // Any title has spaces, so they separate only if nothing else does.
            let rank = (
                filled(row) < 2 && !(has_name && takes_one),
                separator == b' ',
                !has_name,
            );
            candidates.push(((rank, row.line, preference), dialect));
        }
    }
    match candidates.into_iter().min_by_key(|&(key, _)| key) {
        Some(((_, line, _), dialect)) => Ok((dialect, line)),
        None => {
            dialect.rows(input)?.0.next()?;
            refuse!("it has no rows")
        }
    }
}

/// The cells of a header. `numpy.savetxt` makes a comment of it.
pub(super) fn names(row: Row<'_>) -> impl Iterator<Item = String> {
    let name = |(column, cell)| match (column, cell::text(cell)) {
        (0, text) => text.strip_prefix("# ").unwrap_or(&text).to_owned(),
        (_, text) => text,
    };
    row.cells().take(row.width()).enumerate().map(name)
}

pub(super) fn filled(row: Row) -> usize {
    row.cells().filter(|cell| !cell::is_blank(cell)).count()
}

fn needed_names(options: &LoadOptions) -> Vec<&str> {
    match (&options.features, &options.label_column) {
        _ if options.header == Some(false) => Vec::new(),
        (Some(layout), _) => layout.columns.iter().take(8).map(String::as_str).collect(),
        (None, Some(LabelColumn::Named(name))) => vec![name],
        (None, Some(_)) => Vec::new(),
        (None, None) => USUAL_LABELS.into(),
    }
}
