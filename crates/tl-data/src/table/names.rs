//! What the names in a header say about the columns.

use std::collections::HashMap;

const LABEL_STEMS: [&str; 9] = [
    "label", "labels", "class", "classes", "target", "targets", "y", "digit", "category",
];
const INDEX_STEMS: [&str; 12] = [
    "index", "idx", "id", "imageid", "rowid", "row", "unnamed", "level", "file", "filename",
    "path", "filepath",
];

/// The letters of a column's name, which all columns of pixels share.
pub(super) fn stem(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| !c.is_alphabetic(), "")
}

/// The stem that most columns have.
pub(super) fn common_stem(stems: &[String]) -> Option<&str> {
    let mut counts = HashMap::new();
    stems
        .iter()
        .for_each(|stem| *counts.entry(&**stem).or_insert(0) += 1);
    counts
        .into_iter()
        .find(|&(_, count)| 2 * count > stems.len())
        .map(|(stem, _)| stem)
}

pub(super) fn is_label(name: &str) -> bool {
    LABEL_STEMS.contains(&&*stem(name))
}

pub(super) fn is_index(name: &str) -> bool {
    INDEX_STEMS.contains(&&*stem(name))
}

/// Whether it is empty, or what pandas makes of an empty one.
pub(super) fn is_unnamed(name: &str) -> bool {
    name.is_empty() || stem(name) == "unnamed"
}

/// Whether it is like `pixel12`, `px12`, `p12` or `1x13`.
pub(super) fn is_pixel(name: &str) -> bool {
    let stem = stem(name);
    stem.contains("pix") || matches!(&*stem, "px" | "p") || grid_position(name).is_some()
}

/// The row and column in a name such as `28x27`.
pub(super) fn grid_position(name: &str) -> Option<[usize; 2]> {
    let (row, column) = name.split_once('x')?;
    Some([row.parse().ok()?, column.parse().ok()?])
}

/// Where a column named like `pixel12`, `pixel_0_7` or `1x13` comes among the others.
pub(super) fn position(name: &str) -> Option<[usize; 2]> {
    let runs = name.split(|c: char| !c.is_ascii_digit());
    let mut numbers = runs.filter(|run| !run.is_empty()).map(str::parse);
    match (numbers.next()?.ok()?, numbers.next(), numbers.next()) {
        (only, None, _) => Some([0, only]),
        (row, Some(column), None) => Some([row, column.ok()?]),
        _ => None,
    }
}

/// Whether `positions`, which are sorted and differ, leave none out.
pub(super) fn are_dense(positions: &[[usize; 2]]) -> bool {
    let span = |axis: usize| {
        let along = positions.iter().map(|position| position[axis]);
        (along.clone().max()? - along.min()?).checked_add(1)
    };
    span(0)
        .zip(span(1))
        .and_then(|(rows, columns)| rows.checked_mul(columns))
        == Some(positions.len())
}
