//! Multi-head attention with its projections.

use std::borrow::Cow;

use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};

use super::attention_masks::AttentionMasks;
use super::init::check_dtype;
use crate::attention::attention_with_weights;
use crate::check::{self, Allowed};
use crate::setters::setters;
use crate::{
    AttentionOptions, Layer, Linear, Mode, Param, impl_module, linear, scaled_dot_product_attention,
};

pub(super) const NAME: &str = "MultiheadAttention";

/// Projects queries, keys and values, [attends](scaled_dot_product_attention) in several heads, and
/// projects the joined results. As a [`Layer`] it is self-attention without a mask.
///
/// Inputs and the output are `[length, batch, features]`, or `[batch, length, features]` with
/// [`batch_first`](MultiheadAttentionBuilder::batch_first), or `[length, features]` without a batch.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let rng = &mut Rng::new(0);
/// let layer = MultiheadAttention::builder(16, 4).batch_first(true).build(rng)?;
/// let (x, memory) = (Tensor::randn([2, 5, 16], DType::F32, rng)?, Tensor::randn([2, 3, 16], DType::F32, rng)?);
/// let padding = Tensor::from_slice(&[false, false, false, false, false, true], [2, 3])?;
/// let masks = AttentionMasks::new().key_padding_mask(&padding);
/// let (y, weights) = layer.forward_and_weights(&x, &memory, &memory, masks, &mut Mode::eval())?;
/// assert_eq!((y.shape(), weights.shape()), (&[2, 5, 16][..], &[2, 4, 5, 3][..]));
/// assert_eq!(weights.get::<f32>([1, 0, 0, 2])?, 0.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultiheadAttention {
    /// The three weights stacked, if the inputs have one width. Otherwise there are the next three.
    in_proj_weight: Option<Param>,
    q_proj_weight: Option<Param>,
    k_proj_weight: Option<Param>,
    v_proj_weight: Option<Param>,
    in_proj_bias: Option<Param>,
    out_proj: Linear,
    /// Those of the query, key and value.
    features: [usize; 3],
    num_heads: usize,
    dropout: f64,
    batch_first: bool,
}

impl_module!(MultiheadAttention {
    in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, out_proj
} skip { features, num_heads, dropout, batch_first });

impl MultiheadAttention {
    /// An f32 layer with biases, initialised as PyTorch's is. `num_heads` must divide `embed_dim`.
    pub fn new(embed_dim: usize, num_heads: usize, rng: &mut Rng) -> Result<Self> {
        Self::builder(embed_dim, num_heads).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(embed_dim: usize, num_heads: usize) -> MultiheadAttentionBuilder {
        MultiheadAttentionBuilder {
            embed_dim,
            num_heads,
            dropout: 0.0,
            bias: true,
            kdim: embed_dim,
            vdim: embed_dim,
            batch_first: false,
            dtype: DType::F32,
        }
    }

    /// Lets each position of `query` attend to those of `key` and `value`.
    pub fn forward_with(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        masks: AttentionMasks<'_>,
        mode: &mut Mode<'_>,
    ) -> Result<Tensor> {
        let [query, key, value] = self.project([query, key, value])?;
        let mask = masks.merged(&query, &key)?;
        let options = self.options(mask.as_ref(), masks);
        let heads = scaled_dot_product_attention(&query, &key, &value, options, mode)?;
        self.join(&heads, mode)
    }

    /// As [`forward_with`](Self::forward_with), and also returns each head's attention weights after
    /// dropout: `[batch, heads, queries, keys]`. Their `mean(-3)` is what PyTorch returns by default.
    /// This is slower, and needs memory for all of them.
    pub fn forward_and_weights(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        masks: AttentionMasks<'_>,
        mode: &mut Mode<'_>,
    ) -> Result<(Tensor, Tensor)> {
        let [query, key, value] = self.project([query, key, value])?;
        let mask = masks.merged(&query, &key)?;
        let options = self.options(mask.as_ref(), masks);
        let (heads, weights) = attention_with_weights([&query, &key, &value], options, mode)?;
        Ok((self.join(&heads, mode)?, weights))
    }

    fn options<'a>(&self, mask: Option<&'a Tensor>, masks: AttentionMasks) -> AttentionOptions<'a> {
        let options = AttentionOptions::new().attn_mask(mask);
        options.is_causal(masks.is_causal).dropout_p(self.dropout)
    }

    fn check_inputs(&self, inputs: [&Tensor; 3]) -> Result<()> {
        let shapes = inputs.map(Tensor::shape);
        let ([query, key, value], batch) = (shapes, usize::from(!self.batch_first));
        let rank = query.len();
        let fits = matches!(rank, 2 | 3)
            && (shapes.iter().zip(self.features)).all(|(s, n)| s.len() == rank && s[rank - 1] == n)
            && key[..rank - 1] == value[..rank - 1]
            && (rank == 2 || query[batch] == key[batch]);
        if !fits {
            let [q, k, v] = self.features;
            let [queries, keys] = match self.batch_first {
                true => ["batch, queries", "batch, keys"],
                false => ["queries, batch", "keys, batch"],
            };
            let message = format_args!(
                "{NAME}: expected a query of [{queries}, {q}], a key of [{keys}, {k}] and a value of [{keys}, {v}], or all without a batch; got {query:?}, {key:?} and {value:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(())
    }

    /// The projected inputs, each as `[(batch), heads, length, head width]`.
    fn project(&self, inputs: [&Tensor; 3]) -> Result<[Tensor; 3]> {
        self.check_inputs(inputs)?;
        let (width, bias) = (self.features[0], self.in_proj_bias.as_deref());
        let is_self_attention = inputs.iter().all(|&input| std::ptr::eq(input, inputs[0]));
        if let Some(weight) = self.in_proj_weight.as_ref().filter(|_| is_self_attention) {
            let packed = linear(&*self.batch_to_front(inputs[0])?, weight, bias)?;
            let parts = packed.split(width, -1)?;
            let [query, key, value] = [0, 1, 2].map(|i| self.split_heads(&parts[i]));
            return Ok([query?, key?, value?]);
        }
        let own_weights = [
            &self.q_proj_weight,
            &self.k_proj_weight,
            &self.v_proj_weight,
        ];
        let [query, key, value] = [0, 1, 2].map(|i| {
            let third = |all: &Tensor| all.narrow(0, i * width, width);
            let weight = match (own_weights[i], &self.in_proj_weight) {
                (Some(own), _) => Tensor::clone(own),
                (None, all) => third(all.as_ref().expect("the layer has one or the other"))?,
            };
            let (input, bias) = (
                self.batch_to_front(inputs[i])?,
                bias.map(third).transpose()?,
            );
            self.split_heads(&linear(&input, &weight, bias.as_ref())?)
        });
        Ok([query?, key?, value?])
    }

    /// Swaps length and batch unless the batch is first, and so undoes itself.
    fn batch_to_front<'a>(&self, x: &'a Tensor) -> Result<Cow<'a, Tensor>> {
        Ok(match self.batch_first || x.ndim() == 2 {
            true => Cow::Borrowed(x),
            false => Cow::Owned(x.transpose(0, 1)?),
        })
    }

    fn split_heads(&self, x: &Tensor) -> Result<Tensor> {
        let (heads, width) = (self.num_heads, self.features[0] / self.num_heads);
        let split = match *x.shape() {
            [batch, length, _] => x.reshape([batch, length, heads, width]),
            _ => x.reshape([x.shape()[0], heads, width]),
        };
        split?.transpose(-3, -2)
    }

    fn join(&self, heads: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let joined = heads.transpose(-3, -2)?.flatten(-2)?;
        let output = self.out_proj.forward(&joined, mode)?;
        self.batch_to_front(&output).map(Cow::into_owned)
    }
}

impl Layer for MultiheadAttention {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        self.forward_with(x, x, x, AttentionMasks::new(), mode)
    }
}

/// The settings of a [`MultiheadAttention`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiheadAttentionBuilder {
    embed_dim: usize,
    num_heads: usize,
    dropout: f64,
    bias: bool,
    kdim: usize,
    vdim: usize,
    batch_first: bool,
    dtype: DType,
}

impl MultiheadAttentionBuilder {
    setters! {
        /// The probability of dropping each attention weight in training. Default: 0.
        dropout: f64;
        /// Whether the projections add biases. Default: they do.
        bias: bool;
        /// The features of the keys. Default: `embed_dim`.
        kdim: usize;
        /// The features of the values. Default: `embed_dim`.
        vdim: usize;
        /// Whether the batch comes before the length in the inputs and the output. Default: no.
        batch_first: bool;
        /// The floating-point type of the parameters. Default: f32.
        dtype: DType;
    }

    /// Checks the settings. Draws the output's projection as a [`Linear`] layer, and then the inputs'
    /// by [`Tensor::xavier_uniform`]. The biases start as zeros.
    pub fn build(self, rng: &mut Rng) -> Result<MultiheadAttention> {
        let Self {
            embed_dim,
            num_heads,
            dtype,
            ..
        } = self;
        check_dtype(NAME, dtype)?;
        check::settings(NAME, &[("dropout", self.dropout, Allowed::Fraction)])?;
        if embed_dim == 0 || !embed_dim.is_multiple_of(num_heads) {
            let message = format_args!(
                "{NAME}: can't divide {embed_dim} features among {num_heads} heads; expected the same number for each, and at least 1"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let out_proj = Linear::builder(embed_dim, embed_dim).bias(self.bias);
        let mut out_proj = out_proj.dtype(dtype).build(rng)?;
        if let Some(bias) = out_proj.bias_mut() {
            bias.set(&Tensor::zeros([embed_dim], dtype)?)?;
        }
        let features = [embed_dim, self.kdim, self.vdim];
        let is_packed = features == [embed_dim; 3];
        let mut draw = |is_used: bool, shape: [usize; 2]| {
            let draw = || Param::new(Tensor::xavier_uniform(shape, 1.0, dtype, rng)?);
            is_used.then(draw).transpose()
        };
        let zeros = || Param::new(Tensor::zeros([3 * embed_dim], dtype)?);
        Ok(MultiheadAttention {
            in_proj_weight: draw(is_packed, [3 * embed_dim, embed_dim])?,
            q_proj_weight: draw(!is_packed, [embed_dim, embed_dim])?,
            k_proj_weight: draw(!is_packed, [embed_dim, self.kdim])?,
            v_proj_weight: draw(!is_packed, [embed_dim, self.vdim])?,
            in_proj_bias: self.bias.then(zeros).transpose()?,
            out_proj,
            features,
            num_heads,
            dropout: self.dropout,
            batch_first: self.batch_first,
        })
    }
}
