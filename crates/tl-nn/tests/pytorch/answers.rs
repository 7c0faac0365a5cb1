//! Reading PyTorch's answers, as `benches/peers/op_fixtures.py` wrote them.

use std::vec::IntoIter;

use tl_nn::prelude::*;

use crate::inputs::{Sizes, draws};
use crate::run::{Outcome, Verdict, close};

const REFUSED: usize = 255;
const WHOLE_UP_TO: usize = 48;
const DIGESTS: usize = 3;

/// One op's answers, for each set of sizes in turn.
pub struct Answers(IntoIter<f64>);

impl Answers {
    /// Every op's, by its name.
    pub fn committed() -> Result<StateDict> {
        StateDict::load(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/pytorch/fixtures/answers.safetensors"
        ))
    }

    pub fn of(name: &str, all: &StateDict) -> Result<Self> {
        let values = all.get(name).map(Tensor::to_vec).transpose()?;
        Ok(Self(values.unwrap_or_default().into_iter()))
    }

    pub fn is_finished(&self) -> bool {
        self.0.len() == 0
    }

    fn count(&mut self) -> usize {
        self.0
            .next()
            .expect("an answer; run `benches/peers/op_fixtures.py`") as usize
    }

    /// For each order from 2 on that PyTorch has, the digests of each leaf's gradient.
    pub fn higher(&mut self, leaves: usize) -> Vec<Vec<Vec<f64>>> {
        let orders = 1..self.count();
        orders
            .map(|_| {
                (0..leaves)
                    .map(|_| self.0.by_ref().take(DIGESTS).collect())
                    .collect()
            })
            .collect()
    }

    /// Compares the next answer with `ours`, in f64.
    pub fn check(&mut self, sizes: &Sizes, inputs: &[Tensor], ours: &Result<Outcome>) -> Verdict {
        let rank = self.count();
        if rank == REFUSED {
            return ours
                .as_ref()
                .map_or(Ok(()), |_| Err("PyTorch refuses this".into()));
        }
        let shape: Vec<usize> = (0..rank).map(|_| self.count()).collect();
        let leaves = inputs.iter().filter(|x| x.tracks_grad()).map(Tensor::numel);
        let lens = [shape.iter().product()].into_iter().chain(leaves);
        let is_whole = |len: usize| sizes.coarse && len <= WHOLE_UP_TO;
        let expected: Vec<Vec<f64>> = lens
            .take(self.count())
            .map(|len| {
                self.0
                    .by_ref()
                    .take(if is_whole(len) { len } else { DIGESTS })
                    .collect()
            })
            .collect();

        let ours = ours
            .as_ref()
            .map_err(|error| format!("PyTorch takes this, but: {error}"))?;
        if ours.shape != shape || ours.results.len() != expected.len() {
            return Err(format!(
                "expected shape {shape:?} and {} results, got {:?} and {}",
                expected.len(),
                ours.shape,
                ours.results.len()
            ));
        }
        for (index, (values, expected)) in ours.results.iter().zip(&expected).enumerate() {
            match is_whole(values.len()) {
                true => close(values, expected, 1e-12),
                false => check_digests(values, expected),
            }
            .map_err(|why| format!("result {index}: {why}"))?;
        }
        Ok(())
    }
}

pub fn check_digests(values: &[f64], expected: &[f64]) -> Verdict {
    let finite = |&x: &f64| match x {
        f64::INFINITY => 456.0,
        f64::NEG_INFINITY => -789.0,
        _ if x.is_nan() => 123.0,
        _ => x.clamp(-1e6, 1e6),
    };
    // Results that should cancel to zero keep the rounding error of their terms.
    let tolerance = 1e-11 * values.iter().map(|x| finite(x).abs() + 1.0).sum::<f64>();
    for (number, expected) in expected.iter().enumerate() {
        let weights = draws(number, values.len(), 65_521).map(|k| 1.0 + k as f64 / 65_521.0);
        let digest: f64 = values
            .iter()
            .map(finite)
            .zip(weights)
            .map(|(x, weight)| x * weight)
            .sum();
        if (digest - expected).abs() > tolerance {
            return Err(format!("a weighted sum is {digest}, expected {expected}"));
        }
    }
    Ok(())
}
