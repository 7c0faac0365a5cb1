//! Telling a table of features from one of pixels.

use std::io;

use super::{Columns, FEW_COLUMNS, MANY_COLUMNS, Request, spell};
use crate::conventions::DIM;
use crate::error::refuse;
use crate::shape::oblong;
use crate::table::{evidence, names};

pub(in crate::table) const REFUSAL: &str = "it seems to be a table of features, and not of images";

impl Columns {
    /// Refuses a table of features, whose number may happen to be that of an image's pixels.
    pub(super) fn refuse_features(&self, request: Request, is_placed: bool) -> io::Result<()> {
        let (all, len) = (&request.table.names, self.pixels.len());
        let (is_few, has_words) = (len < FEW_COLUMNS, self.have_words(all));
        let has_feature_names = self.have_unlike_names(all) || (is_few && has_words);
        let is_in_doubt = has_feature_names || is_few || (has_words && len < MANY_COLUMNS);
        if !is_in_doubt || self.are_named_pixels(all) {
            return Ok(());
        }
        // Until the columns are placed, an index and a label may be among them.
        let inner = self
            .pixels
            .get(2..len.saturating_sub(1))
            .unwrap_or_default();
        let brightest =
            evidence::brightest_pixel(request.table, if is_placed { &self.pixels } else { inner })?;
        let has_range = request.options.pixel_range.is_some();
        let is_like_pixels =
            brightest.is_some_and(|peak| !is_few || peak <= 1.0 || peak >= DIM.into());
        let cause = match has_feature_names {
            true => format!(
                "columns such as {:?} aren't named as pixels are",
                all[self.pixels[0]]
            ),
            false if has_range || is_like_pixels => return Ok(()),
            false => format!("the values in its {len} columns are unlike pixels"),
        };
        let shape = match is_placed {
            true => Some(self.shape),
            false => self.label.as_ref().and(oblong(len)),
        };
        // A shape would make pixels of the outer columns too.
        let all_fit =
            has_range || evidence::brightest_pixel(request.table, &self.pixels)?.is_some();
        let option = match shape {
            Some(shape) if all_fit => {
                format!(
                    "`LoadOptions::image_shape`, for example to {}",
                    spell(shape)
                )
            }
            _ if is_placed && !is_few && !has_feature_names => "`LoadOptions::pixel_range`".into(),
            _ => refuse!("{REFUSAL}: {cause}"),
        };
        refuse!("{REFUSAL}: {cause}; if they are pixels after all, set {option}")
    }

    /// Whether the names differ in more than their numbers, or than a letter for each colour.
    fn have_unlike_names(&self, all: &[String]) -> bool {
        let is_numbered = |&column: &usize| names::position(&all[column]).is_some();
        match self.stems(all).len() {
            0 | 1 => false,
            3 => !(self.pixels.len().is_multiple_of(3) && self.pixels.iter().all(is_numbered)),
            _ => true,
        }
    }
}
