//! Sums and products, and the statistics made from them.

use tl_kernels::internal::{Fold, Op, Reduced};

use super::apply;
use super::cast::in_f32;
use crate::autograd::is_recording;
use crate::axes::Axes;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::reduce::sum_to_shape;
use crate::shape::{Dim, Shape, same};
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

    /// The running sums along `dim`. Integers and bools are summed as, and to, `i64`.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[1.0f32, 2.0, 3.0], [3])?;
    /// assert_eq!(x.cumsum(0)?.to_vec::<f32>()?, [1.0, 3.0, 6.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn cumsum(&self, dim: impl Dim) -> Result<Tensor> {
        let dim = self.dim("cumsum", dim.signed())?;
        accumulated("cumsum", self, &|x| apply(Op::Cumsum { dim }, [x]))
    }

    /// The product over `axes`: 1 if they are empty. Integers and bools are multiplied as, and to, `i64`.
    pub fn prod(&self, axes: impl Axes) -> Result<Tensor> {
        let axes = axes.reduction_of("prod", self.shape())?;
        accumulated("prod", self, &|x| product(x, axes))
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

/// Applies `f` to floats as f32 or f64, and to anything else as i64.
fn accumulated(op: &str, x: &Tensor, f: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match x.dtype().is_floating_point() {
        true => in_f32(op, x, f),
        false => f(&x.to_dtype(DType::I64)?),
    }
}

/// Multiplies halves until one row is left. The gradient then needs no division, so zeros are no special case.
fn product(x: &Tensor, axes: Reduced) -> Result<Tensor> {
    if x.numel() == 0 {
        return apply(Op::Reduce(Fold::Sum, axes), [x])?.try_add(1);
    }
    let dims = |covered: bool| (0..x.ndim()).filter(move |&dim| axes.covers(dim) == covered);
    let (order, mut len): (Shape, _) = (dims(true).chain(dims(false)).collect(), axes.count());
    let mut rows = x.permute(&*order)?.reshape((len, -1))?.contiguous()?;
    let mut odd_rows = Tensor::ones([], x.dtype())?;
    while len > 1 {
        if len % 2 == 1 {
            odd_rows = odd_rows.try_mul(rows.narrow(0, len - 1, 1)?)?;
        }
        len /= 2;
        rows = rows.narrow(0, 0, len)?.try_mul(rows.narrow(0, len, len)?)?;
    }
    rows.try_mul(odd_rows)?.reshape(&*axes.result_shape())
}
