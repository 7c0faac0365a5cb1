//! Sums, and the statistics made from them.

use tl_kernels::internal::{Fold, Op};

use super::apply;
use super::cast::in_f32;
use crate::autograd::is_recording;
use crate::axes::Axes;
use crate::error::Result;
use crate::kernels::reduce::sum_to_shape;
use crate::shape::{Shape, same};
use crate::tensor::Tensor;

impl Tensor {
    /// The sum over `axes`: 0 if they are empty. Integers and bools are summed as, and to, `i64`.
    ///
    /// It is taken pairwise, so it stays accurate for long tensors.
    pub fn sum(&self, axes: impl Axes) -> Result<Tensor> {
        apply(
            Op::Reduce(Fold::Sum, axes.reduction_of("sum", self.shape())?),
            [self],
        )
    }

    /// The sum of all elements, as a scalar: `sum(..)`.
    pub fn sum_all(&self) -> Result<Tensor> {
        self.sum(..)
    }

    /// The mean of floating-point elements over `axes`: NaN if they are empty.
    pub fn mean(&self, axes: impl Axes) -> Result<Tensor> {
        apply_in_f32(Op::Mean(axes.reduction_of("mean", self.shape())?), self)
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
        let axes = axes.reduction_of("var", self.shape())?;
        apply_in_f32(
            Op::Var {
                axes,
                correction,
                root: false,
            },
            self,
        )
    }

    /// The square root of [`var`](Self::var). Where it is 0, so is its gradient.
    pub fn std(&self, axes: impl Axes) -> Result<Tensor> {
        self.std_with(axes, 1)
    }

    /// The square root of [`var_with`](Self::var_with).
    pub fn std_with(&self, axes: impl Axes, correction: usize) -> Result<Tensor> {
        let axes = axes.reduction_of("std", self.shape())?;
        apply_in_f32(
            Op::Var {
                axes,
                correction,
                root: true,
            },
            self,
        )
    }

    /// `ln Σ eˣ` over `axes`, without overflow: −∞ if they are empty.
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Tensor> {
        apply_in_f32(
            Op::LogSumExp(axes.reduction_of("logsumexp", self.shape())?),
            self,
        )
    }
}

/// Sums over the dimensions along which `shape` broadcasts to `x`.
#[inline]
pub(crate) fn summed_to(x: Tensor, shape: &[usize]) -> Result<Tensor> {
    if same(x.shape(), shape) {
        return Ok(x);
    }
    if !is_recording(&[&x]) {
        return sum_to_shape(x, shape);
    }
    let added = x.ndim() - shape.len();
    let dims: Shape = (0..x.ndim())
        .filter(|&dim| dim < added || shape[dim - added] != x.shape()[dim])
        .collect();
    x.sum(&*dims)?.reshape(shape)
}

fn apply_in_f32(op: Op, x: &Tensor) -> Result<Tensor> {
    in_f32(op.name(), x, |x| apply(op, [x]))
}
