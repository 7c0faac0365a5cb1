//! Collects all that a file needs and this crate lacks, so that one error can list it.

use std::collections::BTreeMap;
use std::fmt::Display;

use tl_nn::Result;

use crate::error::bail;

/// Each missing feature, with the first place that uses it and the number of others.
#[derive(Default)]
pub(super) struct Unsupported(BTreeMap<String, (String, usize)>);

impl Unsupported {
    pub fn add(&mut self, feature: impl Display, place: impl Display) {
        let entry = self.0.entry(feature.to_string());
        entry
            .and_modify(|(_, others)| *others += 1)
            .or_insert_with(|| (place.to_string(), 0));
    }

    pub fn into_result(self) -> Result<()> {
        const MOST_LINES: usize = 200;
        if self.0.is_empty() {
            return Ok(());
        }
        let line = |(feature, (place, others)): (&String, &(String, usize))| match others {
            0 => format!("\n  {feature}, in {place}"),
            _ => format!("\n  {feature}, in {place} and {others} more"),
        };
        let mut list: String = self.0.iter().take(MOST_LINES).map(line).collect();
        if self.0.len() > MOST_LINES {
            list += &format!("\n  and {} more", self.0.len() - MOST_LINES);
        }
        bail!(
            Format,
            "the model needs what tl-onnx doesn't support:{list}"
        )
    }
}
