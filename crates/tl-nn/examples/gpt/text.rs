//! A text as tokens, one for each character.

use std::collections::HashMap;

use tl_nn::prelude::*;

pub struct Text {
    /// The characters that occur, in order. A token is an index into these.
    pub alphabet: Vec<char>,
    pub train: Vec<i64>,
    /// The last tenth.
    pub held_out: Vec<i64>,
}

impl Text {
    pub fn new(text: &str) -> Self {
        let mut alphabet: Vec<char> = text.chars().collect();
        alphabet.sort_unstable();
        alphabet.dedup();
        let token = |c| alphabet.partition_point(|&other| other < c) as i64;
        let mut train: Vec<i64> = text.chars().map(token).collect();
        let held_out = train.split_off(train.len() * 9 / 10);
        Self {
            alphabet,
            train,
            held_out,
        }
    }

    pub fn decode(&self, tokens: &[i64]) -> String {
        tokens
            .iter()
            .map(|&token| self.alphabet[token as usize])
            .collect()
    }

    /// The held-out loss of guessing each character from the one before, by counting pairs.
    pub fn bigram_loss(&self) -> f64 {
        const SMOOTHING: f64 = 0.1;
        // How often each character, and each pair, occurs.
        let mut counts: HashMap<&[i64], f64> = HashMap::new();
        for run in self.train.windows(1).chain(self.train.windows(2)) {
            *counts.entry(run).or_default() += 1.0;
        }
        let count = |run: &[i64]| counts.get(run).copied().unwrap_or(0.0);
        let losses = self.held_out.windows(2).map(|pair| {
            let all = count(&pair[..1]) + SMOOTHING * self.alphabet.len() as f64;
            -((count(pair) + SMOOTHING) / all).ln()
        });
        losses.sum::<f64>() / (self.held_out.len() - 1) as f64
    }
}

/// A row of `length` tokens from each of `starts` on, and the token that follows each.
pub fn passages(tokens: &[i64], starts: &[usize], length: usize) -> Result<[Tensor; 2]> {
    let rows = starts
        .iter()
        .flat_map(|&start| &tokens[start..=start + length]);
    let rows = Tensor::from_vec(rows.copied().collect(), [starts.len(), length + 1])?;
    Ok([rows.slice((.., ..length))?, rows.slice((.., 1..))?])
}
