//! Operators that draw random numbers.

use tl_nn::{DType, Mode, Result, Rng, Tensor};

use super::call::Call;
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("Dropout", 1..=3, dropout),
    op("RandomNormalLike", 1..=1, random_normal_like),
];

fn dropout(spec: &mut Spec) -> Kernel {
    let (default_ratio, wants_mask) = (spec.get_or("ratio", 0.5), spec.wants_output(1));
    // Without the input `training_mode` nothing is drawn. With it, the caller's `Rng` is the seed.
    if !spec.has_input(2) {
        spec.allow("seed");
    }
    spec.gives_outputs(if spec.opset < 10 { 1 } else { 2 });
    Box::new(move |call| {
        let x = call.input(0);
        let is_training = call.optional(2).is_some() && call.number(2)?;
        let ratio = match call.optional(1) {
            _ if !is_training => 0.0,
            Some(_) => call.number(1)?,
            None => default_ratio,
        };
        if ratio != 0.0 {
            let factors = dropout_factors(call, ratio)?;
            return Ok(vec![x.try_mul(&factors)?, factors.ne(0)?]);
        }
        let mask = wants_mask.then(|| Tensor::ones(x.shape(), DType::Bool));
        [Ok(x.clone())].into_iter().chain(mask).collect()
    })
}

fn dropout_factors(call: &mut Call, ratio: f64) -> Result<Tensor> {
    let ones = call.input(0).ones_like()?;
    let Some(rng) = &mut call.rng else {
        bail!(
            InvalidArgument,
            "it was exported for training, and drops values at random; run it with `Mode::train`, or export the model in evaluation mode"
        );
    };
    tl_nn::dropout(&ones, ratio, &mut Mode::train(rng))
}

/// Randomness is explicit, so outside training each call draws the same noise.
fn random_normal_like(spec: &mut Spec) -> Kernel {
    let (mean, std) = (spec.get_or("mean", 0.0), spec.get_or("scale", 1.0));
    let (dtype, seed) = (
        spec.dtype("dtype"),
        spec.get::<f64>("seed").map(f64::to_bits),
    );
    let default_seed = spec.number as u64;
    kernel(move |call| {
        let (x, mut own) = (call.input(0), Rng::new(seed.unwrap_or(default_seed)));
        let rng = call
            .rng
            .as_deref_mut()
            .filter(|_| seed.is_none())
            .unwrap_or(&mut own);
        Tensor::normal(x.shape(), mean, std, dtype.unwrap_or(x.dtype()), rng)
    })
}
