//! Stacks of transformer layers.

use tl_tensor::{Result, Tensor};

use crate::{
    AttentionMasks, Layer, LayerNorm, Mode, TransformerDecoderLayer, TransformerEncoderLayer,
    impl_module,
};

/// [`TransformerEncoderLayer`]s one after the other, and optionally a last norm.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let rng = &mut Rng::new(0);
/// let layer = TransformerEncoderLayer::builder(16, 4).dim_feedforward(32).norm_first(true).build(rng)?;
/// let encoder = TransformerEncoder::new(layer, 3).with_norm(LayerNorm::new([16])?);
/// assert!(encoder.state_dict().get("layers.2.self_attn.in_proj_weight").is_some());
/// assert_eq!(encoder.predict(&Tensor::randn([5, 2, 16], DType::F32, rng)?)?.shape(), [5, 2, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TransformerEncoder {
    layers: Vec<TransformerEncoderLayer>,
    norm: Option<LayerNorm>,
}

impl_module!(TransformerEncoder { layers, norm });

impl TransformerEncoder {
    /// `num_layers` copies of `layer`. As in PyTorch they start with the same weights, and train apart.
    pub fn new(layer: TransformerEncoderLayer, num_layers: usize) -> Self {
        Self {
            layers: vec![layer; num_layers],
            norm: None,
        }
    }

    /// Adds a norm after the last layer.
    #[must_use]
    pub fn with_norm(mut self, norm: LayerNorm) -> Self {
        self.norm = Some(norm);
        self
    }

    /// [`forward`](Layer::forward) with the same masks in every layer.
    pub fn forward_with(
        &self,
        src: &Tensor,
        masks: AttentionMasks<'_>,
        mode: &mut Mode<'_>,
    ) -> Result<Tensor> {
        let mut x = src.clone();
        for layer in &self.layers {
            x = layer.forward_with(&x, masks, mode)?;
        }
        normalized(x, self.norm.as_ref(), mode)
    }
}

impl Layer for TransformerEncoder {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        self.forward_with(x, AttentionMasks::new(), mode)
    }
}

/// [`TransformerDecoderLayer`]s one after the other, and optionally a last norm.
#[derive(Clone, Debug)]
pub struct TransformerDecoder {
    layers: Vec<TransformerDecoderLayer>,
    norm: Option<LayerNorm>,
}

impl_module!(TransformerDecoder { layers, norm });

impl TransformerDecoder {
    /// `num_layers` copies of `layer`. As in PyTorch they start with the same weights, and train apart.
    pub fn new(layer: TransformerDecoderLayer, num_layers: usize) -> Self {
        Self {
            layers: vec![layer; num_layers],
            norm: None,
        }
    }

    /// Adds a norm after the last layer.
    #[must_use]
    pub fn with_norm(mut self, norm: LayerNorm) -> Self {
        self.norm = Some(norm);
        self
    }

    /// [`TransformerDecoderLayer::forward_with`] of each layer, with the same memory and masks.
    pub fn forward_with(
        &self,
        tgt: &Tensor,
        memory: &Tensor,
        tgt_masks: AttentionMasks<'_>,
        memory_masks: AttentionMasks<'_>,
        mode: &mut Mode<'_>,
    ) -> Result<Tensor> {
        let mut x = tgt.clone();
        for layer in &self.layers {
            x = layer.forward_with(&x, memory, tgt_masks, memory_masks, mode)?;
        }
        normalized(x, self.norm.as_ref(), mode)
    }
}

fn normalized(x: Tensor, norm: Option<&LayerNorm>, mode: &mut Mode<'_>) -> Result<Tensor> {
    match norm {
        Some(norm) => norm.forward(&x, mode),
        None => Ok(x),
    }
}
