//! Attention, and rotary position embeddings.

use tl_nn::{AttentionOptions, DType, Mode, PadMode, Result, Tensor, scaled_dot_product_attention};

use super::call::Call;
use super::create::positions;
use super::index::take;
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("Attention", 3..=6, attention),
    op("RotaryEmbedding", 3..=4, rotary_embedding),
];

/// `[batch, heads, length, width]`, from that or from `[batch, length, heads * width]`.
fn split_heads(x: &Tensor, heads: Option<usize>) -> Result<Tensor> {
    match (x.shape(), heads) {
        (&[batch, length, all], Some(heads @ 1..)) => x
            .reshape([batch, length, heads, all / heads])?
            .transpose(1, 2),
        (&[_, found, _, _], _) if heads.is_none_or(|heads| heads == 0 || heads == found) => {
            Ok(x.clone())
        }
        (shape, _) => bail!(
            Shape,
            "expected 4 dimensions, or 3 and a number of heads, got shape {shape:?} and {heads:?} heads"
        ),
    }
}

/// Gives a result the layout of the `input` that [`split_heads`] took.
fn join_heads(x: Tensor, input: &Tensor) -> Result<Tensor> {
    if input.ndim() == 3 {
        x.transpose(1, 2)?.flatten(2)
    } else {
        Ok(x)
    }
}

fn attention(spec: &mut Spec) -> Kernel {
    let (query_heads, key_heads) = (spec.get("q_num_heads"), spec.get("kv_num_heads"));
    let (is_causal, scale) = (spec.get_or("is_causal", false), spec.get::<f64>("scale"));
    spec.only("softcap", 0.0);
    // The softmax is never computed in less than f32.
    if spec.dtype("softmax_precision") == Some(DType::F64) {
        spec.refuse("softmax_precision = double");
    }
    // It only affects the fourth output.
    spec.allow("qk_matmul_output_mode");
    spec.gives_outputs(3);
    Box::new(move |call| {
        let with_past = |new: usize, past: usize| {
            let new = split_heads(call.input(new), key_heads)?;
            call.optional(past)
                .map_or(Ok(new.clone()), |past| Tensor::cat(&[past, &new], 2))
        };
        let (query, key, value) = (
            split_heads(call.input(0), query_heads)?,
            with_past(1, 4)?,
            with_past(2, 5)?,
        );
        let (queries, keys) = (query.shape()[2], key.shape()[2]);
        let mut mask = call
            .optional(3)
            .map(|mask| widened(mask, keys))
            .transpose()?;
        let past = call.optional(4).map_or(0, |past| past.shape()[2]);
        if is_causal && past > 0 {
            let last_seen = positions(queries)?.try_add(past as i64)?.unsqueeze(1)?;
            let seen = positions(keys)?.le(last_seen)?;
            mask = Some(match mask {
                Some(mask) => seen.where_cond(&mask, hidden(&mask))?,
                None => seen,
            });
        }
        let options = AttentionOptions::new()
            .attn_mask(mask.as_ref())
            .enable_gqa(true)
            .is_causal(is_causal && past == 0);
        let options = scale.map_or(options, |scale| options.scale(scale));
        let mixed = scaled_dot_product_attention(&query, &key, &value, options, &mut Mode::eval())?;
        Ok(vec![join_heads(mixed, call.input(0))?, key, value])
    })
}

/// The value with which `mask` hides a key.
fn hidden(mask: &Tensor) -> f64 {
    if mask.dtype() == DType::Bool {
        0.0
    } else {
        f64::NEG_INFINITY
    }
}

/// A mask may leave out the last keys, which hides them.
fn widened(mask: &Tensor, keys: usize) -> Result<Tensor> {
    match mask.shape().last() {
        Some(&given) if given != 1 && given < keys => {
            mask.pad_with([0, keys - given], PadMode::Constant(hidden(mask)))
        }
        _ => Ok(mask.clone()),
    }
}

fn rotary_embedding(spec: &mut Spec) -> Kernel {
    let (heads, interleaved) = (spec.get("num_heads"), spec.get_or("interleaved", false));
    let rotated_width = spec
        .get::<usize>("rotary_embedding_dim")
        .filter(|&width| width > 0);
    kernel(move |call| {
        let x = split_heads(call.input(0), heads)?;
        let &[batch, heads, length, width] = x.shape() else {
            unreachable!()
        };
        let half = rotated_width.unwrap_or(width) / 2;
        let (pair_dim, pairs) = if interleaved {
            (4, [half, 2])
        } else {
            (3, [2, half])
        };
        let pairs = x
            .narrow(3, 0, 2 * half)?
            .reshape([batch, heads, length, pairs[0], pairs[1]])?;
        let (real, imaginary) = (pairs.select(pair_dim, 0)?, pairs.select(pair_dim, 1)?);
        let (cos, sin) = (angles(call, 1)?, angles(call, 2)?);
        let turned = [
            real.try_mul(&cos)?.try_sub(imaginary.try_mul(&sin)?)?,
            real.mul_add(&sin, imaginary.try_mul(&cos)?)?,
        ];
        let mut result =
            Tensor::stack(&turned, pair_dim)?.reshape([batch, heads, length, 2 * half])?;
        if 2 * half < width {
            result = Tensor::cat(&[result, x.select(3, 2 * half..)?], 3)?;
        }
        join_heads(result, call.input(0))
    })
}

/// The cosines or sines of each position, for all heads.
fn angles(call: &Call, index: usize) -> Result<Tensor> {
    let table = call.input(index);
    call.optional(3)
        .map_or(Ok(table.clone()), |positions| take(table, 0, positions))?
        .unsqueeze(-3)
}
