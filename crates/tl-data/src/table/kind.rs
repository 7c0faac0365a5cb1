//! Which reader a table is for.

use super::columns::{Columns, FEW_COLUMNS, REFUSAL};
use super::{Table, names};
use crate::LoadOptions;
use crate::input::{Input, Kind};

/// Whether `input` is text whose columns make no image, and aren't meant to. A table of pixels with
/// a fault stays one, so that the fault is reported.
pub(crate) fn holds_features(input: &Input, options: &LoadOptions) -> bool {
    let kind = input.open().and_then(|mut stream| stream.kind());
    let is_for_pixels = options.image_shape.is_some()
        || options.pixel_range.is_some()
        || options.channels_last.is_some()
        || options.transpose;
    if !matches!(kind, Ok(Kind::Text)) || is_for_pixels {
        return false;
    }
    if !(options.categorical.is_empty() && options.ignore_columns.is_empty()) {
        return true;
    }
    let table = match Table::open(input, options) {
        Ok(table) => table,
        // With words in most cells, a table has no rows that could be images.
        Err(_) => {
            return super::Dialect::of(input, 1 << 20)
                .is_ok_and(|dialect| dialect.numbers < FEW_COLUMNS);
        }
    };
    let Err(error) = Columns::of(&table, options, true) else {
        return false;
    };
    let count = |test: fn(&str) -> bool| table.names.iter().filter(|name| test(name)).count();
    let width = table.outline.width;
    let has_words = 2 * count(|name| !names::stem(name).is_empty()) > width;
    let has_pixels = 2 * count(names::is_pixel) > width;
    error.to_string().starts_with(REFUSAL) || !has_pixels && (has_words || width < FEW_COLUMNS)
}
