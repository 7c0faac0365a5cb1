//! The label in a row.

use std::io;

use super::rows::Row;
use super::{Table, names};
use crate::cell;
use crate::error::refuse;

#[derive(Clone)]
pub(super) enum Label {
    Column(usize),
    /// A column for each class, with the name of that class. Every row has 1 in exactly one.
    OneHot(Vec<(usize, String)>),
}

impl Label {
    /// Classes that count from 0, in the order of `columns`.
    pub(super) fn one_hot(columns: &[usize]) -> Self {
        let classes = (0..).map(|class: usize| class.to_string());
        Self::OneHot(columns.iter().copied().zip(classes).collect())
    }

    /// Classes that are named by the header, so that the order of `columns` doesn't matter.
    pub(super) fn named_one_hot(table: &Table, columns: &[usize]) -> Self {
        let class = |&column: &usize| {
            let name = &table.names[column];
            let number = names::position(name).filter(|&[row, _]| row == 0);
            (
                column,
                number.map_or_else(|| name.clone(), |[_, number]| number.to_string()),
            )
        };
        Self::OneHot(columns.iter().map(class).collect())
    }

    pub(super) fn column(&self) -> Option<usize> {
        match *self {
            Self::Column(column) => Some(column),
            Self::OneHot(_) => None,
        }
    }

    pub(super) fn uses(&self, column: usize) -> bool {
        match self {
            Self::Column(own) => *own == column,
            Self::OneHot(classes) => classes.iter().any(|&(own, _)| own == column),
        }
    }

    pub(super) fn text<'a>(&'a self, row: Row<'a>) -> io::Result<&'a [u8]> {
        let classes = match self {
            Self::Column(column) => return Ok(row.cell(*column)),
            Self::OneHot(classes) => classes,
        };
        let mut marked =
            (classes.iter()).filter(|(column, _)| flag(row.cell(*column)) != Some(false));
        match (marked.next(), marked.next()) {
            (Some((column, class)), None) if flag(row.cell(*column)) == Some(true) => {
                Ok(class.as_bytes())
            }
            _ => refuse!(
                "the one-hot label of line {} doesn't mark exactly one class",
                row.line
            ),
        }
    }

    pub(super) fn describe(&self, table: &Table) -> String {
        match self {
            Self::Column(column) => format!("labels in {}", table.column_name(*column)),
            Self::OneHot(classes) => {
                let (count, first) = (classes.len(), table.column_name(classes[0].0));
                format!("one-hot labels in {count} columns from {first}")
            }
        }
    }
}

/// 0 or 1, which pandas writes as `False` and `True`.
pub(super) fn flag(cell: &[u8]) -> Option<bool> {
    match cell::number(cell) {
        Some(0.0) => Some(false),
        Some(1.0) => Some(true),
        _ => cell::text(cell).to_lowercase().parse().ok(),
    }
}
