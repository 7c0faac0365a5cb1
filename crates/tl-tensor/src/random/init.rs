//! Initial weights by fan-in and fan-out, and permutations.

use super::Rng;
use super::uniform::uniform;
use crate::create::create;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::{Tensor, data_mut};

impl Tensor {
    /// He initialisation of a weight of shape `[out, in, kernel...]`: uniform within
    /// ±√(6 / ((1 + `negative_slope`²) · fan-in)).
    ///
    /// The slope is that of the activation that follows, so 0 for a ReLU. PyTorch calls it `a`, and
    /// its linear and convolution layers use √5.
    pub fn kaiming_uniform(
        shape: impl AsRef<[usize]>,
        negative_slope: f64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        // Both bounds are computed in PyTorch's order, which decides their last bit.
        let gain = (2.0 / (1.0 + negative_slope * negative_slope)).sqrt();
        scaled_by_fans(
            "kaiming_uniform",
            shape.as_ref(),
            dtype,
            rng,
            |fan_in, _| gain / fan_in.sqrt(),
        )
    }

    /// Glorot initialisation of a weight of shape `[out, in, kernel...]`: uniform within
    /// ±`gain` · √(6 / (fan-in + fan-out)).
    pub fn xavier_uniform(
        shape: impl AsRef<[usize]>,
        gain: f64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        scaled_by_fans(
            "xavier_uniform",
            shape.as_ref(),
            dtype,
            rng,
            |fan_in, fan_out| gain * (2.0 / (fan_in + fan_out)).sqrt(),
        )
    }

    /// The `i64` values from 0 to `n - 1` in random order.
    pub fn randperm(n: usize, rng: &mut Rng) -> Result<Tensor> {
        let mut tensor = create("randperm", &[n], DType::I64, false)?;
        let order = data_mut::<i64>(&mut tensor)?;
        order.iter_mut().zip(0..).for_each(|(slot, i)| *slot = i);
        // PyTorch changes its shuffle where one word per draw would be too biased.
        if n < u32::MAX as usize / 20 {
            (0..n.saturating_sub(1)).for_each(|i| order.swap(i, i + rng.below(n - i, true)));
        } else {
            (0..n).for_each(|i| order.swap(i, rng.below(i + 1, false)));
        }
        Ok(tensor)
    }
}

/// Uniform around zero, with a standard `deviation` that depends on the fan-in and fan-out.
fn scaled_by_fans(
    op: &str,
    shape: &[usize],
    dtype: DType,
    rng: &mut Rng,
    deviation: impl Fn(f64, f64) -> f64,
) -> Result<Tensor> {
    let [outputs, inputs, kernel @ ..] = shape else {
        bail!(
            Shape,
            "{op}: expected a weight of at least two dimensions, got shape {shape:?}"
        );
    };
    let area: f64 = kernel.iter().map(|&size| size as f64).product();
    let deviation = if shape.contains(&0) {
        0.0
    } else {
        deviation(*inputs as f64 * area, *outputs as f64 * area)
    };
    let bound = 3f64.sqrt() * deviation;
    uniform(op, shape, -bound, bound, dtype, rng)
}
