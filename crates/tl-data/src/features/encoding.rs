//! How one column becomes inputs.

use std::collections::{HashMap, HashSet};
use std::io;

use super::FeatureTable;
use super::numbers::{canonical, number};
use super::roles::is_alike;
use crate::error::refuse;
use crate::memory::{check_available, reserved};
use crate::sort::sort_by;

/// Of one column. Rarer values count as unknown.
const MAX_CATEGORIES: usize = 256;
/// In a longer table, a column whose values mostly differ is free text, such as names or dates.
const MOST_UNIQUE_CATEGORIES: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Encoding {
    Number {
        mean: f64,
        deviation: f64,
        marks_missing: bool,
    },
    Categories(Vec<String>),
}

impl Encoding {
    pub(super) fn of_numbers(train: &FeatureTable, column: usize) -> io::Result<Option<Self>> {
        let mut values = reserved(train.len()).map_err(|_| io::ErrorKind::OutOfMemory)?;
        values.extend(train.cells(column).filter_map(number));
        let (count, marks_missing) = (values.len() as f64, values.len() < train.len());
        let Some(&first) = values.first() else {
            return Ok(None);
        };
        if values.iter().all(|&value| value == first) {
            return Ok(marks_missing.then_some(Self::Number {
                mean: first,
                deviation: 1.0,
                marks_missing,
            }));
        }
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let deviation = (squares / count).sqrt();
        if !(deviation as f32).is_normal() {
            let name = &train.file.sheet.names[column];
            refuse!("the numbers in column {name:?} are too large or too small for 32-bit floats");
        }
        Ok(Some(Self::Number {
            mean,
            deviation,
            marks_missing,
        }))
    }

    pub(super) fn of_categories(
        train: &FeatureTable,
        column: usize,
        is_asked: bool,
    ) -> io::Result<Option<Self>> {
        check_available(train.len().saturating_mul(128))?;
        let mut counts = HashMap::<_, usize>::new();
        for cell in train.cells(column) {
            *counts.entry(canonical(cell)).or_default() += 1;
        }
        let present = train.len() - counts.get("").unwrap_or(&0);
        let is_text = counts.len() > MOST_UNIQUE_CATEGORIES && 2 * counts.len() > present;
        if is_text && !is_asked {
            return Ok(None);
        }
        let mut counts = Vec::from_iter(counts);
        sort_by(&mut counts, |(a, of_a), (b, of_b)| {
            of_b.cmp(of_a).then(a.cmp(b))
        });
        // The commonest spelling stands for `Male` and `male`.
        let mut seen = HashSet::new();
        counts.retain(|(name, _)| seen.insert(name.to_lowercase()));
        if counts.len() < 2 {
            return Ok(None);
        }
        // A lone value teaches nothing, and may be a slip. As an unknown one, it gets a note.
        if present > MOST_UNIQUE_CATEGORIES && !is_asked {
            counts.retain(|&(_, count)| count > 1);
        }
        let commonest = counts.into_iter().take(MAX_CATEGORIES);
        let mut categories = Vec::from_iter(commonest.map(|(name, _)| name.into_owned()));
        sort_by(&mut categories, Ord::cmp);
        Ok((!categories.is_empty()).then_some(Self::Categories(categories)))
    }

    pub(super) fn value(&self, cell: &str) -> Option<f64> {
        let Self::Categories(categories) = self else {
            return number(cell);
        };
        let cell = canonical(cell);
        let exact = categories.binary_search_by(|own| (**own).cmp(&cell)).ok();
        // A spreadsheet turns `True` into `TRUE`.
        let at = exact.or_else(|| categories.iter().position(|own| is_alike(own, &cell)));
        at.map(|at| at as f64)
    }
}
