//! Which column holds the labels, which the ids, and which hold features.

use std::collections::HashSet;
use std::io;

use super::numbers::number;
use super::sheet::Sheet;
use crate::error::{invalid, refuse};
use crate::memory::check_available;
use crate::notes::listed;
use crate::{LabelColumn, LoadOptions};

pub(super) const USUAL_LABELS: [&str; 3] = ["label", "target", "class"];
/// In a longer table, a column doesn't count up by chance.
const MOST_COUNTED_BY_CHANCE: usize = 20;

/// The columns of a training table, which later tables are read by.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Layout {
    pub(super) label: Option<String>,
    pub(super) id: Option<String>,
    /// The number of columns, if they had no header.
    pub(super) width: Option<usize>,
    /// Those that the network takes.
    pub(super) columns: Vec<String>,
}

pub(super) struct Roles {
    pub label: Option<usize>,
    pub id: Option<usize>,
    /// The columns that may be features.
    pub features: Vec<usize>,
    /// Those of them that are categories even if they hold numbers.
    pub categorical: Vec<usize>,
}

impl Roles {
    pub(super) fn of(sheet: &Sheet, options: &LoadOptions) -> io::Result<Self> {
        let trained = options.features.as_ref();
        // The names that were given are the training table's, and a later one may lack them.
        let named = |names: &[String], option| -> io::Result<Vec<usize>> {
            let find = |name: &String| sheet.find(name).ok_or_else(|| missing(sheet, name, option));
            names
                .iter()
                .filter(|_| trained.is_none())
                .map(find)
                .collect()
        };
        let categorical = named(&options.categorical, "categorical")?;
        let ignored = named(&options.ignore_columns, "ignore_columns")?;
        let label = find_label(sheet, options)?;
        let needed: HashSet<_> = trained.iter().flat_map(|layout| &layout.columns).collect();
        if let Some(column) = label.filter(|&column| needed.contains(&sheet.names[column])) {
            refuse!(
                "column {:?} was a feature in training, so it can't hold the labels; see `LoadOptions::label_column`",
                sheet.names[column]
            );
        }
        let is_taken = |column: usize| {
            Some(column) == label
                || categorical.contains(&column)
                || needed.contains(&sheet.names[column])
        };
        let mut ids = Vec::new();
        for column in (0..sheet.names.len()).filter(|&column| !is_taken(column)) {
            let is_id = match options.index_column {
                Some(is_id) if column == 0 => is_id,
                _ => holds_ids(sheet, column)?,
            };
            ids.extend(is_id.then_some(column));
        }
        let given = ids
            .first()
            .filter(|_| options.index_column == Some(true))
            .copied();
        let as_trained = trained.and_then(|layout| sheet.find(layout.id.as_ref()?));
        // A row number that a program added gives way to the table's own id.
        let usable = ids
            .iter()
            .filter(|&&column| sheet.column(column).any(|cell| !cell.is_empty()));
        let own = usable.min_by_key(|&&column| !is_named_id(sheet, column));
        let is_feature = |column: &usize| {
            Some(*column) != label
                && !ids.contains(column)
                && !ignored.contains(column)
                && !sheet.names[*column].is_empty()
        };
        Ok(Self {
            label,
            id: given.or(as_trained).or(own.copied()),
            features: (0..sheet.names.len()).filter(is_feature).collect(),
            categorical,
        })
    }
}

pub(super) fn is_alike(one: &str, other: &str) -> bool {
    let lower = |text| str::chars(text).flat_map(char::to_lowercase);
    lower(one).eq(lower(other))
}

fn find_label(sheet: &Sheet, options: &LoadOptions) -> io::Result<Option<usize>> {
    let trained = options
        .features
        .as_ref()
        .and_then(|layout| layout.label.as_ref());
    let last = sheet.names.len() - 1;
    let column = match (&options.label_column, trained) {
        (Some(LabelColumn::Absent), _) => return Ok(None),
        (Some(LabelColumn::Named(name)), _) | (None, Some(name)) => {
            return sheet
                .find(name)
                .map(Some)
                .ok_or_else(|| missing(sheet, name, "label_column"));
        }
        (Some(LabelColumn::First), _) => {
            let has_index = options
                .index_column
                .map_or_else(|| holds_ids(sheet, 0), Ok)?;
            usize::from(has_index).min(last)
        }
        (Some(LabelColumn::Last), _) => last,
        (None, None) => {
            match Vec::from_iter(USUAL_LABELS.iter().filter_map(|name| sheet.find(name)))[..] {
                [only] => return Ok(Some(only)),
                _ => refuse!(
                    "it isn't clear which column holds the labels; set `LoadOptions::label_column` to one of {}",
                    columns(sheet)
                ),
            }
        }
    };
    let name = &sheet.names[column];
    if options.header.is_none() && sheet.column(column).any(|cell| cell == name) {
        refuse!(
            "line {} has the label {name:?} where a column's name should be; set `LoadOptions::header` to say whether it is a header",
            sheet.header_line
        );
    }
    Ok(Some(column))
}

/// As pandas and R name the index that they add.
fn is_row_number(name: &str) -> bool {
    name.is_empty() || name.starts_with("Unnamed: ") || is_alike(name, "index")
}

fn is_named_id(sheet: &Sheet, column: usize) -> bool {
    let name = &sheet.names[column];
    let is_fraction = |cell| number(cell).is_some_and(|value| value.fract() != 0.0);
    is_alike(name, "id")
        || ["Id", "ID", "_id", " id", "-id", ".id"].iter().any(|end| name.ends_with(end))
        // `userid`, but not `acid`.
        || column == 0 && name.ends_with("id") && !sheet.column(0).any(is_fraction)
}

/// Whether the first of several columns numbers the rows. If those are sorted by class, a network
/// would learn the classes from it.
fn counts_rows(sheet: &Sheet) -> bool {
    let first = number(sheet.cell(0, 0)).filter(|first| first.fract() == 0.0);
    let is_next = |(row, cell)| number(cell) == first.map(|first| first + row as f64);
    first.is_some()
        && sheet.names.len() > 2
        && sheet.len() > MOST_COUNTED_BY_CHANCE
        && sheet.column(0).enumerate().all(is_next)
}

/// A name such as `store_id` may be a feature's, so its values have to differ too.
fn holds_ids(sheet: &Sheet, column: usize) -> io::Result<bool> {
    let name = &sheet.names[column];
    if is_row_number(name) || is_alike(name, "id") || column == 0 && counts_rows(sheet) {
        return Ok(true);
    }
    if !is_named_id(sheet, column) {
        return Ok(false);
    }
    check_available(sheet.len().saturating_mul(4 * size_of::<&str>()))?;
    let mut seen = HashSet::with_capacity(sheet.len());
    Ok(sheet.column(column).all(|cell| seen.insert(cell)))
}

fn missing(sheet: &Sheet, name: &str, option: &str) -> io::Error {
    invalid(format!(
        "no column is named {name:?} (see `LoadOptions::{option}`); it has {}",
        columns(sheet)
    ))
}

/// The names of the columns. Of many, the last is listed too, since it often holds the labels.
fn columns(sheet: &Sheet) -> String {
    const SHOWN: usize = 10;
    let named = sheet.names.iter().filter(|name| !name.is_empty());
    let mut names = Vec::from_iter(named.map(|name| crate::cell::excerpt(name.as_bytes())));
    if names.len() > SHOWN + 2 {
        names.splice(SHOWN..names.len() - 1, ["…".to_owned()]);
    }
    listed(&names)
}
