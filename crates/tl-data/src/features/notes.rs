//! Telling the user how an encoder reads a table.

use super::encoding::Encoding;
use super::{FeatureEncoder, FeatureTable, File};
use crate::cell;
use crate::notes::listed;

pub(super) fn of(encoder: &FeatureEncoder, table: &FeatureTable) -> Vec<String> {
    let File {
        input,
        sheet,
        roles,
        ..
    } = &*table.file;
    let quoted = |text: &str| cell::excerpt(text.as_bytes());
    let name = |column: usize| quoted(&sheet.names[column]);
    let (mut numbers, mut categories, mut oddities) = (0, Vec::new(), Vec::new());
    let mut is_used = vec![false; sheet.names.len()];
    for (own, encoding) in encoder.columns().iter().zip(&encoder.encodings) {
        let Some(column) = sheet.find(own) else {
            continue;
        };
        is_used[column] = true;
        let mut unknown = table
            .cells(column)
            .filter(|cell| encoding.value(cell).is_none());
        let oddity = match (encoding, unknown.next()) {
            (Encoding::Categories(_), Some(first)) => Some(format!(
                "is a category that the model doesn't know, such as {},",
                quoted(first)
            )),
            (Encoding::Number { .. }, Some(_)) => Some("is missing, and taken as the mean,".into()),
            (_, None) => None,
        };
        let (count, len) = (1 + unknown.count(), table.len());
        oddities
            .extend(oddity.map(|what| format!("{} {what} in {count} of {len} rows", name(column))));
        match encoding {
            Encoding::Categories(_) => categories.push(name(column)),
            Encoding::Number { .. } => numbers += 1,
        }
    }
    let mut parts = Vec::new();
    let plural = if numbers == 1 { "" } else { "s" };
    parts.extend((numbers > 0).then(|| format!("{numbers} column{plural} of numbers")));
    parts
        .extend((!categories.is_empty()).then(|| format!("categories in {}", listed(&categories))));
    parts.extend(
        roles
            .label
            .map(|column| format!("labels in {}", name(column))),
    );
    parts.extend(roles.id.map(|column| match table.id_column() {
        Some(_) => format!("ids in {}", name(column)),
        None => format!("ids in column {}", column + 1),
    }));
    let is_left =
        |&column: &usize| !is_used[column] && ![roles.label, roles.id].contains(&Some(column));
    let left = Vec::from_iter((0..sheet.names.len()).filter(is_left).map(name));
    parts.extend((!left.is_empty()).then(|| format!("not using {}", listed(&left))));
    let sentences = [parts.join("; ")].into_iter().chain(oddities);
    sentences
        .map(|sentence| format!("{}: {sentence}", input.name))
        .collect()
}
