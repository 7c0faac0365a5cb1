//! Trains a small GPT on the characters of a text, and lets it write.
//!
//! Takes an optional text file, and `--full` for nanoGPT's CPU recipe in place of a quick one.

mod model;
mod text;

use anyhow::{Context, Result, ensure};
use model::{Cache, Gpt, Sizes};
use text::{Text, passages};
use tl_nn::prelude::*;

/// Eleven kilobytes of English that are at hand.
const DEFAULT_TEXT: &str = include_str!("../../LICENSE-APACHE");
const BATCH: usize = 12;
const WARMUP: usize = 100;

struct Recipe {
    sizes: Sizes,
    steps: usize,
    lr: f64,
}

const QUICK: Recipe = Recipe {
    sizes: Sizes {
        layers: 2,
        heads: 4,
        width: 64,
        context: 64,
    },
    steps: 800,
    lr: 3e-3,
};

const FULL: Recipe = Recipe {
    sizes: Sizes {
        layers: 4,
        heads: 4,
        width: 128,
        context: 64,
    },
    steps: 2000,
    lr: 1e-3,
};

fn loss(model: &Gpt, [tokens, next]: [Tensor; 2], mode: &mut Mode) -> Result<Tensor> {
    let logits = model.forward(&tokens, mode)?;
    let rows = logits.reshape([next.numel(), logits.shape()[2]])?;
    Ok(cross_entropy(&rows, &next.flatten(0)?)?)
}

fn train(model: &mut Gpt, tokens: &[i64], recipe: &Recipe, rng: &mut Rng) -> Result<()> {
    let (context, steps, lr) = (recipe.sizes.context, recipe.steps, recipe.lr);
    let matrices = ParamGroup::matching(|_name, param| param.ndim() > 1).weight_decay(0.1);
    let mut optimizer = AdamW::new(lr)
        .betas(0.9, 0.99)
        .weight_decay(0.0)
        .group(matrices);
    let schedule = Warmup::new(WARMUP, CosineAnnealing::new(lr, steps - WARMUP, lr / 10.0)?);
    for step in 0..steps {
        let starts = (0..BATCH).map(|_| rng.randint(tokens.len() - context));
        let batch = passages(tokens, &starts.collect::<Result<Vec<_>, _>>()?, context)?;
        let loss = loss(model, batch, &mut Mode::train(rng))?;
        let mut grads = loss.backward()?;
        clip_grad_norm(model, &mut grads, 1.0)?;
        optimizer.set_lr(schedule.lr(step));
        optimizer.step(model, &grads)?;
        if (step + 1) % 200 == 0 {
            println!(
                "step {:>4}: training loss {:.3}",
                step + 1,
                loss.item::<f32>()?
            );
        }
    }
    Ok(())
}

/// The mean loss over all of `tokens`, cut into passages.
fn evaluate(model: &Gpt, tokens: &[i64], context: usize) -> Result<f64> {
    let starts: Vec<usize> = (0..tokens.len() - context).step_by(context).collect();
    let mut sum = 0.0;
    for starts in starts.chunks(BATCH) {
        let batch = passages(tokens, starts, context)?;
        let mean: f32 = no_grad(|| loss(model, batch, &mut Mode::eval()))?.item()?;
        sum += f64::from(mean) * starts.len() as f64;
    }
    Ok(sum / starts.len() as f64)
}

/// The logits of the token that follows those in the cache and then `tokens`.
fn next_logits(model: &Gpt, tokens: &[i64], cache: &mut Cache) -> Result<Tensor> {
    let tokens = Tensor::from_slice(tokens, [1, tokens.len()])?;
    Ok(no_grad(|| model.extend(&tokens, cache, &mut Mode::eval()))?.select(1, -1)?)
}

/// Continues `prompt` to `len` tokens, drawing one at a time.
fn write(
    model: &Gpt,
    prompt: &[i64],
    len: usize,
    context: usize,
    rng: &mut Rng,
) -> Result<Vec<i64>> {
    const TEMPERATURE: f64 = 0.8;
    let (mut text, mut cache, mut unread) = (prompt.to_vec(), Cache::default(), prompt.len());
    while text.len() < len {
        // Keys depend on their positions, so a full cache can't slide. Start over from its later half.
        if cache.tokens() == context {
            (cache, unread) = (Cache::default(), context / 2);
        }
        let logits = next_logits(model, &text[text.len() - unread..], &mut cache)?;
        text.push(
            (logits / TEMPERATURE)
                .softmax(-1)?
                .multinomial(1, false, rng)?
                .item()?,
        );
        unread = 1;
    }
    Ok(text)
}

/// How far the logits after reading `tokens` one by one are from those after reading them at once.
fn cache_error(model: &Gpt, tokens: &[i64]) -> Result<f32> {
    let at_once = next_logits(model, tokens, &mut Cache::default())?;
    let mut cache = Cache::default();
    let mut one_by_one = next_logits(model, &tokens[..1], &mut cache)?;
    for &token in &tokens[1..] {
        one_by_one = next_logits(model, &[token], &mut cache)?;
    }
    Ok((one_by_one - at_once).abs()?.amax(..)?.item()?)
}

fn main() -> Result<()> {
    let (full, files): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|arg| arg == "--full");
    ensure!(
        files.len() < 2 && !files.iter().any(|arg| arg.starts_with('-')),
        "usage: gpt [FILE] [--full]"
    );
    let text = Text::new(&match files.first() {
        Some(path) => {
            std::fs::read_to_string(path).with_context(|| format!("can't read {path}"))?
        }
        None => DEFAULT_TEXT
            .to_lowercase()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
    });
    let recipe = if full.is_empty() { QUICK } else { FULL };
    let context = recipe.sizes.context;
    ensure!(
        text.held_out.len() > context,
        "the text must have over {} characters",
        10 * context
    );

    // PyTorch's generator, so that `benches/peers/gpt_torch.py` has the same weights and batches.
    let rng = &mut Rng::torch(1337);
    let mut model = Gpt::new(text.alphabet.len(), recipe.sizes, rng)?;
    println!(
        "{} parameters, {} characters to learn from",
        model.param_count(),
        text.train.len()
    );
    train(&mut model, &text.train, &recipe, rng)?;

    let sample = write(&model, &text.train[..8], 400, context, rng)?;
    println!("\n{}\n", text.decode(&sample));
    let error = cache_error(&model, &text.held_out[..context])?;
    ensure!(error < 1e-3, "the cache changes the logits by {error}");
    let (ours, bigram) = (
        evaluate(&model, &text.held_out, context)?,
        text.bigram_loss(),
    );
    println!("held-out loss: {ours:.4} nats per character, against {bigram:.4} for counting pairs");
    ensure!(
        ours < bigram,
        "counting pairs won; the text may be too short for this model"
    );
    Ok(())
}
