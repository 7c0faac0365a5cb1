//! Random batches, with the same values as those of the Rust peers.

use tl_nn::prelude::*;

/// How many batches a benchmark builds and then uses in turn.
pub const BATCHES: usize = 8;

/// What a batch is trained towards.
#[derive(Clone, Copy)]
pub enum Target {
    /// A label below this number for each sample.
    Classes(usize),
    /// This many values for each sample.
    Values(usize),
}

/// Pairs of an input of `shape`, uniform in [0, 1), and its target.
pub fn batches(shape: &[usize], target: Target, dtype: DType) -> Result<Vec<(Tensor, Tensor)>> {
    let mut draws = unit_draws();
    let inputs = (0..BATCHES).map(|_| uniform(&mut draws, shape, dtype));
    let inputs: Vec<Tensor> = inputs.collect::<Result<_>>()?;
    let samples = shape[0];
    let mut next_target = || match target {
        Target::Values(width) => uniform(&mut draws, &[samples, width], dtype),
        Target::Classes(classes) => {
            let labels = draws
                .by_ref()
                .take(samples)
                .map(|draw| (draw * classes as f32) as i64);
            Tensor::from_slice(&labels.collect::<Vec<_>>(), [samples])
        }
    };
    inputs
        .into_iter()
        .map(|x| Ok((x, next_target()?)))
        .collect()
}

fn uniform(draws: impl Iterator<Item = f32>, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let values: Vec<f32> = draws.take(shape.iter().product()).collect();
    Tensor::from_slice(&values, shape)?.to_dtype(dtype)
}

/// The top 24 bits of Knuth's 64-bit linear congruential generator, started from 0.
fn unit_draws() -> impl Iterator<Item = f32> {
    let advance = |state: &u64| {
        Some(
            state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407),
        )
    };
    std::iter::successors(Some(0), advance)
        .skip(1)
        .map(|state| (state >> 40) as f32 / 16_777_216.0)
}
