//! What images were called in their source.

use std::io;

use crate::Result;
use crate::error::read_error;
use crate::texts::Texts;

/// One for each image: a picture's path, or a cell of a table's index column.
#[derive(Clone, Default)]
pub(crate) struct Ids {
    /// The name of that column, if it has one.
    pub column: Option<String>,
    pub texts: Texts,
}

impl Ids {
    pub(crate) fn collect(
        column: Option<String>,
        ids: impl Iterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut texts = Texts::default();
        let pushed: io::Result<()> = ids.into_iter().try_for_each(|id| texts.push(id.as_ref()));
        pushed.map_err(|error| read_error("the names of the images", error))?;
        Ok(Self { column, texts })
    }

    pub(crate) fn subset(&self, rows: &[usize]) -> Result<Self> {
        let ids = rows.iter().filter_map(|&row| self.texts.get(row));
        Self::collect(self.column.clone(), ids)
    }
}
