//! What a network learns from or is scored on: images, or the rows of a table of features.

use anyhow::Result;
use tl_data::{FeatureEncoder, FeatureTable, ImageDataset};
use tl_nn::prelude::{DType, Tensor};

use crate::memory;

pub struct Samples {
    pub inputs: Inputs,
    /// Renumbered, once the samples are fitted to a network's classes.
    pub labels: Vec<u32>,
    pub class_names: Vec<String>,
    /// For held-out images, where each was among all.
    pub source_rows: Option<Vec<u32>>,
}

pub enum Inputs {
    Images(ImageDataset),
    Features(Box<Features>),
}

/// A table, as an encoder reads it.
pub struct Features {
    pub table: FeatureTable,
    pub encoder: FeatureEncoder,
    pub values: Tensor,
}

impl Features {
    pub fn new(table: FeatureTable, encoder: &FeatureEncoder) -> tl_data::Result<Self> {
        Ok(Self {
            values: encoder.values(&table)?,
            table,
            encoder: encoder.clone(),
        })
    }

    /// Encoded in f64, so that a small spread around a large mean survives.
    pub fn batch(&self, rows: &[usize], dtype: DType) -> Result<Tensor> {
        let values = self
            .values
            .index_select(0, &integers(rows, |row| row as i64)?)?;
        Ok(self.encoder.encode(&values)?.to_dtype(dtype)?)
    }
}

impl Samples {
    pub fn new(inputs: Inputs) -> Result<Self> {
        let (labels, class_names) = match &inputs {
            Inputs::Images(set) => (set.labels(), set.class_names()),
            Inputs::Features(rows) => (rows.table.labels(), rows.table.class_names()),
        };
        memory::check_room(size_of_val(labels))?;
        Ok(Self {
            labels: labels.into(),
            class_names: class_names.into(),
            source_rows: None,
            inputs,
        })
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn images(&self) -> Option<&ImageDataset> {
        match &self.inputs {
            Inputs::Images(set) => Some(set),
            Inputs::Features(_) => None,
        }
    }

    pub fn encoder(&self) -> Option<&FeatureEncoder> {
        match &self.inputs {
            Inputs::Images(_) => None,
            Inputs::Features(rows) => Some(&rows.encoder),
        }
    }

    /// Channels, height and width. Features count as one row of pixels.
    pub fn shape(&self) -> [usize; 3] {
        match &self.inputs {
            Inputs::Images(set) => set.image_shape(),
            Inputs::Features(rows) => [1, 1, rows.encoder.width()],
        }
    }

    /// What messages call them.
    pub fn noun(&self) -> &'static str {
        self.images().map_or("rows", |_| "images")
    }

    /// The inputs and the labels of these rows.
    pub fn batch(&self, rows: &[usize], dtype: DType) -> Result<(Tensor, Tensor)> {
        let inputs = match &self.inputs {
            Inputs::Images(set) => set.batch(rows, dtype)?.0,
            Inputs::Features(features) => features.batch(rows, dtype)?,
        };
        Ok((inputs, integers(rows, |row| self.labels[row].into())?))
    }

    /// How the user finds a sample again: by its file, its id, its line, or its row counting from 0.
    pub fn origin(&self, row: usize) -> String {
        let named = |column: Option<&str>, id: &str| match column {
            Some(column) => format!("{column} {id}"),
            None if id.parse::<f64>().is_ok() => format!("id {id}"),
            None => id.to_owned(),
        };
        match &self.inputs {
            Inputs::Images(set) => match (set.id(row), &self.source_rows) {
                (Some(id), _) => named(None, id),
                (None, Some(rows)) => format!("row {}", rows[row]),
                (None, None) => format!("row {row}"),
            },
            Inputs::Features(rows) => {
                let line = format!("line {}", rows.table.line(row).unwrap_or(0));
                match rows.table.id(row) {
                    Some(id) => format!("{line} ({})", named(rows.table.id_column(), id)),
                    None => line,
                }
            }
        }
    }
}

/// Takes nothing from the heap, since it is called in every step.
fn integers(rows: &[usize], value: impl Fn(usize) -> i64) -> Result<Tensor> {
    let mut tensor = Tensor::zeros([rows.len()], DType::I64)?;
    for (slot, &row) in tensor.as_mut_slice()?.iter_mut().zip(rows) {
        *slot = value(row);
    }
    Ok(tensor)
}
