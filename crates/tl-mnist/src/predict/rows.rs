//! The samples of one file, which need no labels.

use std::path::Path;

use anyhow::Result;
use tl_data::Images;
use tl_nn::prelude::{DType, Tensor};

use super::answers::Id;
use crate::data::Features;

pub enum Rows {
    /// The image that one picture became.
    Picture(Images),
    Images(Images),
    Features(Box<Features>),
}

impl Rows {
    pub fn len(&self) -> usize {
        match self {
            Self::Picture(images) | Self::Images(images) => images.len(),
            Self::Features(features) => features.table.len(),
        }
    }

    pub fn batch(&self, rows: &[usize], dtype: DType) -> Result<Tensor> {
        match self {
            Self::Picture(images) | Self::Images(images) => Ok(images.batch(rows, dtype)?),
            Self::Features(features) => features.batch(rows, dtype),
        }
    }

    pub fn id(&self, path: &Path, row: usize) -> Id {
        let own = match self {
            Self::Picture(_) => return Id::Picture(path.into()),
            Self::Images(images) => images.id(row),
            Self::Features(features) => features.table.id(row),
        };
        own.map_or(Id::Counted, |id| Id::Own(id.into()))
    }

    pub fn id_column(&self) -> Option<&str> {
        match self {
            Self::Picture(images) | Self::Images(images) => images.id_column(),
            Self::Features(features) => features.table.id_column(),
        }
    }
}
