//! Placing the remaining columns by their number and order.

use std::io;

use super::{Columns, Request, spell};
use crate::LabelColumn;
use crate::conventions::Side;
use crate::error::{invalid, refuse, wrong_shape};
use crate::shape::{describe, oblong};
use crate::table::label::Label;
use crate::table::{evidence, names};

/// The most columns at the end of a row that are tried as a one-hot label.
const MAX_ONE_HOT: usize = 1000;

impl Columns {
    /// The columns that are left are an image, perhaps with an index before and a label beside it.
    pub(super) fn go_by_position(&mut self, request: Request) -> io::Result<()> {
        let Request { table, options, .. } = request;
        let unplaced = |wanted| self.label.is_none() && options.label_column == wanted;
        let (label_first, label_unknown) = (unplaced(Some(LabelColumn::First)), unplaced(None));
        let (len, labels) = (self.pixels.len(), usize::from(label_first || label_unknown));
        // A column with a name of its own is no index just because its values all differ.
        let may_have_index = options.index_column.is_none()
            && (options.legacy_columns || self.stems(&table.names).len() <= 1);
        let fits = |channels| {
            let mut spares = usize::from(label_first)..=labels + usize::from(may_have_index);
            spares.find_map(|spare| {
                Some((spare, request.shape_for(len.checked_sub(spare)?, channels)?))
            })
        };
        let spelled = self
            .spelled_shape(&table.names)
            .filter(|_| request.shape.is_none() && !label_first);
        let mut fit = (spelled.map(|shape| (0, shape))).or(fits(1)).or(fits(3));
        if let Some((spare, shape)) = fit.filter(|&(spare, _)| spare > labels) {
            let first = self.pixels[0];
            fit = evidence::is_index(table, first)?.then_some((spare - 1, shape));
            self.ignore(|column| fit.is_some() && column == first);
        }
        let Some((spare, shape)) = fit else {
            return match label_unknown && self.take_one_hot(request)? {
                true => Ok(()),
                false => Err(self.misfit(request, labels)),
            };
        };
        self.shape = shape;
        if spare > 0 {
            self.label_is_inferred = label_unknown;
            let side = match label_first {
                true => Side::First,
                false => evidence::label_side(table, &self.pixels, options.conventions.label_side)?,
            };
            let at = if side == Side::First {
                0
            } else {
                self.pixels.len() - 1
            };
            self.take_label(Label::Column(self.pixels[at]));
        }
        Ok(())
    }

    /// Columns named `1x1` to `28x28` give the image's height and width.
    fn spelled_shape(&self, all: &[String]) -> Option<[usize; 3]> {
        let [height, width] = names::grid_position(all.get(*self.pixels.last()?)?)?;
        (height.checked_mul(width) == Some(self.pixels.len())).then_some([1, height, width])
    }

    /// Takes the fewest columns at the end that are one-hot and leave an image, if there are such.
    fn take_one_hot(&mut self, request: Request) -> io::Result<bool> {
        let (table, len) = (request.table, self.pixels.len());
        for pixels in (len / 2..len.saturating_sub(1)).rev().take(MAX_ONE_HOT) {
            let Some(shape) = request.fits(pixels) else {
                continue;
            };
            let (label, first) = (Label::one_hot(&self.pixels[pixels..]), self.pixels[pixels]);
            if !evidence::has_labels(table, &label)? {
                continue;
            }
            // After a spare first column, the blank last pixel would pass for class 0.
            if request.shape.is_none() && !evidence::is_ever_set(table, first)? {
                refuse!(
                    "its rows end in one-hot labels, but none marks {}; if that is class 0 and no pixel, set `LoadOptions::image_shape` to {}",
                    table.column_name(first),
                    spell(shape)
                );
            }
            self.shape = shape;
            self.take_label(label);
            return Ok(true);
        }
        Ok(false)
    }

    /// The error for rows that make no image. `labels` is how many of the columns may be a label.
    fn misfit(&self, request: Request, labels: usize) -> io::Error {
        let (len, line) = (self.pixels.len(), request.table.first_line);
        let beside = self.label.as_ref().map_or("", |_| " beside its label");
        let found = format!("line {line} has {len} values{beside}");
        if let Some(shape) = request.shape {
            let pixels: usize = shape.iter().product();
            return wrong_shape(format!(
                "{found}, but {} have {pixels} pixels",
                describe(shape)
            ));
        }
        let rest = len.saturating_sub(labels);
        // With an image in each column, or no labels, a shape wouldn't make the table trainable.
        let has_label = |_: &[usize; 3]| {
            let is_unknown = labels > 0 && request.options.label_column.is_none();
            !is_unknown || evidence::label_side(request.table, &self.pixels, None).is_ok()
        };
        let advice = if request.options.index_column.is_none()
            && request.fits(rest.saturating_sub(1)).is_some()
        {
            let first = request.table.column_name(self.pixels[0]);
            format!(
                "; if {first} is neither a pixel nor the label, set `LoadOptions::index_column`"
            )
        } else if let Some(shape) = oblong(len)
            .filter(|_| !request.wants_labels)
            .or_else(|| oblong(rest).filter(has_label))
        {
            format!(
                "; if they are pixels, set `LoadOptions::image_shape`, for example to {}",
                spell(shape)
            )
        } else {
            "; a row holds one image, with at most a label and an index beside it".into()
        };
        invalid(format!("{found}, which make no square image{advice}"))
    }
}
