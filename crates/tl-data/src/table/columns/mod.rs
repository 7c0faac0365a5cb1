//! Which columns hold the pixels, and which the label.

mod by_name;
mod by_position;
mod features;

pub(super) use features::REFUSAL;

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;

use super::label::Label;
use super::{Table, names};
use crate::conventions::{Conventions, Side};
use crate::notes::listed;
use crate::shape::{describe_flat, square};
use crate::{LabelColumn, LoadOptions};

/// Fewer columns than an 8×8 image has are more often features than pixels.
pub(super) const FEW_COLUMNS: usize = 64;
/// So many columns that are named alike are pixels, whatever the name.
const MANY_COLUMNS: usize = 256;

pub(super) struct Columns {
    pub pixels: Vec<usize>,
    pub label: Option<Label>,
    /// Whether neither an option nor a usual name says that `label` holds labels.
    pub label_is_inferred: bool,
    pub ignored: Vec<usize>,
    /// How the pixels were put in order, if that isn't the order of the columns.
    reordering: Option<&'static str>,
    pub shape: [usize; 3],
}

/// One attempt to make sense of the columns.
#[derive(Clone, Copy)]
struct Request<'a> {
    table: &'a Table<'a>,
    options: &'a LoadOptions,
    /// The shape that was given, or else that of the training images.
    shape: Option<[usize; 3]>,
    wants_labels: bool,
}

impl Request<'_> {
    /// The image that `len` pixels make. Without a shape, it is square and has `channels`.
    fn shape_for(&self, len: usize, channels: usize) -> Option<[usize; 3]> {
        match self.shape {
            Some(shape) => (shape.iter().product::<usize>() == len).then_some(shape),
            None => square(len, channels),
        }
    }

    fn fits(&self, len: usize) -> Option<[usize; 3]> {
        self.shape_for(len, 1).or(self.shape_for(len, 3))
    }
}

impl Columns {
    /// `wants_labels` only makes the advice in an error fit.
    pub(super) fn of(table: &Table, options: &LoadOptions, wants_labels: bool) -> io::Result<Self> {
        let attempt = |shape| {
            Self::attempt(Request {
                table,
                options,
                shape,
                wants_labels,
            })
        };
        match (options.image_shape, options.expected_shape()) {
            (None, Some(shape)) => attempt(Some(shape)).or_else(|error| match error.kind() {
                io::ErrorKind::InvalidInput => attempt(None).map_err(|_| error),
                _ => Err(error),
            }),
            (given, _) => attempt(given),
        }
    }

    fn attempt(request: Request) -> io::Result<Self> {
        let outline = &request.table.outline;
        let mut columns = Self {
            pixels: (outline.start..outline.width).collect(),
            label: None,
            label_is_inferred: false,
            ignored: Vec::new(),
            reordering: None,
            shape: [0; 3],
        };
        // Options hold for both splits, and Kaggle's test table has nothing but pixels.
        let mut options = Cow::Borrowed(request.options);
        if options.label_column.is_some() && request.shape_for(columns.pixels.len(), 1).is_some() {
            options.to_mut().label_column = Some(LabelColumn::Absent);
        }
        let request = Request {
            options: &options,
            ..request
        };
        let is_matched = columns.go_by_names(request)?;
        if !is_matched {
            let is_dense = columns.sort_by_numbers(&request.table.names, options.legacy_columns);
            columns.check_trained_names(request, is_dense)?;
        }
        let placed = columns.go_by_position(request);
        if request.shape.is_none() && !options.legacy_columns {
            columns.refuse_features(request, placed.is_ok())?;
        }
        placed.map(|()| columns)
    }

    fn take_label(&mut self, label: Label) {
        self.pixels.retain(|&column| !label.uses(column));
        self.label = Some(label);
    }

    fn ignore(&mut self, unwanted: impl Fn(usize) -> bool) {
        self.ignored
            .extend(self.pixels.extract_if(.., |column| unwanted(*column)));
    }

    fn stems(&self, all: &[String]) -> HashSet<String> {
        let own = self.pixels.iter().filter_map(|&column| all.get(column));
        own.map(|name| names::stem(name)).collect()
    }

    /// Whether the pixels have names that are more than numbers.
    fn have_words(&self, all: &[String]) -> bool {
        self.stems(all).iter().any(|stem| !stem.is_empty())
    }

    fn are_named_pixels(&self, all: &[String]) -> bool {
        let is_pixel = |&column: &usize| all.get(column).is_some_and(|name| names::is_pixel(name));
        self.pixels.iter().all(is_pixel)
    }

    /// The column that numbers or names the rows. One with a name of its own comes first.
    pub(super) fn id(&self, table: &Table, options: &LoadOptions) -> Option<usize> {
        let name = |column: usize| table.names.get(column).map_or("", String::as_str);
        let first = Some(table.outline.start).filter(|first| self.ignored.contains(first));
        let is_named =
            |&column: &usize| names::is_index(name(column)) && !names::is_unnamed(name(column));
        let named = self.ignored.iter().copied().find(is_named);
        first
            .filter(|_| options.index_column == Some(true))
            .or(named)
            .or(first)
    }

    /// `trained`, with what this table adds to it.
    pub(super) fn conventions(
        &self,
        table: &Table,
        options: &LoadOptions,
        mut trained: Conventions,
    ) -> Conventions {
        let all = &table.names;
        let own = self.pixels.iter().filter_map(|&column| all.get(column));
        if self.have_words(all) && own.clone().collect::<HashSet<_>>().len() == self.pixels.len() {
            trained.pixel_names = own.cloned().collect();
        }
        let name = self
            .label
            .as_ref()
            .and_then(|label| all.get(label.column()?));
        if let Some(name) = name.filter(|name| !names::stem(name).is_empty()) {
            trained.label_name = Some(name.clone());
        }
        trained.label_side = match options.label_column {
            Some(LabelColumn::First) => Some(Side::First),
            Some(LabelColumn::Last) => Some(Side::Last),
            _ => trained.label_side,
        };
        trained.channels_last = options.flat_channels_last();
        trained
    }

    /// How the table is read, in one sentence.
    pub(super) fn describe(&self, table: &Table, options: &LoadOptions) -> String {
        let mut sentence = describe_flat(self.shape, options.flat_channels_last());
        match &self.label {
            Some(label) => sentence += &format!(", with {}", label.describe(table)),
            None => sentence += ", without labels",
        }
        if let Some(order) = self.reordering {
            sentence += &format!("; putting the pixels in the order of {order}");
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

/// Such as `1x16x20`.
fn spell([channels, height, width]: [usize; 3]) -> String {
    format!("{channels}x{height}x{width}")
}
