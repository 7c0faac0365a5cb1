//! What [`DataSource`](crate::DataSource) needs of each kind of data set.

use std::path::PathBuf;

use crate::conventions::Conventions;
use crate::notes::Notes;
use crate::{ImageDataset, Images, LoadOptions, Preparation, Result, Split};

/// One way of keeping a data set. Transposing is left to the caller.
pub(crate) trait Form: Send + Sync {
    fn files(&self) -> Vec<PathBuf>;
    fn has_split(&self, split: Split) -> bool;
    fn transposes(&self, options: &LoadOptions) -> bool {
        options.transpose
    }
    /// The preparation that loading applies, if any.
    fn preparation<'a>(&self, _: &'a LoadOptions) -> Option<&'a Preparation> {
        None
    }
    fn load(
        &mut self,
        split: Split,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(ImageDataset, Conventions)>;
    fn load_images(&mut self, options: &LoadOptions, notes: &mut Notes) -> Result<Images>;
}
