//! Sums, and the statistics made from them.

use tl_simd::internal::{Binary, Unary};

use super::cast::in_f32;
use crate::autograd::{derivative, is_recording, record};
use crate::axes::{Axes, Reduced};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::elementwise::{binary, binary_owned, unary, unary_owned};
use crate::kernels::reduce::{Fold, reduce};
use crate::tensor::{Tensor, data};

impl Tensor {
    /// The sum over `axes`: 0 if they are empty. Integers and bools are summed as, and to, `i64`.
    ///
    /// It is taken pairwise, so it stays accurate for long tensors.
    pub fn sum(&self, axes: impl Axes) -> Result<Tensor> {
        sum(self, axes.reduction_of("sum", self.shape())?)
    }

    /// The sum of all elements, as a scalar: `sum(..)`.
    pub fn sum_all(&self) -> Result<Tensor> {
        self.sum(..)
    }

    /// The mean of floating-point elements over `axes`: NaN if they are empty.
    pub fn mean(&self, axes: impl Axes) -> Result<Tensor> {
        mean(self, axes.reduction_of("mean", self.shape())?)
    }

    /// The mean of all elements, as a scalar: `mean(..)`.
    pub fn mean_all(&self) -> Result<Tensor> {
        self.mean(..)
    }

    /// The variance over `axes`. As in PyTorch, it divides by one less than the number of elements.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[1.0f32, 3.0], [2])?;
    /// assert_eq!(x.var(0)?.item::<f32>()?, 2.0);
    /// assert_eq!(x.var_with(0, 0)?.item::<f32>()?, 1.0);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn var(&self, axes: impl Axes) -> Result<Tensor> {
        self.var_with(axes, 1)
    }

    /// The variance, dividing by the number of elements less `correction`.
    pub fn var_with(&self, axes: impl Axes, correction: usize) -> Result<Tensor> {
        spread(
            "var",
            self,
            axes.reduction_of("var", self.shape())?,
            correction,
            false,
        )
    }

    /// The square root of [`var`](Self::var). Where it is 0, so is its gradient.
    pub fn std(&self, axes: impl Axes) -> Result<Tensor> {
        self.std_with(axes, 1)
    }

    /// The square root of [`var_with`](Self::var_with).
    pub fn std_with(&self, axes: impl Axes, correction: usize) -> Result<Tensor> {
        spread(
            "std",
            self,
            axes.reduction_of("std", self.shape())?,
            correction,
            true,
        )
    }

    /// `ln Σ eˣ` over `axes`, without overflow: −∞ if they are empty.
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Tensor> {
        logsumexp(self, axes.reduction_of("logsumexp", self.shape())?)
    }
}

/// Untracked sums of the kept shape.
fn sums(x: &Tensor, axes: &Reduced) -> Result<Tensor> {
    reduce(Fold::Sum, x, &axes.kept_shape())
}

fn sum(x: &Tensor, axes: Reduced) -> Result<Tensor> {
    let backward = derivative("sum", move |ctx, grad| ctx.set_grad(0, axes.spread(grad)));
    record(backward, &[x], axes.finish(sums(x, &axes)?))
}

fn mean(x: &Tensor, axes: Reduced) -> Result<Tensor> {
    let count = axes.count() as f64;
    in_f32("mean", x, |x| {
        let backward = derivative("mean", move |ctx, grad| {
            ctx.set_grad(0, axes.spread(grad.try_div(count)?))
        });
        record(backward, &[x], axes.finish(sums(x, &axes)?.try_div(count)?))
    })
}

/// The variance, or with `root` the standard deviation. The mean is taken off before squaring.
fn spread(
    op: &'static str,
    x: &Tensor,
    axes: Reduced,
    correction: usize,
    root: bool,
) -> Result<Tensor> {
    let divisor = axes.count().saturating_sub(correction) as f64;
    in_f32(op, x, |x| {
        let centered = binary(
            Binary::Sub,
            x,
            &sums(x, &axes)?.try_div(axes.count() as f64)?,
        )?;
        let saved = is_recording(&[x]).then(|| centered.clone());
        let squares = sums(&unary_owned(Unary::Square, centered)?, &axes)?;
        if x.dtype() == DType::F32 && left_f32_range(x, &squares)? {
            return spread(op, &x.to_dtype(DType::F64)?, axes, correction, root)?
                .to_dtype(DType::F32);
        }
        let mut result = squares.try_div(divisor)?;
        if root {
            result = unary_owned(Unary::Sqrt, result)?;
        }
        let Some(centered) = saved else {
            return Ok(axes.finish(result));
        };
        let deviation = root.then(|| result.clone());
        let backward = derivative(op, move |ctx, grad| {
            let grad = axes.restore(grad);
            let factor = match &deviation {
                Some(deviation) => grad.try_div(deviation)?.masked_fill(&deviation.eq(0)?, 0)?,
                None => grad.try_mul(2)?,
            };
            ctx.set_grad(
                0,
                binary(Binary::Mul, &centered, &factor.try_div(divisor)?)?,
            )
        });
        record(backward, &[x], axes.finish(result))
    })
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

fn logsumexp(x: &Tensor, axes: Reduced) -> Result<Tensor> {
    in_f32("logsumexp", x, |x| {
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
        let result = binary_owned(
            Binary::Add,
            unary_owned(Unary::Log, sums(&exps, &axes)?)?,
            &max,
        )?;
        let (input, output) = (x.detach(), result.clone());
        let backward = derivative("logsumexp", move |ctx, grad| {
            let shares = unary_owned(Unary::Exp, binary(Binary::Sub, &input, &output)?)?;
            ctx.set_grad(0, binary_owned(Binary::Mul, shares, &axes.restore(grad))?)
        });
        record(backward, &[x], axes.finish(result))
    })
}
