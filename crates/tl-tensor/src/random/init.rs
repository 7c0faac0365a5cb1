//! Random tensors and weight initialisation.

use super::Rng;
use crate::create::create;
use crate::dtype::{DType, not_real};
use crate::error::{Result, bail};
use crate::tensor::{Tensor, data_mut};

impl Tensor {
    /// Uniform `f32` or `f64` values from 0 up to, but not including, 1.
    pub fn rand(shape: impl AsRef<[usize]>, dtype: DType, rng: &mut Rng) -> Result<Tensor> {
        uniform("rand", shape.as_ref(), 0.0, 1.0, dtype, rng)
    }

    /// Uniform `f32` or `f64` values from `low` up to, but not including, `high`.
    pub fn uniform(
        shape: impl AsRef<[usize]>,
        low: f64,
        high: f64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        uniform("uniform", shape.as_ref(), low, high, dtype, rng)
    }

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

fn uniform(
    op: &str,
    shape: &[usize],
    low: f64,
    high: f64,
    dtype: DType,
    rng: &mut Rng,
) -> Result<Tensor> {
    macro_rules! draw {
        ($type:ty, $unit:ident) => {{
            let (start, end) = (low as $type, high as $type);
            if !(low <= high && (end - start).is_finite()) {
                bail!(InvalidArgument, "{op}: expected low <= high, a finite distance apart in {dtype}, got {low:?} and {high:?}");
            }
            let mut tensor = create(op, shape, dtype, false)?;
            data_mut::<$type>(&mut tensor)?.fill_with(|| {
                // PyTorch fuses this multiply-add, and wraps a value that was rounded up to the end.
                let value = rng.$unit().mul_add(end - start, start);
                if value == end { start } else { value }
            });
            Ok(tensor)
        }};
    }
    match dtype {
        DType::F32 => draw!(f32, rand_f32),
        DType::F64 => draw!(f64, rand),
        _ => Err(not_real(op, dtype)),
    }
}
