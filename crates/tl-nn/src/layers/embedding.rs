//! The lookup table.

use tl_tensor::{DType, Result, Rng, Tensor};

use super::init::check_dtype;
use crate::embedding::check_padding_idx;
use crate::setters::setters;
use crate::{Layer, Mode, Param, embedding, impl_module};

/// A learned vector for each integer, such as a token's number.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let table = Embedding::new(100, 8, &mut Rng::new(0))?;
/// let tokens = Tensor::from_slice(&[5u32, 99, 5, 0, 1, 2], [2, 3])?;
/// assert_eq!(table.predict(&tokens)?.shape(), [2, 3, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embedding {
    weight: Param,
    padding_idx: Option<usize>,
}

impl_module!(Embedding {
    weight,
    padding_idx
});

impl Embedding {
    /// An f32 table of standard normal values.
    pub fn new(num_embeddings: usize, embedding_dim: usize, rng: &mut Rng) -> Result<Self> {
        Self::builder(num_embeddings, embedding_dim).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(num_embeddings: usize, embedding_dim: usize) -> EmbeddingBuilder {
        EmbeddingBuilder {
            shape: [num_embeddings, embedding_dim],
            padding_idx: None,
            dtype: DType::F32,
        }
    }

    /// The number of vectors.
    pub fn num_embeddings(&self) -> usize {
        self.weight.shape()[0]
    }

    /// The length of each vector.
    pub fn embedding_dim(&self) -> usize {
        self.weight.shape()[1]
    }

    /// The table, of shape `[num_embeddings, embedding_dim]`.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The table, to be changed with [`Param::set`].
    pub fn weight_mut(&mut self) -> &mut Param {
        &mut self.weight
    }
}

impl Layer for Embedding {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        embedding(x, &self.weight, self.padding_idx)
    }
}

/// The settings of an [`Embedding`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct EmbeddingBuilder {
    shape: [usize; 2],
    padding_idx: Option<usize>,
    dtype: DType,
}

impl EmbeddingBuilder {
    setters! {
        /// A row that starts as zeros and gets no gradient. Default: none.
        padding_idx: usize = Some;
        /// The floating-point type of the table. Default: f32.
        dtype: DType;
    }

    /// Checks the settings, and draws the table.
    pub fn build(self, rng: &mut Rng) -> Result<Embedding> {
        let Self {
            shape,
            padding_idx,
            dtype,
        } = self;
        check_dtype("Embedding", dtype)?;
        check_padding_idx("Embedding", padding_idx, shape[0])?;
        let mut table = Tensor::randn(shape, dtype, rng)?;
        if let Some(row) = padding_idx {
            table.slice_assign(row, 0)?;
        }
        Ok(Embedding {
            weight: Param::new(table)?,
            padding_idx,
        })
    }
}
