//! The inputs of the ops in the table, as `benches/peers/op_cases.py` explains and makes them.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::Deserialize;
use tl_nn::prelude::*;

/// The number of the input that serves as the output's gradient.
pub const UPSTREAM: usize = 9;

const FINE: usize = 65_521;
const SPECIAL: [f64; 9] = [
    f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    0.0,
    0.0,
    60.0,
    -60.0,
    1.0,
    -1.0,
];

/// The ops' inputs, and the sets of sizes that they are tested and timed at.
#[derive(Deserialize)]
#[allow(missing_docs)]
pub struct Cases {
    pub tested: Vec<Sizes>,
    pub timed: Vec<Sizes>,
    pub ops: Vec<Op>,
}

impl Cases {
    /// What the generator last wrote.
    pub fn committed() -> Self {
        serde_json::from_str(include_str!("fixtures/table.json")).expect("the table is valid")
    }
}

/// One way to fill in the letters of an input's shape.
#[derive(Deserialize)]
#[allow(missing_docs)]
pub struct Sizes {
    pub name: String,
    letters: HashMap<String, usize>,
    pub coarse: bool,
    pub broadcast: bool,
    pub special: bool,
}

/// A line of the table.
#[derive(Deserialize)]
#[allow(missing_docs)]
pub struct Op {
    pub name: String,
    inputs: Vec<String>,
    #[serde(default)]
    skip: Vec<String>,
}

impl Op {
    /// Whether there is no answer for these sizes.
    pub fn skips(&self, sizes: &Sizes) -> bool {
        self.skip
            .iter()
            .any(|word| word == "all" || sizes.name.starts_with(word))
    }

    /// The inputs, whose floats are `dtype`. Those that get a gradient are leaves.
    pub fn inputs(&self, sizes: &Sizes, dtype: DType) -> Result<Vec<Tensor>> {
        let specs = self.inputs.iter().enumerate();
        specs
            .map(|(number, spec)| make_input(spec, number, sizes, dtype))
            .collect()
    }
}

/// Scattered whole numbers below a prime `modulus`.
pub fn draws(number: usize, count: usize, modulus: usize) -> impl Iterator<Item = i64> {
    let step = (modulus * (382 + 47 * number) / 1000) as i64;
    (0..count as i64).map(move |i| (i * step + 31 * number as i64 + 7) % modulus as i64)
}

/// Values within ±4, none of them zero.
pub fn reals(number: usize, shape: &[usize], coarse: bool) -> Result<Tensor> {
    // Unoptimised, drawing them again for each op would take most of the tests' time.
    thread_local!(static DRAWN: RefCell<HashMap<(usize, bool), Vec<f64>>> = RefCell::default());
    let (modulus, unit) = if coarse {
        (251, 64.0)
    } else {
        (FINE, 16_384.0)
    };
    let count = shape.iter().product();
    DRAWN.with_borrow_mut(|drawn| {
        let values = drawn.entry((number, coarse)).or_default();
        if values.len() < count {
            *values = draws(number, count, modulus)
                .map(|k| (2 * k - modulus as i64) as f64 / unit)
                .collect();
        }
        Tensor::from_slice(&values[..count], shape)
    })
}

fn make_input(spec: &str, number: usize, sizes: &Sizes, dtype: DType) -> Result<Tensor> {
    let size = |word: &str| word.parse().unwrap_or_else(|_| sizes.letters[word]);
    let mut words = spec.split(' ');
    let kind = words.next().unwrap_or_default();
    let shape: Vec<usize> = words.map(size).collect();
    let whole = draws(number, shape.iter().product(), FINE);
    let mut values = match (kind, kind.strip_prefix('<')) {
        ("m", _) => Tensor::from_vec(whole.map(|k| k % 3 == 0).collect(), &shape)?,
        ("n", _) => Tensor::from_vec(whole.map(|k| k % 15 - 7).collect(), &shape)?,
        (_, Some(bound)) => Tensor::from_vec(
            whole.map(|k| k % size(bound).max(1) as i64).collect(),
            &shape,
        )?,
        ("p" | "P", _) => reals(number, &shape, sizes.coarse)?
            .abs()?
            .to_dtype(dtype)?,
        ("u" | "U", _) => (reals(number, &shape, sizes.coarse)?.abs()? / 4.0).to_dtype(dtype)?,
        _ => {
            let mut values = reals(number, &shape, sizes.coarse)?;
            if sizes.special {
                for (x, k) in values.as_mut_slice::<f64>()?.iter_mut().zip(whole) {
                    *x = *SPECIAL.get(k as usize % 61).unwrap_or(x);
                }
            }
            values.to_dtype(dtype)?
        }
    };
    if sizes.broadcast && !shape.is_empty() {
        values = values
            .narrow(if number > 0 { -1 } else { 0 }, 0, 1)?
            .expand(&shape)?;
    }
    if matches!(kind, "x" | "p" | "u") {
        values.requires_grad()
    } else {
        Ok(values)
    }
}
