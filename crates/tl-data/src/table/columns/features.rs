//! Telling a table of features from one of pixels.

use std::io;

use super::{Columns, FEW_COLUMNS, Request, spell};
use crate::error::refuse;
use crate::pixels::DIM;
use crate::shape::oblong;
use crate::table::{evidence, names};

impl Columns {
    /// Refuses a table of features, whose number may happen to be that of an image's pixels.
    pub(super) fn refuse_features(&self, request: Request, is_placed: bool) -> io::Result<()> {
        let (table, all, len) = (request.table, &request.table.names, self.pixels.len());
        if self.are_named_pixels(all) {
            return Ok(());
        }
        let stems = self.stems(all);
        let is_numbered = |&column: &usize| names::position(&all[column]).is_some();
        let is_colour =
            stems.len() == 3 && len.is_multiple_of(3) && self.pixels.iter().all(is_numbered);
        let has_feature_names =
            (stems.len() > 1 && !is_colour) || (len < FEW_COLUMNS && self.have_words(all));
        if !has_feature_names && len >= FEW_COLUMNS {
            return Ok(());
        }
        // Until the columns are placed, an index and a label may be among them.
        let sure = if is_placed {
            &self.pixels[..]
        } else {
            self.pixels
                .get(2..len.saturating_sub(1))
                .unwrap_or_default()
        };
        let (brightest, has_range) = (
            evidence::brightest_pixel(table, sure)?,
            request.options.pixel_range.is_some(),
        );
        let is_like_pixels = brightest.is_some_and(|peak| peak <= 1.0 || peak >= DIM.into());
        if !has_feature_names && (has_range || is_like_pixels) {
            return Ok(());
        }
        let cause = match has_feature_names {
            true => format!(
                "columns such as {:?} aren't named as pixels are",
                all[self.pixels[0]]
            ),
            false => format!("its {len} columns are few, and their values are unlike pixels"),
        };
        let shape = if is_placed {
            Some(self.shape)
        } else {
            oblong(len).filter(|_| self.label.is_some())
        };
        let advice = match shape.filter(|_| has_range || brightest.is_some()) {
            Some(shape) => format!(
                "; if they are pixels after all, set `LoadOptions::image_shape`, for example to {}",
                spell(shape)
            ),
            None => String::new(),
        };
        refuse!("it seems to be a table of features, and only images are read: {cause}{advice}")
    }
}
