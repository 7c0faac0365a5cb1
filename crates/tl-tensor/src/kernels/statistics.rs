//! Variance and log-sum-exp of f32 or f64 tensors. Results keep the reduced dimensions, with size 1.

use tl_kernels::internal::{Binary, Fold, Reduced, Unary};

use super::cast::cast;
use super::elementwise::{binary, binary_owned, unary, unary_owned};
use super::reduce::reduce;
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Tensor, data};

fn sums(x: &Tensor, axes: &Reduced) -> Result<Tensor> {
    reduce(Fold::Sum, x, &axes.kept_shape())
}

/// The variance, or with `root` the standard deviation, and if asked the deviations from the mean.
/// Both are in f64 if f32 can't hold the squares.
pub(crate) fn variance(
    x: &Tensor,
    axes: &Reduced,
    correction: usize,
    root: bool,
    keep_deviations: bool,
) -> Result<(Tensor, Option<Tensor>)> {
    let deviations = binary(
        Binary::Sub,
        x,
        &sums(x, axes)?.try_div(axes.count() as f64)?,
    )?;
    let kept = keep_deviations.then(|| deviations.clone());
    let squares = sums(&unary_owned(Unary::Square, deviations)?, axes)?;
    if x.dtype() == DType::F32 && left_f32_range(x, &squares)? {
        return variance(
            &cast(x, DType::F64)?,
            axes,
            correction,
            root,
            keep_deviations,
        );
    }
    let result = squares.try_div(axes.count().saturating_sub(correction) as f64)?;
    Ok((
        if root {
            unary_owned(Unary::Sqrt, result)?
        } else {
            result
        },
        kept,
    ))
}

/// Whether any of the sums of squared deviations of `x` has overflowed, or may have underflowed.
fn left_f32_range(x: &Tensor, squares: &Tensor) -> Result<bool> {
    // Squares that underflow don't count beside a larger sum.
    const SMALL_SUM: f32 = 1e-25;
    // Two larger values differ by enough to be squared, or not at all.
    const SMALL_VALUE: f32 = 1e-10;
    let any = |x: &Tensor, test: fn(f32) -> bool| -> Result<bool> {
        let x = x.dense()?;
        Ok(data::<f32>(&x)?[..x.numel()]
            .iter()
            .any(|&value| test(value)))
    };
    Ok(any(squares, |sum| !sum.is_finite())?
        || any(squares, |sum| sum < SMALL_SUM)? && any(x, |x| x != 0.0 && x.abs() < SMALL_VALUE)?)
}

pub(crate) fn log_sum_exp(x: &Tensor, axes: &Reduced) -> Result<Tensor> {
    // An infinite maximum would turn the differences into NaN.
    let largest = if x.dtype() == DType::F32 {
        f32::MAX.into()
    } else {
        f64::MAX
    };
    let max = unary(
        Unary::Clamp(-largest, largest),
        &reduce(Fold::Max, x, &axes.kept_shape())?,
    )?;
    let exps = unary_owned(Unary::Exp, binary(Binary::Sub, x, &max)?)?;
    binary_owned(
        Binary::Add,
        unary_owned(Unary::Log, sums(&exps, axes)?)?,
        &max,
    )
}
