//! The lengths of vectors.

use tl_kernels::internal::{Fold, Op, Reduced};

use super::apply;
use super::cast::in_f32;
use super::extremes::extreme;
use crate::axes::Axes;
use crate::error::{Result, bail};
use crate::tensor::Tensor;

impl Tensor {
    /// The Euclidean norm over `axes`. Where it is 0, so is its gradient.
    ///
    /// The argument is not PyTorch's `p`: its `x.norm(1)` is `x.norm_with(.., 1.0)`.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[3.0f32, -4.0], [2])?;
    /// assert_eq!(x.norm(..)?.item::<f32>()?, 5.0);
    /// assert_eq!(x.norm_with(.., 1.0)?.item::<f32>()?, 7.0);
    /// assert_eq!(x.normalize(-1)?.to_vec::<f32>()?, [0.6, -0.8]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "vector_norm")]
    pub fn norm(&self, axes: impl Axes) -> Result<Tensor> {
        self.norm_with(axes, 2.0)
    }

    /// The `p`-norm over `axes`, `(Σ |x|ᵖ)^(1/p)`, with all their elements as one vector.
    ///
    /// A `p` of 0 counts the elements that aren't zero, and an infinite one gives the largest
    /// magnitude, or if negative the smallest.
    pub fn norm_with(&self, axes: impl Axes, p: f64) -> Result<Tensor> {
        let axes = axes.reduction_of("norm", self.shape())?;
        in_f32("norm", self, |x| norm("norm", x, axes, p))
    }

    /// Divides by the [`norm`](Self::norm) over `axes`, or by 1e-12 if that is more: `F.normalize`.
    pub fn normalize(&self, axes: impl Axes) -> Result<Tensor> {
        self.normalize_with(axes, 2.0, 1e-12)
    }

    /// Divides by the [`p`-norm](Self::norm_with) over `axes`, or by `eps` if that is more.
    pub fn normalize_with(&self, axes: impl Axes, p: f64, eps: f64) -> Result<Tensor> {
        const OP: &str = "normalize";
        let axes = Reduced {
            keep: true,
            ..axes.reduction_of(OP, self.shape())?
        };
        in_f32(OP, self, |x| {
            let length = norm(OP, x, axes, p)?.clamp_min(eps);
            x.try_div(length.map_err(|error| error.within(OP))?)
        })
    }
}

fn norm(op: &str, x: &Tensor, axes: Reduced, p: f64) -> Result<Tensor> {
    let sum = |x: Tensor| apply(Op::Reduce(Fold::Sum, axes), [&x]);
    match p {
        0.0 => sum(x.ne(0)?.to_dtype(x.dtype())?),
        1.0 => sum(x.abs()?),
        2.0 => power(&sum(x.square()?)?, 0.5),
        f64::INFINITY => extreme(op, Fold::Max, &x.abs()?, axes),
        f64::NEG_INFINITY => extreme(op, Fold::Min, &x.abs()?, axes),
        _ if p.is_nan() => bail!(InvalidArgument, "{op}: expected a p that isn't NaN"),
        _ => power(&sum(power(&x.abs()?, p)?)?, 1.0 / p),
    }
}

/// `xᵖ`, with a gradient of 0 at 0, where the slope may be infinite.
fn power(x: &Tensor, p: f64) -> Result<Tensor> {
    let is_zero = x.eq(0)?;
    x.masked_fill(&is_zero, 1)?
        .pow(p)?
        .masked_fill(&is_zero, 0f64.powf(p))
}
