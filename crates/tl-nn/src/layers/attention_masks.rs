//! The masks of the attention layers.

use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use super::multihead_attention::NAME;
use crate::attention::additive;
use crate::setters::setters;

/// What the queries of a [`MultiheadAttention`](crate::MultiheadAttention) or a transformer layer may not
/// see. All that are set hold together.
///
/// As in PyTorch, a bool here is true where attention is **forbidden**, which is the opposite of
/// [`AttentionOptions::attn_mask`](crate::AttentionOptions::attn_mask). Floats are added to the scores.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AttentionMasks<'a> {
    attn_mask: Option<&'a Tensor>,
    key_padding_mask: Option<&'a Tensor>,
    pub(super) is_causal: bool,
}

impl<'a> AttentionMasks<'a> {
    /// No masks.
    pub fn new() -> Self {
        Self::default()
    }

    /// A mask of `[queries, keys]` or `[batch * heads, queries, keys]`, or `None`.
    pub fn attn_mask(self, attn_mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self {
            attn_mask: attn_mask.into(),
            ..self
        }
    }

    /// A mask of `[batch, keys]`, or `[keys]` without a batch, or `None`.
    pub fn key_padding_mask(self, key_padding_mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self {
            key_padding_mask: key_padding_mask.into(),
            ..self
        }
    }

    setters! {
        /// Whether query `i` sees only the keys `0..=i`. This needs no `attn_mask`. Default: no.
        is_causal: bool;
    }

    /// Both masks as one additive mask, for a `query` and `key` of `[(batch), heads, length, width]`.
    pub(super) fn merged(&self, query: &Tensor, key: &Tensor) -> Result<Option<Tensor>> {
        let (rank, dtype) = (query.ndim(), query.dtype());
        let (batch, keys) = (&query.shape()[..rank - 3], key.shape()[rank - 2]);
        let (samples, heads) = (batch.iter().product(), query.shape()[rank - 3]);
        let (all_heads, queries) = (samples * heads, query.shape()[rank - 2]);

        let attention = self.attn_mask.map(|mask| {
            let (shared, each) = ([queries, keys], [all_heads, queries, keys]);
            if mask.shape() != shared && mask.shape() != each {
                let found = mask.shape();
                let message = format_args!(
                    "{NAME}: expected an attn_mask of shape {shared:?} or {each:?}, got {found:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
            let terms = to_terms("an attn_mask", mask, dtype)?;
            match mask.ndim() {
                2 => Ok(terms),
                _ => terms.reshape(&[samples, heads, queries, keys][4 - rank..]),
            }
        });
        let padding = self.key_padding_mask.map(|mask| {
            let (expected, found) = (&[samples, keys][4 - rank..], mask.shape());
            if found != expected {
                let message = format_args!(
                    "{NAME}: expected a key_padding_mask of shape {expected:?}, got {found:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
            let terms = to_terms("a key_padding_mask", mask, dtype)?;
            terms.reshape(&[samples, 1, 1, keys][4 - rank..])
        });
        match (attention.transpose()?, padding.transpose()?) {
            (Some(attention), Some(padding)) => attention.try_add(padding).map(Some),
            (attention, padding) => Ok(attention.or(padding)),
        }
    }
}

/// What `mask` adds to the scores of inputs of `dtype`.
fn to_terms(name: &str, mask: &Tensor, dtype: DType) -> Result<Tensor> {
    let wide = if dtype == DType::F64 {
        dtype
    } else {
        DType::F32
    };
    match mask.dtype() {
        DType::Bool => additive(mask, wide),
        float if float.is_floating_point() => mask.to_dtype(wide),
        found => {
            let message = format_args!(
                "{NAME}: expected {name} of bools or floats, got {found}; convert with `to_dtype`"
            );
            Err(Error::new(ErrorKind::DType, message))
        }
    }
}
