//! The encoder and decoder layers of a transformer.

use std::marker::PhantomData;

use tl_kernels::internal::Unary;
use tl_tensor::{DType, Result, Rng, Tensor};

use crate::setters::setters;
use crate::{
    AttentionMasks, Layer, LayerNorm, Linear, Mode, MultiheadAttention, dropout, impl_module,
    linear,
};

/// Self-attention and then a feed-forward net, each with a residual connection and a layer norm.
/// Its input is shaped as that of [`MultiheadAttention`].
///
/// ```
/// use tl_nn::prelude::*;
///
/// let rng = &mut Rng::new(0);
/// let layer = TransformerEncoderLayer::builder(16, 4)
///     .dim_feedforward(64)
///     .activation(Tensor::gelu)
///     .batch_first(true)
///     .build(rng)?;
/// let x = Tensor::randn([2, 5, 16], DType::F32, rng)?;
/// let y = layer.forward_with(&x, AttentionMasks::new().is_causal(true), &mut Mode::train(rng))?;
/// assert_eq!(y.shape(), [2, 5, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TransformerEncoderLayer {
    self_attn: MultiheadAttention,
    linear1: Linear,
    linear2: Linear,
    norm1: LayerNorm,
    norm2: LayerNorm,
    wiring: Wiring,
}

impl_module!(TransformerEncoderLayer { self_attn, linear1, linear2, norm1, norm2 } skip { wiring });

impl TransformerEncoderLayer {
    /// An f32 layer of `d_model` features and `nhead` heads, initialised as PyTorch's is.
    pub fn new(d_model: usize, nhead: usize, rng: &mut Rng) -> Result<Self> {
        Self::builder(d_model, nhead).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(d_model: usize, nhead: usize) -> TransformerLayerBuilder<Self> {
        TransformerLayerBuilder::new(d_model, nhead)
    }

    /// [`forward`](Layer::forward) with masks.
    pub fn forward_with(
        &self,
        src: &Tensor,
        masks: AttentionMasks<'_>,
        mode: &mut Mode<'_>,
    ) -> Result<Tensor> {
        let x = self.wiring.residual(src, &self.norm1, mode, &|x, mode| {
            self.self_attn.forward_with(x, x, x, masks, mode)
        })?;
        self.wiring
            .feed_forward(&x, &self.norm2, [&self.linear1, &self.linear2], mode)
    }
}

impl Layer for TransformerEncoderLayer {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        self.forward_with(x, AttentionMasks::new(), mode)
    }
}

/// Self-attention, attention to an encoder's output and then a feed-forward net, each with a residual
/// connection and a layer norm. Its inputs are shaped as those of [`MultiheadAttention`].
#[derive(Clone, Debug)]
pub struct TransformerDecoderLayer {
    self_attn: MultiheadAttention,
    multihead_attn: MultiheadAttention,
    linear1: Linear,
    linear2: Linear,
    norm1: LayerNorm,
    norm2: LayerNorm,
    norm3: LayerNorm,
    wiring: Wiring,
}

impl_module!(TransformerDecoderLayer {
    self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3
} skip { wiring });

impl TransformerDecoderLayer {
    /// An f32 layer of `d_model` features and `nhead` heads, initialised as PyTorch's is.
    pub fn new(d_model: usize, nhead: usize, rng: &mut Rng) -> Result<Self> {
        Self::builder(d_model, nhead).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(d_model: usize, nhead: usize) -> TransformerLayerBuilder<Self> {
        TransformerLayerBuilder::new(d_model, nhead)
    }

    /// Lets `tgt` attend to itself under `tgt_masks`, and to `memory` under `memory_masks`.
    pub fn forward_with(
        &self,
        tgt: &Tensor,
        memory: &Tensor,
        tgt_masks: AttentionMasks<'_>,
        memory_masks: AttentionMasks<'_>,
        mode: &mut Mode<'_>,
    ) -> Result<Tensor> {
        let x = self.wiring.residual(tgt, &self.norm1, mode, &|x, mode| {
            self.self_attn.forward_with(x, x, x, tgt_masks, mode)
        })?;
        let x = self.wiring.residual(&x, &self.norm2, mode, &|x, mode| {
            self.multihead_attn
                .forward_with(x, memory, memory, memory_masks, mode)
        })?;
        self.wiring
            .feed_forward(&x, &self.norm3, [&self.linear1, &self.linear2], mode)
    }
}

/// What lies between a transformer layer's parts.
#[derive(Clone, Copy, Debug)]
struct Wiring {
    dropout: f64,
    norm_first: bool,
    /// Without one it is ReLU, which the linear layer applies itself.
    activation: Option<fn(&Tensor) -> Result<Tensor>>,
}

impl Wiring {
    /// `x + dropout(block(x))`, with the norm before the block or after the sum.
    fn residual(
        &self,
        x: &Tensor,
        norm: &LayerNorm,
        mode: &mut Mode<'_>,
        block: &dyn Fn(&Tensor, &mut Mode<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let change = match self.norm_first {
            true => block(&norm.forward(x, mode)?, mode)?,
            false => block(x, mode)?,
        };
        let sum = x.try_add(dropout(&change, self.dropout, mode)?)?;
        match self.norm_first {
            true => Ok(sum),
            false => norm.forward(&sum, mode),
        }
    }

    fn feed_forward(
        &self,
        x: &Tensor,
        norm: &LayerNorm,
        [first, second]: [&Linear; 2],
        mode: &mut Mode<'_>,
    ) -> Result<Tensor> {
        self.residual(x, norm, mode, &|x, mode| {
            let bias = first.bias().map(|bias| &**bias);
            let hidden = match self.activation {
                Some(activation) => activation(&first.forward(x, mode)?)?,
                None => linear::apply(x, first.weight(), bias, Some(Unary::Relu))?,
            };
            second.forward(&dropout(&hidden, self.dropout, mode)?, mode)
        })
    }
}

/// The settings of a [`TransformerEncoderLayer`] or a [`TransformerDecoderLayer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TransformerLayerBuilder<L> {
    d_model: usize,
    nhead: usize,
    dim_feedforward: usize,
    dropout: f64,
    activation: Option<fn(&Tensor) -> Result<Tensor>>,
    layer_norm_eps: f64,
    batch_first: bool,
    norm_first: bool,
    bias: bool,
    dtype: DType,
    layer: PhantomData<L>,
}

impl<L> TransformerLayerBuilder<L> {
    fn new(d_model: usize, nhead: usize) -> Self {
        Self {
            d_model,
            nhead,
            dim_feedforward: 2048,
            dropout: 0.1,
            activation: None,
            layer_norm_eps: 1e-5,
            batch_first: false,
            norm_first: false,
            bias: true,
            dtype: DType::F32,
            layer: PhantomData,
        }
    }

    setters! {
        /// The hidden features of the feed-forward net. Default: 2048.
        dim_feedforward: usize;
        /// The probability of dropping each attention weight, hidden feature and output of a block in
        /// training. Default: 0.1.
        dropout: f64;
        /// The function of the hidden features, such as `Tensor::gelu`. Default: ReLU.
        activation: fn(&Tensor) -> Result<Tensor> = Some;
        /// What the norms add to the variance. Default: 1e-5.
        layer_norm_eps: f64;
        /// Whether the batch comes before the length in the inputs and the output. Default: no.
        batch_first: bool;
        /// Whether each norm comes before its block, and not after the residual sum. Default: no.
        norm_first: bool;
        /// Whether the linear layers and norms add biases. Default: they do.
        bias: bool;
        /// The floating-point type of the parameters. Default: f32.
        dtype: DType;
    }

    fn attention(&self, rng: &mut Rng) -> Result<MultiheadAttention> {
        MultiheadAttention::builder(self.d_model, self.nhead)
            .dropout(self.dropout)
            .bias(self.bias)
            .batch_first(self.batch_first)
            .dtype(self.dtype)
            .build(rng)
    }

    fn linear(&self, from: usize, to: usize, rng: &mut Rng) -> Result<Linear> {
        let linear = Linear::builder(from, to).bias(self.bias);
        linear.dtype(self.dtype).build(rng)
    }

    fn norm(&self) -> Result<LayerNorm> {
        let norm = LayerNorm::builder([self.d_model]).eps(self.layer_norm_eps);
        norm.bias(self.bias).dtype(self.dtype).build()
    }

    fn wiring(&self) -> Wiring {
        Wiring {
            dropout: self.dropout,
            norm_first: self.norm_first,
            activation: self.activation,
        }
    }
}

impl TransformerLayerBuilder<TransformerEncoderLayer> {
    /// Checks the settings, and draws the attention's weights and then the feed-forward net's.
    pub fn build(self, rng: &mut Rng) -> Result<TransformerEncoderLayer> {
        Ok(TransformerEncoderLayer {
            self_attn: self.attention(rng)?,
            linear1: self.linear(self.d_model, self.dim_feedforward, rng)?,
            linear2: self.linear(self.dim_feedforward, self.d_model, rng)?,
            norm1: self.norm()?,
            norm2: self.norm()?,
            wiring: self.wiring(),
        })
    }
}

impl TransformerLayerBuilder<TransformerDecoderLayer> {
    /// Checks the settings, and draws both attentions' weights and then the feed-forward net's.
    pub fn build(self, rng: &mut Rng) -> Result<TransformerDecoderLayer> {
        Ok(TransformerDecoderLayer {
            self_attn: self.attention(rng)?,
            multihead_attn: self.attention(rng)?,
            linear1: self.linear(self.d_model, self.dim_feedforward, rng)?,
            linear2: self.linear(self.dim_feedforward, self.d_model, rng)?,
            norm1: self.norm()?,
            norm2: self.norm()?,
            norm3: self.norm()?,
            wiring: self.wiring(),
        })
    }
}
