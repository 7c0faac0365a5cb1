//! A character model of the size that people train on a laptop.

use tl_nn::prelude::*;

use super::Net;

const VOCABULARY: usize = 65;
const CONTEXT: usize = 64;
const WIDTH: usize = 128;
const HEADS: usize = 4;

pub const NET: Net = Net {
    model: |rng| Ok(Box::new(Gpt::new(rng)?)),
    batch: |rng| Ok((tokens(rng)?, tokens(rng)?)),
    loss: |model, (x, target), mode| {
        let logits = model.forward(x, mode)?.reshape((-1, VOCABULARY))?;
        cross_entropy(&logits, &target.flatten(0)?)
    },
};

fn tokens(rng: &mut Rng) -> Result<Tensor> {
    Tensor::randint([12, CONTEXT], 0, VOCABULARY as i64, DType::I64, rng)
}

#[derive(Clone, Debug)]
struct Block {
    norm1: LayerNorm,
    qkv: Linear,
    out: Linear,
    norm2: LayerNorm,
    up: Linear,
    down: Linear,
}
impl_module!(Block {
    norm1,
    qkv,
    out,
    norm2,
    up,
    down
});

impl Block {
    fn new(rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            norm1: LayerNorm::new([WIDTH])?,
            qkv: Linear::new(WIDTH, 3 * WIDTH, rng)?,
            out: Linear::new(WIDTH, WIDTH, rng)?,
            norm2: LayerNorm::new([WIDTH])?,
            up: Linear::new(WIDTH, 4 * WIDTH, rng)?,
            down: Linear::new(4 * WIDTH, WIDTH, rng)?,
        })
    }
}

impl Layer for Block {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let packed = self.qkv.forward(&self.norm1.forward(x, mode)?, mode)?;
        let heads = packed.unflatten(-1, [3 * HEADS, WIDTH / HEADS])?;
        let [query, key, value] = heads.transpose(1, 2)?.chunk(3, 1)?.into_array()?;
        let causal = AttentionOptions::new().is_causal(true);
        let mixed = scaled_dot_product_attention(&query, &key, &value, causal, mode)?;
        let x = self
            .out
            .forward(&mixed.transpose(1, 2)?.flatten(2)?, mode)?
            + x;
        let hidden = self.up.forward(&self.norm2.forward(&x, mode)?, mode)?;
        Ok(self.down.forward(&hidden.gelu()?, mode)? + x)
    }
}

struct Gpt {
    tokens: Embedding,
    positions: Embedding,
    blocks: Sequential,
    norm: LayerNorm,
    head: Linear,
}
impl_module!(Gpt {
    tokens,
    positions,
    blocks,
    norm,
    head
});

impl Gpt {
    fn new(rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            tokens: Embedding::new(VOCABULARY, WIDTH, rng)?,
            positions: Embedding::new(CONTEXT, WIDTH, rng)?,
            blocks: (0..4).try_fold(Sequential::new(), |blocks, _| {
                Block::new(rng).map(|block| blocks.then(block))
            })?,
            norm: LayerNorm::new([WIDTH])?,
            head: Linear::new(WIDTH, VOCABULARY, rng)?,
        })
    }
}

impl Layer for Gpt {
    fn forward(&self, tokens: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let positions = self.positions.weight().narrow(0, 0, tokens.size(1)?)?;
        let x = self
            .blocks
            .forward(&(self.tokens.forward(tokens, mode)? + positions), mode)?;
        self.head.forward(&self.norm.forward(&x, mode)?, mode)
    }
}
