//! Which columns hold the pixels, and which the label.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;

use super::{Table, evidence};
use crate::gzip::invalid;
use crate::input::{refuse, wrong_shape};
use crate::pixels::{describe, describe_flat, square};
use crate::source::listed;
use crate::{LabelColumn, LoadOptions};

const LABEL_NAMES: [&str; 9] = [
    "label", "labels", "class", "classes", "target", "targets", "y", "digit", "category",
];
const INDEX_NAMES: [&str; 12] = [
    "index", "idx", "id", "imageid", "rowid", "row", "unnamed", "level", "file", "filename",
    "path", "filepath",
];

pub(super) struct Columns {
    pub pixels: Vec<usize>,
    pub label: Option<usize>,
    /// Whether neither an option nor a usual name says that `label` holds labels.
    pub label_is_inferred: bool,
    ignored: Vec<usize>,
    is_reordered: bool,
    pub shape: [usize; 3],
}

/// The letters of a column's name, which all columns of pixels share.
fn stem(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| !c.is_alphabetic(), "")
}

impl Columns {
    pub(super) fn of(table: &Table, options: &LoadOptions) -> io::Result<Self> {
        let mut columns = Self {
            pixels: (table.outline.start..table.outline.width).collect(),
            label: None,
            label_is_inferred: false,
            ignored: Vec::new(),
            is_reordered: false,
            shape: [0; 3],
        };
        // Options hold for both splits, and Kaggle's test table has nothing but pixels.
        let mut options = Cow::Borrowed(options);
        if options.label_column.is_some() && shape_for(columns.pixels.len(), 1, &options).is_some()
        {
            options.to_mut().label_column = Some(LabelColumn::Absent);
        }
        let options = &*options;
        let named_pixels = columns.go_by_names(table, options)?;
        columns.go_by_position(table, options, named_pixels)?;
        Ok(columns)
    }

    fn take_label(&mut self, column: usize) {
        self.label = Some(column);
        self.pixels.retain(|&own| own != column);
    }

    fn ignore(&mut self, unwanted: impl Fn(usize) -> bool) {
        self.ignored
            .extend(self.pixels.extract_if(.., |column| unwanted(*column)));
    }

    /// Gives the shape that the names of the pixels spell out, if they do.
    fn go_by_names(
        &mut self,
        table: &Table,
        options: &LoadOptions,
    ) -> io::Result<Option<[usize; 3]>> {
        let (names, first) = (&table.names, table.outline.start);
        let stems: Vec<_> = names.iter().map(|name| stem(name)).collect();
        let common = common_stem(&stems);
        let is_one_of = |column: usize, known: &[&str]| {
            (stems.get(column))
                .is_some_and(|stem| Some(&**stem) != common && known.contains(&&**stem))
        };
        match &options.label_column {
            Some(LabelColumn::Named(wanted)) => {
                let exact = names.iter().position(|name| name == wanted);
                let alike = || {
                    names
                        .iter()
                        .position(|name| name.to_lowercase() == wanted.to_lowercase())
                };
                match exact.or_else(alike) {
                    Some(column) => self.take_label(column),
                    None => {
                        refuse!("no column is named {wanted:?}; see `LoadOptions::label_column`")
                    }
                }
            }
            Some(_) => {}
            None => self.choose_label(table, |column| is_one_of(column, &LABEL_NAMES))?,
        }
        // pandas leaves its index unnamed, and the labels may have been made the index.
        let is_unnamed = names.get(first).is_some_and(String::is_empty)
            && (self.label.is_some() || evidence::is_index(table, first)?);
        let first_is_index = options
            .index_column
            .unwrap_or(is_unnamed || is_one_of(first, &INDEX_NAMES));
        self.ignore(|column| match column == first {
            true => first_is_index,
            false => is_one_of(column, &INDEX_NAMES),
        });

        let is_odd = |column: usize| common.is_some_and(|common| stems[column] != common);
        match options.label_column {
            None if self.label.is_none() => {
                self.choose_label(table, is_odd)?;
                self.label_is_inferred = true;
            }
            Some(LabelColumn::First) => {
                let first = self.pixels.first().copied();
                first
                    .filter(|&column| is_odd(column))
                    .into_iter()
                    .for_each(|column| self.take_label(column));
            }
            Some(LabelColumn::Last) => {
                self.pixels
                    .last()
                    .copied()
                    .into_iter()
                    .for_each(|column| self.take_label(column));
            }
            _ => {}
        }
        self.ignore(is_odd);
        self.sort_by_names(names);
        let last = self.pixels.last().and_then(|&column| names.get(column));
        Ok(last.and_then(|name| spelled_shape(name, self.pixels.len())))
    }

    /// Sorting by name, as some programs do, puts `pixel10` before `pixel2`.
    fn sort_by_names(&mut self, names: &[String]) {
        let numbered = |&column: &usize| Some((position(names.get(column)?)?, column));
        let Some(mut sorted) = self.pixels.iter().map(numbered).collect::<Option<Vec<_>>>() else {
            return;
        };
        sorted.sort_unstable();
        if sorted.is_sorted_by(|a, b| a.0 < b.0) {
            self.is_reordered = !sorted.is_sorted_by_key(|&(_, column)| column);
            self.pixels = sorted.into_iter().map(|(_, column)| column).collect();
        }
    }

    fn choose_label(
        &mut self,
        table: &Table,
        is_candidate: impl Fn(usize) -> bool,
    ) -> io::Result<()> {
        let mut candidates = self
            .pixels
            .iter()
            .copied()
            .filter(|&column| is_candidate(column));
        match (candidates.next(), candidates.next()) {
            (Some(one), Some(another)) => refuse!(
                "the labels may be in {} or in {}; set `LoadOptions::label_column`",
                table.column_name(one),
                table.column_name(another)
            ),
            (Some(column), None) => self.take_label(column),
            (None, _) => {}
        }
        Ok(())
    }

    /// The columns that are left are an image, perhaps with an index before and a label beside it.
    fn go_by_position(
        &mut self,
        table: &Table,
        options: &LoadOptions,
        named_pixels: Option<[usize; 3]>,
    ) -> io::Result<()> {
        let unplaced = |wanted| self.label.is_none() && options.label_column == wanted;
        let (label_first, label_unknown) = (unplaced(Some(LabelColumn::First)), unplaced(None));
        let index_unknown = options.index_column.is_none();
        let fewest = usize::from(label_first);
        let most = usize::from(label_first || label_unknown) + usize::from(index_unknown);
        let len = self.pixels.len();
        let fits = |channels| {
            (fewest..=most).find_map(|spare| {
                Some((
                    spare,
                    shape_for(len.checked_sub(spare)?, channels, options)?,
                ))
            })
        };
        let spelled = named_pixels.filter(|_| options.image_shape.is_none() && !label_first);
        let Some((mut spare, shape)) = (spelled.map(|shape| (0, shape))).or(fits(1)).or(fits(3))
        else {
            return Err(self.misfit(table, options));
        };
        self.shape = shape;
        if spare > usize::from(label_first || label_unknown) {
            let first = self.pixels[0];
            if !evidence::is_index(table, first)? {
                return Err(self.misfit(table, options));
            }
            self.ignore(|column| column == first);
            spare -= 1;
        }
        if spare > 0 {
            self.label_is_inferred = label_unknown;
            let column = match label_first {
                true => self.pixels[0],
                false => evidence::label_side(table, &self.pixels)?,
            };
            self.take_label(column);
        }
        Ok(())
    }

    fn misfit(&self, table: &Table, options: &LoadOptions) -> io::Error {
        let (len, line) = (self.pixels.len(), table.first_line);
        let beside = match self.label {
            Some(_) => " beside its label",
            None => "",
        };
        let found = format!("line {line} has {len} values{beside}");
        match options.image_shape {
            Some(shape) => {
                let pixels: usize = shape.iter().product();
                wrong_shape(format!(
                    "{found}, but {} have {pixels} pixels",
                    describe(shape)
                ))
            }
            None => invalid(format!(
                "{found}, which make no square image; set `LoadOptions::image_shape`, or `LoadOptions::index_column` if the first isn't a pixel"
            )),
        }
    }

    /// How the table is read, in one sentence.
    pub(super) fn describe(&self, table: &Table, options: &LoadOptions) -> String {
        let mut sentence = describe_flat(self.shape, options.channels_last);
        match self.label {
            Some(column) => sentence += &format!(", with labels in {}", table.column_name(column)),
            None => sentence += ", without labels",
        }
        if self.is_reordered {
            sentence += "; putting the pixels in the order of the numbers in their names";
        }
        let ignored: Vec<_> = self
            .ignored
            .iter()
            .map(|&column| table.column_name(column))
            .collect();
        if !ignored.is_empty() {
            sentence += &format!("; ignoring {}", listed(&ignored));
        }
        sentence
    }
}

fn shape_for(len: usize, channels: usize, options: &LoadOptions) -> Option<[usize; 3]> {
    match options.image_shape {
        Some(shape) => (shape.iter().product::<usize>() == len).then_some(shape),
        None => square(len, channels),
    }
}

/// The stem that most columns have.
fn common_stem(stems: &[String]) -> Option<&str> {
    let mut counts = HashMap::new();
    stems
        .iter()
        .for_each(|stem| *counts.entry(&**stem).or_insert(0) += 1);
    counts
        .into_iter()
        .find(|&(_, count)| 2 * count > stems.len())
        .map(|(stem, _)| stem)
}

/// The row and column in a name such as `28x27`.
fn grid_position(name: &str) -> Option<[usize; 2]> {
    let (row, column) = name.split_once('x')?;
    Some([row.parse().ok()?, column.parse().ok()?])
}

/// Where a pixel named like `pixel12` or `1x13` comes among the others.
fn position(name: &str) -> Option<[usize; 2]> {
    let number = || {
        name.trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .ok()
    };
    grid_position(name).or_else(|| Some([0, number()?]))
}

/// Columns named `1x1` to `28x28` give the image's height and width.
fn spelled_shape(last_name: &str, len: usize) -> Option<[usize; 3]> {
    let [height, width] = grid_position(last_name)?;
    (height.checked_mul(width) == Some(len)).then_some([1, height, width])
}
