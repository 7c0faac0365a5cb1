//! Drawing categories by weight.

use tl_mem::Block;
use tl_simd::internal::{extreme, vectorized};

use super::float::Sample;
use super::{Rng, Stream};
use crate::create::create;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::{Tensor, data_mut};

impl Tensor {
    /// Draws `num_samples` categories from each row of weights, as `i64` indices.
    ///
    /// The weights are floats of shape `[categories]` or `[rows, categories]`, and needn't sum to 1.
    /// The result has `num_samples` in place of `categories`. Without `replacement`, no category
    /// comes twice in a row of it. A category of weight 0 is never drawn.
    ///
    /// ```
    /// # use tl_tensor::{Rng, Tensor};
    /// let policy = Tensor::from_slice(&[0.0f32, 1.0, 0.0, 0.5, 0.0, 0.5], [2, 3])?;
    /// let actions = policy.multinomial(1, true, &mut Rng::new(0))?;
    /// assert!(matches!(actions.as_slice::<i64>()?, [1, 0 | 2]));
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A weight that is negative, NaN or infinite, or a row with too few weights above 0.
    pub fn multinomial(
        &self,
        num_samples: usize,
        replacement: bool,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        let (rows, categories) = match *self.shape() {
            [categories @ 1..=usize::MAX] => (1, categories),
            [rows, categories @ 1..=usize::MAX] => (rows, categories),
            ref shape => bail!(
                Shape,
                "multinomial: expected weights of shape [categories] or [rows, categories], with at least one category, got {shape:?}"
            ),
        };
        let dtype = self.dtype();
        if !dtype.is_floating_point() {
            bail!(
                DType,
                "multinomial: expected floating-point weights, got {dtype}; convert with `to_dtype`"
            );
        }
        if num_samples == 0 {
            bail!(
                InvalidArgument,
                "multinomial: expected at least 1 sample, got 0"
            );
        }
        let mut weights = self.detach().to_dtype(DType::F64)?.row_major()?;
        let weights = data_mut::<f64>(&mut weights)?;
        for (index, row) in weights.chunks_mut(categories).enumerate() {
            vectorized(
                #[inline(always)]
                || {
                    check_row(index, row, if replacement { 1 } else { num_samples })
                        .map(|()| rescale(row))
                },
            )?;
        }
        let shape = &[rows, num_samples][2 - self.ndim()..];
        let mut samples = create("multinomial", shape, DType::I64, false)?;
        let rows = weights
            .chunks_mut(categories)
            .zip(data_mut(&mut samples)?.chunks_mut(num_samples));
        // PyTorch races even for one sample, and adds up weights in their own precision.
        let as_torch = matches!(rng.0, Stream::Torch(_));
        let races = if num_samples == 1 {
            as_torch
        } else {
            !replacement
        };
        if races {
            let mut entries = Block::new(categories)?;
            rows.for_each(|(row, samples)| race(row, samples, &mut entries, rng));
        } else if as_torch && dtype != DType::F64 {
            rows.for_each(|(row, samples)| look_up(row, samples, |x| (x as f32).into(), rng));
        } else {
            rows.for_each(|(row, samples)| look_up(row, samples, |x| x, rng));
        }
        Ok(samples)
    }
}

#[inline(always)]
fn check_row(index: usize, row: &[f64], needed: usize) -> Result<()> {
    let is_bad = |&weight: &f64| !(0.0..f64::INFINITY).contains(&weight);
    // Only a loop that never stops early is vectorised.
    if row.iter().fold(false, |any, weight| any | is_bad(weight))
        && let Some(at) = row.iter().position(is_bad)
    {
        bail!(
            InvalidArgument,
            "multinomial: weight {at} of row {index} is {:?}; expected a finite number, 0 or more",
            row[at]
        );
    }
    match row.iter().filter(|&&weight| weight > 0.0).count() {
        0 => bail!(
            InvalidArgument,
            "multinomial: every weight of row {index} is 0; expected at least one above 0"
        ),
        possible if possible < needed => bail!(
            InvalidArgument,
            "multinomial: can't draw {needed} samples without replacement from row {index}, which has {possible} above 0 among its weights"
        ),
        _ => Ok(()),
    }
}

/// Brings the largest weight near 1, so that nothing overflows. A power of two changes no rounding.
#[inline(always)]
fn rescale(row: &mut [f64]) {
    const FRACTION: u32 = f64::MANTISSA_DIGITS - 1;
    let largest = extreme(true, row);
    let exponent = (2 * 1023 - (largest.to_bits() >> FRACTION)).max(1);
    let factor = f64::from_bits(exponent << FRACTION);
    for weight in row {
        // A weight that underflows still has to beat the zeros.
        let least = if *weight > 0.0 {
            f64::MIN_POSITIVE
        } else {
            0.0
        };
        *weight = (*weight * factor).max(least);
    }
}

/// Each category waits an exponential time with its weight as the rate, and the first ones win.
/// An entry is the inverse of that time, and the category.
fn race(row: &[f64], samples: &mut [i64], entries: &mut [[f64; 2]], rng: &mut Rng) {
    for (category, (entry, &weight)) in entries.iter_mut().zip(row).enumerate() {
        let wait = (1.0 - rng.rand()).logarithm().abs();
        *entry = [
            if weight > 0.0 { weight / wait } else { -1.0 },
            category as f64,
        ];
    }
    let order = |a: &[f64; 2], b: &[f64; 2]| b[0].total_cmp(&a[0]).then(a[1].total_cmp(&b[1]));
    entries.select_nth_unstable_by(samples.len() - 1, order);
    entries[..samples.len()].sort_unstable_by(order);
    for (sample, [_, category]) in samples.iter_mut().zip(entries) {
        *sample = *category as i64;
    }
}

/// Turns `row` into its running share of the total, which ends at 1, and looks uniforms up in it.
fn look_up(row: &mut [f64], samples: &mut [i64], round: impl Fn(f64) -> f64, rng: &mut Rng) {
    let mut total = 0.0;
    for weight in &mut *row {
        total = round(total + *weight);
        *weight = total;
    }
    row.iter_mut().for_each(|sum| *sum = round(*sum / total));
    samples.fill_with(|| {
        let unit = rng.rand();
        row.partition_point(|&share| share <= unit) as i64
    });
}
