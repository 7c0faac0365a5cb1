//! The model: GPT-2's architecture without biases, as nanoGPT trains it.

use tl_nn::prelude::*;

/// The sizes of a [`Gpt`].
#[derive(Clone, Copy)]
pub struct Sizes {
    pub layers: usize,
    pub heads: usize,
    pub width: usize,
    /// The most tokens that the model sees at once.
    pub context: usize,
}

/// Each block's keys and values of the tokens so far, as `[batch, heads, tokens, head width]`. With them,
/// a further token costs only its own work.
#[derive(Default)]
pub struct Cache(Vec<[Tensor; 2]>);

impl Cache {
    pub fn tokens(&self) -> usize {
        self.0.first().map_or(0, |[keys, _]| keys.shape()[2])
    }
}

pub struct Gpt {
    tokens: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    norm: LayerNorm,
}
impl_module!(Gpt {
    tokens,
    positions,
    blocks,
    norm
});

impl Gpt {
    pub fn new(vocabulary: usize, sizes: Sizes, rng: &mut Rng) -> Result<Self> {
        let mut embedding = |rows| -> Result<Embedding> {
            let mut layer = Embedding::new(rows, sizes.width, rng)?;
            redraw(layer.weight_mut(), 0.02, rng)?;
            Ok(layer)
        };
        Ok(Self {
            tokens: embedding(vocabulary)?,
            positions: embedding(sizes.context)?,
            blocks: (0..sizes.layers)
                .map(|_| Block::new(sizes, rng))
                .collect::<Result<_>>()?,
            norm: norm(sizes.width)?,
        })
    }

    /// The logits of the token after each of `tokens`, which are `[batch, length]` and follow those in
    /// the cache. Once that holds any, tokens must come one at a time.
    pub fn extend(&self, tokens: &Tensor, cache: &mut Cache, mode: &mut Mode) -> Result<Tensor> {
        let positions = self
            .positions
            .weight()
            .narrow(0, cache.tokens(), tokens.shape()[1])?;
        let mut x = self.tokens.forward(tokens, mode)? + positions;
        let mut past = std::mem::take(&mut cache.0).into_iter();
        for block in &self.blocks {
            let (change, present) = block.attend(&x, past.next(), mode)?;
            cache.0.push(present);
            x += change;
            x = block.feed_forward(&x, mode)? + x;
        }
        // Tied weights: the output layer is the embedding again.
        linear(&self.norm.forward(&x, mode)?, self.tokens.weight(), None)
    }
}

impl Layer for Gpt {
    fn forward(&self, tokens: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        self.extend(tokens, &mut Cache::default(), mode)
    }
}

struct Block {
    norm1: LayerNorm,
    qkv: Linear,
    out: Linear,
    norm2: LayerNorm,
    up: Linear,
    down: Linear,
    heads: usize,
}
impl_module!(Block { norm1, qkv, out, norm2, up, down } skip { heads });

impl Block {
    fn new(
        Sizes {
            layers,
            heads,
            width,
            ..
        }: Sizes,
        rng: &mut Rng,
    ) -> Result<Self> {
        let mut linear = |from, to, std| -> Result<Linear> {
            let mut layer = Linear::builder(from, to).bias(false).build(rng)?;
            redraw(layer.weight_mut(), std, rng)?;
            Ok(layer)
        };
        // Two layers of each block add to the residual stream, which shouldn't grow with the depth.
        let residual_std = 0.02 / (2.0 * layers as f64).sqrt();
        Ok(Self {
            norm1: norm(width)?,
            qkv: linear(width, 3 * width, 0.02)?,
            out: linear(width, width, residual_std)?,
            norm2: norm(width)?,
            up: linear(width, 4 * width, 0.02)?,
            down: linear(4 * width, width, residual_std)?,
            heads,
        })
    }

    /// What each position gathers from itself and those before it, and all keys and values so far.
    fn attend(
        &self,
        x: &Tensor,
        past: Option<[Tensor; 2]>,
        mode: &mut Mode,
    ) -> Result<(Tensor, [Tensor; 2])> {
        let [batch, length, width] = [0, 1, 2].map(|dim| x.shape()[dim]);
        let packed = self.qkv.forward(&self.norm1.forward(x, mode)?, mode)?;
        let heads = packed.reshape([batch, length, 3 * self.heads, width / self.heads])?;
        let parts = heads.transpose(1, 2)?.chunk(3, 1)?;
        let (query, mut key, mut value) = (&parts[0], parts[1].clone(), parts[2].clone());
        if let Some([keys, values]) = &past {
            key = Tensor::cat(&[keys, &key], 2)?;
            value = Tensor::cat(&[values, &value], 2)?;
        }
        // A token that follows a cache is the last, and may see every key.
        let options = AttentionOptions::new().is_causal(past.is_none());
        let mixed = scaled_dot_product_attention(query, &key, &value, options, mode)?;
        let joined = mixed.transpose(1, 2)?.flatten(2)?;
        Ok((self.out.forward(&joined, mode)?, [key, value]))
    }

    fn feed_forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let hidden = self.up.forward(&self.norm2.forward(x, mode)?, mode)?;
        self.down.forward(&hidden.gelu()?, mode)
    }
}

fn norm(width: usize) -> Result<LayerNorm> {
    LayerNorm::builder([width]).bias(false).build()
}

fn redraw(weight: &mut Param, std: f64, rng: &mut Rng) -> Result<()> {
    weight.set(&Tensor::normal(weight.shape(), 0.0, std, DType::F32, rng)?)
}
