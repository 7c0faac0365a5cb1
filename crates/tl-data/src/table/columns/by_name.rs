//! Placing columns by the names in the header.

use std::collections::{HashMap, HashSet};
use std::io;

use super::{Columns, FEW_COLUMNS, MANY_COLUMNS, Request};
use crate::LabelColumn;
use crate::error::refuse;
use crate::sort::sort_by;
use crate::table::label::Label;
use crate::table::{evidence, names};

impl Columns {
    /// Sets the label and the index aside. Returns whether the rest are the training data's columns.
    pub(super) fn go_by_names(&mut self, request: Request) -> io::Result<bool> {
        let Request { table, options, .. } = request;
        let (all, first, trained) = (&table.names, table.outline.start, &options.conventions);
        let stems: Vec<_> = all.iter().map(|name| names::stem(name)).collect();
        let common = names::common_stem(&stems);
        let matched = match_names(all, &trained.pixel_names)?;
        let known: Option<HashSet<_>> = matched.as_ref().map(|columns| columns.iter().collect());
        let is_pixel = |column: usize| match &known {
            Some(known) => known.contains(&column),
            None => common.is_some_and(|common| stems[column] == common),
        };
        let is_named = |column: usize, test: &dyn Fn(&str) -> bool| {
            !is_pixel(column) && all.get(column).is_some_and(|name| test(name))
        };
        match &options.label_column {
            Some(LabelColumn::Named(wanted)) => self.take_label(Label::Column(table.find(wanted)?)),
            Some(_) => {}
            None => {
                let is_trained = |name: &str| trained.label_name.as_deref() == Some(name);
                self.choose_label(request, |column| is_named(column, &is_trained))?;
                self.choose_label(request, |column| is_named(column, &names::is_label))?;
            }
        }
        // pandas leaves its index unnamed, and the labels may have been made the index.
        let is_unnamed = all.get(first).is_some_and(String::is_empty)
            && (self.label.is_some() || evidence::is_index(table, first)?);
        let first_is_index =
            (options.index_column).unwrap_or(is_unnamed || is_named(first, &names::is_index));
        // Where the shape calls for every column, a name such as `level` makes no index.
        let spare = usize::from(self.label.is_none() && request.wants_labels);
        let needs_all = request.shape.is_some()
            && !options.legacy_columns
            && options.index_column.is_none()
            && !is_unnamed
            && common.is_none()
            && known.is_none()
            && request
                .fits(self.pixels.len().saturating_sub(spare))
                .is_some();
        self.ignore(|column| {
            !needs_all
                && match column == first {
                    true => first_is_index,
                    false => is_named(column, &names::is_index),
                }
        });

        let is_odd = |column: usize| (common.is_some() || known.is_some()) && !is_pixel(column);
        let end = match options.label_column {
            Some(LabelColumn::First) => self.pixels.first().filter(|&&column| is_odd(column)),
            Some(LabelColumn::Last) => self.pixels.last(),
            _ => None,
        };
        if let Some(&column) = end {
            self.take_label(Label::Column(column));
        } else if options.label_column.is_none() && self.label.is_none() {
            self.choose_label(request, is_odd)?;
            self.label_is_inferred = true;
        }
        // Other columns are left out only where it is certain which are the pixels.
        let alike = Vec::from_iter(
            self.pixels
                .iter()
                .copied()
                .filter(|&column| is_pixel(column)),
        );
        let is_certain = known.is_some()
            || options.legacy_columns
            || alike.len() >= MANY_COLUMNS
            || alike
                .first()
                .is_some_and(|&column| names::is_pixel(&all[column]));
        if is_certain {
            self.ignore(is_odd);
        }
        let Some(matched) = matched.filter(|matched| matched.len() == self.pixels.len()) else {
            return Ok(false);
        };
        self.reordering = (matched != self.pixels).then_some("the training data's columns");
        self.pixels = matched;
        Ok(true)
    }

    /// Takes the only candidate, or all of them if they are one-hot, unless there is a label already.
    fn choose_label(
        &mut self,
        request: Request,
        is_candidate: impl Fn(usize) -> bool,
    ) -> io::Result<()> {
        let table = request.table;
        let candidates = Vec::from_iter(
            self.pixels
                .iter()
                .copied()
                .filter(|&column| is_candidate(column)),
        );
        match candidates[..] {
            _ if self.label.is_some() => {}
            [] => {}
            [column] => self.take_label(Label::Column(column)),
            [one, another, ..] => {
                let one_hot = Label::named_one_hot(table, &candidates);
                if evidence::has_labels(table, &one_hot)? {
                    self.take_label(one_hot);
                    return Ok(());
                }
                // If the option would only lead to another error, that one is the better message.
                let chosen = LabelColumn::Named(table.names[one].clone());
                let options = &request.options.clone().label_column(chosen);
                Self::attempt(Request { options, ..request })?;
                if let [_, _, .., last] = candidates[..] {
                    refuse!(
                        "{} columns from {} to {} may be labels, but aren't one-hot; to use only one, set `LoadOptions::label_column`",
                        candidates.len(),
                        table.column_name(one),
                        table.column_name(last)
                    );
                }
                refuse!(
                    "the labels may be in {} or in {}; set `LoadOptions::label_column`",
                    table.column_name(one),
                    table.column_name(another)
                );
            }
        }
        Ok(())
    }

    /// Sorting by name, as some programs do, puts `pixel10` before `pixel2`. Returns whether the
    /// names number the pixels without a gap.
    pub(super) fn sort_by_numbers(&mut self, all: &[String], legacy: bool) -> bool {
        let numbered = |&column: &usize| Some((names::position(all.get(column)?)?, column));
        let Some(mut sorted) = self.pixels.iter().map(numbered).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let Some(&(_, first)) = sorted.first() else {
            return false;
        };
        // In `pixel_3_0`, either number may be the row.
        let stays = names::grid_position(&all[first]).is_none()
            && match legacy {
                true => sorted.iter().any(|&([x, _], _)| x > 0),
                false => sorted.is_sorted_by_key(|&([x, y], _)| [y, x]),
            };
        sort_by(&mut sorted, Ord::cmp);
        let (positions, columns): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        if !positions.is_sorted_by(|a, b| a < b) || !legacy && self.stems(all).len() > 1 {
            return false;
        }
        if !stays && columns != self.pixels {
            (self.pixels, self.reordering) = (columns, Some("the numbers in their names"));
        }
        names::are_dense(&positions)
    }

    /// Columns that aren't the training data's must be pixels in an order of their own, as OpenML's
    /// `pixel1` to `pixel784` are after Kaggle's `pixel0` to `pixel783`.
    pub(super) fn check_trained_names(&self, request: Request, is_dense: bool) -> io::Result<()> {
        let (all, trained) = (
            &request.table.names,
            &request.options.conventions.pixel_names,
        );
        let is_numbered = |name: &String| names::position(name).is_some();
        let are_pixels = self.pixels.len() >= FEW_COLUMNS || self.are_named_pixels(all);
        if !self.have_words(all) || (is_dense && are_pixels && trained.iter().all(is_numbered)) {
            return Ok(());
        }
        let own: HashSet<_> = self.pixels.iter().map(|&column| &all[column]).collect();
        match trained.iter().find(|name| !own.contains(name)) {
            Some(name) => {
                refuse!("it has no column of pixels named {name:?}, as the training data had")
            }
            None => Ok(()),
        }
    }
}

/// The column of each of the `trained` names, if there are any and `all` has them all.
fn match_names(all: &[String], trained: &[String]) -> io::Result<Option<Vec<usize>>> {
    let columns: HashMap<_, _> = all.iter().zip(0..).collect();
    let matched: Option<Vec<usize>> = trained
        .iter()
        .map(|name| columns.get(name).copied())
        .collect();
    let Some(matched) = matched.filter(|matched| !matched.is_empty()) else {
        return Ok(None);
    };
    let wanted: HashSet<_> = trained.iter().collect();
    match (all.iter().zip(0..))
        .find(|&(name, column)| wanted.contains(name) && columns[name] != column)
    {
        Some((name, _)) => refuse!("two columns are named {name:?}"),
        None => Ok(Some(matched)),
    }
}
