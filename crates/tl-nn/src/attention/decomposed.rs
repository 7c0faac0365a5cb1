//! Attention in ordinary tensor ops, which holds all its weights at once.

use std::borrow::Cow;

use tl_kernels::internal::AttentionSettings;
use tl_tensor::{DType, KeepDim, Result, Tensor};

use super::{heads, last_two};

/// The weights before dropout: `[.., queries, keys]`.
pub(super) fn weights(
    query: &Tensor,
    key: &Tensor,
    mask: Option<&Tensor>,
    settings: &AttentionSettings,
) -> Result<Tensor> {
    let key = repeat_heads(key, heads(query))?.transpose(-1, -2)?;
    let mut scores = query.try_mul(settings.scale)?.matmul(&key)?;
    if let Some(mask) = mask {
        scores = match mask.dtype() {
            DType::Bool => scores.try_add(additive(&mask.logical_not()?, scores.dtype())?)?,
            _ => scores.try_add(mask)?,
        };
    }
    if settings.is_causal {
        let positions = |len: usize| Tensor::arange(0, len as i64, 1, DType::I64);
        let [queries, keys] = last_two(scores.shape());
        let later = positions(keys)?.gt(positions(queries)?.unsqueeze(1)?)?;
        scores = scores.masked_fill(&later, f64::NEG_INFINITY)?;
    }
    if mask.is_none() || scores.numel() == 0 {
        return scores.softmax(-1);
    }
    // The softmax of a query that sees no key would be NaN, and so would its gradient.
    let sees_none = scores.detach().amax(KeepDim(-1))?.eq(f64::NEG_INFINITY)?;
    let weights = scores.masked_fill(&sees_none, 0)?.softmax(-1)?;
    weights.masked_fill(&sees_none, 0)
}

/// The weighted sums of the values.
pub(super) fn mix(weights: &Tensor, value: &Tensor) -> Result<Tensor> {
    weights.matmul(&*repeat_heads(value, heads(weights))?)
}

/// −∞ where `forbidden` is true, and 0 elsewhere.
pub(crate) fn additive(forbidden: &Tensor, dtype: DType) -> Result<Tensor> {
    Tensor::zeros(forbidden.shape(), dtype)?.masked_fill(forbidden, f64::NEG_INFINITY)
}

/// Grouped keys or values, with a copy for each of `query_heads`.
fn repeat_heads(grouped: &Tensor, query_heads: usize) -> Result<Cow<'_, Tensor>> {
    let groups = heads(grouped);
    if groups == query_heads || groups == 1 {
        return Ok(Cow::Borrowed(grouped));
    }
    let each = Tensor::arange(0, groups as i64, 1, DType::I64)?.unsqueeze(1)?;
    let index = each.expand([groups, query_heads / groups])?.flatten(0)?;
    grouped.index_select(-3, &index).map(Cow::Owned)
}
