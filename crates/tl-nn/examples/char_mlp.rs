//! Predicts each character of a text from the few before it, through learned embeddings, and
//! compares that with counting pairs of characters. Takes an optional seed.

use anyhow::{Result, ensure};
use tl_nn::prelude::*;

/// Eleven kilobytes of English that are at hand.
const TEXT: &str = include_str!("../LICENSE-APACHE");
const CONTEXT: usize = 5;
const EMBEDDING: usize = 24;
const HIDDEN: usize = 192;
const STEPS: usize = 1500;
const BATCH: usize = 128;

/// Rows of `CONTEXT` characters, and the character after each.
struct Examples {
    contexts: Tensor,
    next: Tensor,
}

/// Cuts the text into passages, of which every eighth is held out. No example spans two.
fn split(characters: &[i64]) -> Result<[Examples; 2]> {
    let examples = |held_out: bool| -> Result<Examples> {
        let passages = characters
            .chunks(250)
            .enumerate()
            .filter(|(n, _)| (n % 8 == 3) == held_out);
        let windows: Vec<&[i64]> = passages
            .flat_map(|(_, text)| text.windows(CONTEXT + 1))
            .collect();
        let rows = Tensor::from_vec(windows.concat(), [windows.len(), CONTEXT + 1])?;
        Ok(Examples {
            contexts: rows.slice((.., ..CONTEXT))?,
            next: rows.slice((.., CONTEXT))?,
        })
    };
    Ok([examples(false)?, examples(true)?])
}

/// The held-out loss of the pair counts, with whichever smoothing suits them best.
fn bigram_loss(train: &Examples, held_out: &Examples, symbols: usize) -> Result<f32> {
    let last = |examples: &Examples| examples.contexts.select(1, -1);
    let pairs = train.next.one_hot(symbols)?.to_dtype(DType::F32)?;
    let counts =
        Tensor::zeros([symbols, symbols], DType::F32)?.index_add(0, &last(train)?, &pairs)?;
    let mut best = f32::INFINITY;
    for smoothing in [0.003, 0.01, 0.03, 0.1, 0.3, 1.0] {
        let logits = (&counts + smoothing)
            .log()?
            .index_select(0, &last(held_out)?)?;
        best = best.min(cross_entropy(&logits, &held_out.next)?.item()?);
    }
    Ok(best)
}

/// Continues `start` one drawn character at a time.
fn write(model: &Sequential, start: &[i64], len: usize, rng: &mut Rng) -> Result<Vec<i64>> {
    let mut text = start.to_vec();
    while text.len() < len {
        let context = Tensor::from_slice(&text[text.len() - CONTEXT..], [1, CONTEXT])?;
        let sharpened = model.predict(&context)? / 0.7;
        text.push(sharpened.softmax(1)?.multinomial(1, false, rng)?.item()?);
    }
    Ok(text)
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let text = TEXT
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let mut alphabet: Vec<char> = text.chars().collect();
    alphabet.sort_unstable();
    alphabet.dedup();
    let characters: Vec<i64> = text
        .chars()
        .map(|c| alphabet.partition_point(|&other| other < c) as i64)
        .collect();
    let [train, held_out] = split(&characters)?;

    let mut model = Sequential::new()
        .then(Embedding::new(alphabet.len(), EMBEDDING, rng)?)
        .then(Flatten::new())
        .then(Dropout::new(0.2))
        .then(Linear::new(CONTEXT * EMBEDDING, HIDDEN, rng)?)
        .then(LayerNorm::new([HIDDEN])?)
        .then(Gelu)
        .then(Dropout::new(0.4))
        .then(Linear::new(HIDDEN, alphabet.len(), rng)?);
    let schedule = CosineAnnealing::new(0.005, STEPS, 0.0)?;
    let mut optimizer = AdamW::new(0.0).weight_decay(0.1);
    let loss_on = |model: &Sequential, examples: &Examples| {
        cross_entropy(&model.predict(&examples.contexts)?, &examples.next)?.item::<f32>()
    };

    for step in 0..STEPS {
        let rows = Tensor::randint([BATCH], 0, train.next.numel() as i64, DType::I64, rng)?;
        let logits = model.forward(
            &train.contexts.index_select(0, &rows)?,
            &mut Mode::train(rng),
        )?;
        let loss = cross_entropy(&logits, &train.next.index_select(0, &rows)?)?;
        optimizer.set_lr(schedule.lr(step));
        optimizer.step(&mut model, &loss.backward()?)?;
        if (step + 1) % 300 == 0 {
            println!(
                "step {:>4}: training loss {:.3}",
                step + 1,
                loss_on(&model, &train)?
            );
        }
    }

    let sample = write(&model, &characters[..CONTEXT], 200, rng)?;
    println!(
        "sample: {}",
        sample
            .iter()
            .map(|&c| alphabet[c as usize])
            .collect::<String>()
    );
    let (ours, bigram) = (
        loss_on(&model, &held_out)?,
        bigram_loss(&train, &held_out, alphabet.len())?,
    );
    println!(
        "held-out loss: {ours:.3} nats per character, against {bigram:.3} for the bigram model"
    );
    ensure!(ours < bigram, "the bigram model won");
    Ok(())
}
