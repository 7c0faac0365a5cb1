//! Scaled dot-product attention, as two products around a softmax.

use tl_kernels::internal::AttentionSettings;
use tl_nn::{DType, Result};

use super::call::Call;
use crate::error::bail;
use crate::export::graph::Value;

pub(super) fn attention<'g>(call: &Call<'g>, settings: &AttentionSettings) -> Result<Value<'g>> {
    if settings.dropout.is_some() {
        bail!(
            InvalidArgument,
            "attention with dropout can't be exported; run the model with `Mode::eval()`"
        );
    }
    let (graph, query, rank) = (call.graph, call.input(0), call.rank(0));
    let mut order = Vec::from_iter(0..rank);
    order.swap(rank - 2, rank - 1);
    let mut scores =
        query.binary("MatMul", for_each_head(call, 1).permute(&order)) * settings.scale;
    let hidden = graph.full(&[], f64::NEG_INFINITY, query.dtype);
    let mask = call.optional(3);
    if let Some(mask) = mask {
        scores = scores
            + if mask.dtype == DType::Bool {
                hidden.unless(mask, 0.0)
            } else {
                mask
            };
    }
    if settings.is_causal {
        let size = [0, 1].map(|input| call.shape(input)[rank - 2]);
        scores = scores + hidden.expand(&size).binary("Trilu", graph.size(1));
    }
    let mut weights = scores.unary("Softmax");
    if mask.is_some() {
        // A query that sees no key gets zeros.
        weights = weights.unless(weights.unary("IsNaN"), 0.0);
    }
    Ok(weights.binary("MatMul", for_each_head(call, 2)))
}

/// The keys or the values, with a group's repeated for each of its heads.
fn for_each_head<'g>(call: &Call<'g>, input: usize) -> Value<'g> {
    let Some(dim) = call.rank(0).checked_sub(3) else {
        return call.input(input);
    };
    let (heads, groups) = (call.shape(0)[dim], call.shape(input)[dim]);
    if groups == heads || groups == 1 {
        return call.input(input);
    }
    call.input(input).gather(
        dim,
        call.graph.size(heads).positions() / call.graph.size(heads / groups),
    )
}
