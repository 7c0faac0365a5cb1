//! Scaled dot-product attention: its arguments and their checks.

mod decomposed;
mod table;

use std::borrow::Cow;

use tl_kernels::internal::{AttentionSettings, HashedDropout, Op, Shape};
use tl_tensor::internal::{broadcast_shape, draw_seed, follows_torch, is_half, not_float};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

pub(crate) use decomposed::additive;

use crate::check::{self, Allowed};
use crate::precision::widen;
use crate::setters::setters;
use crate::{Mode, dropout};

const OP: &str = "scaled_dot_product_attention";

/// The settings of [`scaled_dot_product_attention`]. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct AttentionOptions<'a> {
    attn_mask: Option<&'a Tensor>,
    dropout_p: f64,
    is_causal: bool,
    scale: Option<f64>,
    enable_gqa: bool,
}

impl<'a> AttentionOptions<'a> {
    /// The defaults: every query sees every key.
    pub fn new() -> Self {
        Self::default()
    }

    /// A mask that broadcasts to `[.., queries, keys]`, or `None`. Bools are true where a query **may**
    /// see a key. Floats are added to the scores, and can have a gradient.
    pub fn attn_mask(self, attn_mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self {
            attn_mask: attn_mask.into(),
            ..self
        }
    }

    setters! {
        /// The probability of dropping each attention weight in [training](Mode::train). Default: 0.
        dropout_p: f64;
        /// Whether query `i` sees only the keys `0..=i`, whatever their number. This holds in addition to
        /// any mask. Default: no.
        is_causal: bool;
        /// The factor of the scores. Default: 1/√`width`.
        scale: f64 = Some;
        /// Grouped-query attention: whether the key and value may have fewer heads than the query, each
        /// for as many consecutive query heads. Default: no.
        enable_gqa: bool;
    }
}

/// `softmax(scale · query · keyᵀ + mask) · value`, recorded for autograd.
///
/// The query is `[.., heads, queries, width]`, the key `[.., heads, keys, width]`, the value
/// `[.., heads, keys, value width]` and the result `[.., heads, queries, value width]`. All dimensions
/// before the last two are optional, and broadcast. A query that may see no key gets zeros.
///
/// Both passes take memory in proportion to the lengths, not to their product. The exceptions are a
/// mask's gradient, and dropout with [`Rng::torch`](crate::Rng::torch), which draws PyTorch's whole mask.
///
/// ```
/// use tl_nn::prelude::*;
///
/// // 2 samples of 10 positions, projected to a query, key and value of 4 heads each.
/// let packed = Tensor::randn([2, 10, 3 * 32], DType::F32, &mut Rng::new(0))?;
/// let heads = packed.reshape([2, 10, 3 * 4, 8])?.transpose(1, 2)?.chunk(3, 1)?;
/// let causal = AttentionOptions::new().is_causal(true);
/// let mixed = scaled_dot_product_attention(&heads[0], &heads[1], &heads[2], causal, &mut Mode::eval())?;
/// assert_eq!(mixed.transpose(1, 2)?.flatten(2)?.shape(), [2, 10, 32]);
/// # Ok::<(), Error>(())
/// ```
pub fn scaled_dot_product_attention(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: AttentionOptions<'_>,
    mode: &mut Mode<'_>,
) -> Result<Tensor> {
    let mut checked = Checked::new([query, key, value], options)?;
    let rng = mode.rng().filter(|_| options.dropout_p > 0.0);
    let is_empty = checked.inputs.iter().any(|input| input.numel() == 0);
    let output = if is_empty || rng.as_deref().is_some_and(follows_torch) {
        checked.with_weights(options.dropout_p, mode)?.0
    } else {
        checked.settings.dropout = rng.map(|rng| HashedDropout {
            p: options.dropout_p,
            seed: draw_seed(rng),
        });
        let [query, key, value] = checked.inputs.each_ref().map(|input| Some(&**input));
        let inputs = [query, key, value, checked.mask.as_deref()];
        table::ATTENTION.apply(Op::Attention(checked.settings), inputs)?
    };
    output.to_dtype(query.dtype())
}

/// [`scaled_dot_product_attention`] by way of all its weights, which it returns too.
pub(crate) fn attention_with_weights(
    inputs: [&Tensor; 3],
    options: AttentionOptions<'_>,
    mode: &mut Mode<'_>,
) -> Result<(Tensor, Tensor)> {
    let (output, weights) = Checked::new(inputs, options)?.with_weights(options.dropout_p, mode)?;
    let dtype = inputs[0].dtype();
    Ok((output.to_dtype(dtype)?, weights.to_dtype(dtype)?))
}

/// Arguments in f32 or f64, whose leading dimensions are the same but for grouped heads.
struct Checked<'a> {
    inputs: [Cow<'a, Tensor>; 3],
    mask: Option<Cow<'a, Tensor>>,
    settings: AttentionSettings,
}

impl<'a> Checked<'a> {
    fn new(inputs: [&'a Tensor; 3], options: AttentionOptions<'a>) -> Result<Self> {
        check::settings(OP, &[("dropout_p", options.dropout_p, Allowed::Fraction)])?;
        let [query, key, value] = inputs;
        check_dtypes(inputs)?;
        let [query_lead, key_lead] = leading_shapes(inputs.map(Tensor::shape), options.enable_gqa)?;
        let expanded = |input: &'a Tensor, lead: Shape| {
            let shape = with_matrix(lead, last_two(input.shape()));
            match widen(input)? {
                input if input.shape() == &*shape => Ok(input),
                input => input.expand(&*shape).map(Cow::Owned),
            }
        };
        let inputs = [
            expanded(query, query_lead)?,
            expanded(key, key_lead)?,
            expanded(value, key_lead)?,
        ];
        let ([queries, width], [keys, _]) = (last_two(query.shape()), last_two(key.shape()));
        let scores = with_matrix(query_lead, [queries, keys]);
        let mask = (options.attn_mask).map(|mask| checked_mask(mask, &scores, inputs[0].dtype()));
        Ok(Self {
            mask: mask.transpose()?,
            inputs,
            settings: AttentionSettings {
                scale: options.scale.unwrap_or(1.0 / (width as f64).sqrt()),
                is_causal: options.is_causal,
                dropout: None,
            },
        })
    }

    fn with_weights(&self, dropout_p: f64, mode: &mut Mode<'_>) -> Result<(Tensor, Tensor)> {
        let [query, key, value] = &self.inputs;
        let weights = decomposed::weights(query, key, self.mask.as_deref(), &self.settings)?;
        let weights = dropout(&weights, dropout_p, mode)?;
        Ok((decomposed::mix(&weights, value)?, weights))
    }
}

fn check_dtypes(inputs: [&Tensor; 3]) -> Result<()> {
    let [query, key, value] = inputs.map(Tensor::dtype);
    if key != query || value != query {
        let message = format_args!(
            "{OP}: the query is {query}, the key {key} and the value {value}; expected the same dtype"
        );
        return Err(Error::new(ErrorKind::DType, message));
    }
    match query.is_floating_point() {
        true => Ok(()),
        false => Err(not_float(OP, query)),
    }
}

/// The dimensions before the last two after broadcasting: the query's, and the key's and value's.
fn leading_shapes(shapes: [&[usize]; 3], enable_gqa: bool) -> Result<[Shape; 2]> {
    let [query, key, value] = shapes;
    let refuse = |expected: &str| {
        let message = format_args!(
            "{OP}: got a query of shape {query:?}, a key of {key:?} and a value of {value:?}; expected {expected}"
        );
        Error::new(ErrorKind::Shape, message)
    };
    let [
        [query @ .., _, width],
        [key @ .., keys, key_width],
        [value @ .., values, _],
    ] = shapes
    else {
        return Err(refuse("at least two dimensions in each"));
    };
    if width != key_width {
        return Err(refuse("the same last dimension in the query and the key"));
    }
    if keys != values {
        return Err(refuse("as many values as keys, in dimension -2"));
    }
    let broadcast = |a: &[usize], b: &[usize]| {
        broadcast_shape(OP, a, b)
            .map_err(|_| refuse("the dimensions before the last two to broadcast"))
    };
    let mut key = broadcast(key, value)?;
    // Keys that broadcast over the heads are one group, and so get one gradient.
    let key_heads = match (query.last(), key.last_mut()) {
        (Some(&heads), Some(key_heads)) if heads > 1 && heads != *key_heads => {
            let is_divisor = heads.is_multiple_of(*key_heads);
            if enable_gqa && !is_divisor {
                return Err(refuse(
                    "the key's heads, in dimension -3, to divide the query's",
                ));
            }
            if !enable_gqa && is_divisor && *key_heads > 1 {
                return Err(refuse(
                    "as many heads in each, in dimension -3, or `enable_gqa(true)`",
                ));
            }
            is_divisor.then(|| std::mem::replace(key_heads, heads))
        }
        _ => None,
    };
    let query = broadcast(query, &key)?;
    let mut key = query;
    if let Some((heads, key_heads)) = key.last_mut().zip(key_heads) {
        *heads = key_heads;
    }
    Ok([query, key])
}

/// The mask as bools or in `dtype`, if it broadcasts to the shape of the `scores`.
fn checked_mask<'a>(mask: &'a Tensor, scores: &[usize], dtype: DType) -> Result<Cow<'a, Tensor>> {
    if !broadcast_shape(OP, mask.shape(), scores).is_ok_and(|both| *both == *scores) {
        let found = mask.shape();
        let message = format_args!(
            "{OP}: expected a mask that broadcasts to the scores' shape {scores:?}, got {found:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    match mask.dtype() {
        same if same == dtype || same == DType::Bool => Ok(Cow::Borrowed(mask)),
        narrow if is_half(narrow) || narrow == DType::F32 => mask.to_dtype(dtype).map(Cow::Owned),
        found => {
            let message = format_args!(
                "{OP}: expected a mask of bool or {dtype}, got {found}; convert with `to_dtype`"
            );
            Err(Error::new(ErrorKind::DType, message))
        }
    }
}

fn last_two(shape: &[usize]) -> [usize; 2] {
    [shape[shape.len() - 2], shape[shape.len() - 1]]
}

fn with_matrix(mut leading: Shape, size: [usize; 2]) -> Shape {
    size.into_iter().for_each(|size| leading.push(size));
    leading
}

/// The size of dimension -3, if there is one.
fn heads(tensor: &Tensor) -> usize {
    tensor.shape().iter().nth_back(2).copied().unwrap_or(1)
}
