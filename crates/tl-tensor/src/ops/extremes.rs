//! The largest and smallest elements, and their positions.

use tl_kernels::internal::{Fold, Op, Reduced};

use super::apply;
use crate::axes::Axes;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::shape::{Dim, Shape};
use crate::tensor::Tensor;

impl Tensor {
    /// The largest element over `axes`, or NaN if there is one. Equal elements share the gradient.
    pub fn amax(&self, axes: impl Axes) -> Result<Tensor> {
        extreme(
            "amax",
            Fold::Max,
            self,
            axes.reduction_of("amax", self.shape())?,
        )
    }

    /// The smallest element over `axes`, or NaN if there is one. Equal elements share the gradient.
    pub fn amin(&self, axes: impl Axes) -> Result<Tensor> {
        extreme(
            "amin",
            Fold::Min,
            self,
            axes.reduction_of("amin", self.shape())?,
        )
    }

    /// The largest element over `axes`, and its [`argmax`](Self::argmax), which gets the gradient.
    ///
    /// PyTorch's `x.max()`, with no dimension, is [`amax(..)`](Self::amax).
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let q = Tensor::from_slice(&[1.0f32, 7.0, 9.0, 2.0], [2, 2])?;
    /// let (values, actions) = q.max(1)?;
    /// assert_eq!(values.to_vec::<f32>()?, [7.0, 9.0]);
    /// assert_eq!(actions.to_vec::<i64>()?, [1, 0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn max(&self, axes: impl Axes) -> Result<(Tensor, Tensor)> {
        value_and_position("max", true, self, axes.reduction_of("max", self.shape())?)
    }

    /// The smallest element over `axes`, and its [`argmin`](Self::argmin), which gets the gradient.
    pub fn min(&self, axes: impl Axes) -> Result<(Tensor, Tensor)> {
        value_and_position("min", false, self, axes.reduction_of("min", self.shape())?)
    }

    /// The `i64` index of the largest element over `axes`, counted row by row if they are several.
    ///
    /// The first of equal elements wins, and NaN beats any number.
    pub fn argmax(&self, axes: impl Axes) -> Result<Tensor> {
        position(
            "argmax",
            true,
            self,
            axes.reduction_of("argmax", self.shape())?,
        )
    }

    /// As [`argmax`](Self::argmax), for the smallest element.
    pub fn argmin(&self, axes: impl Axes) -> Result<Tensor> {
        position(
            "argmin",
            false,
            self,
            axes.reduction_of("argmin", self.shape())?,
        )
    }

    /// The `k` largest elements along `dim` in falling order, and their `i64` indices.
    ///
    /// NaN counts as the largest, and of equal elements the earlier comes first.
    pub fn topk(&self, k: usize, dim: impl Dim) -> Result<(Tensor, Tensor)> {
        self.topk_with(k, dim, true)
    }

    /// [`topk`](Self::topk), or unless `largest`, the `k` smallest elements in rising order.
    pub fn topk_with(&self, k: usize, dim: impl Dim, largest: bool) -> Result<(Tensor, Tensor)> {
        topk(self, k, self.dim("topk", dim.signed())?, largest)
    }

    /// The elements in rising order along `dim`, and their `i64` indices.
    ///
    /// NaN counts as the largest, and equal elements keep their order.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let (values, indices) = Tensor::from_slice(&[3.0f32, 1.0, 2.0], [3])?.sort(-1)?;
    /// assert_eq!(values.to_vec::<f32>()?, [1.0, 2.0, 3.0]);
    /// assert_eq!(indices.to_vec::<i64>()?, [1, 2, 0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn sort(&self, dim: impl Dim) -> Result<(Tensor, Tensor)> {
        self.sort_with(dim, false)
    }

    /// [`sort`](Self::sort), or with `descending` in falling order.
    pub fn sort_with(&self, dim: impl Dim, descending: bool) -> Result<(Tensor, Tensor)> {
        sort(self, self.dim("sort", dim.signed())?, descending)
    }

    /// The indices that [`sort`](Self::sort) gives.
    pub fn argsort(&self, dim: impl Dim) -> Result<Tensor> {
        self.argsort_with(dim, false)
    }

    /// The indices that [`sort_with`](Self::sort_with) gives.
    pub fn argsort_with(&self, dim: impl Dim, descending: bool) -> Result<Tensor> {
        Ok(sort(
            &self.detach(),
            self.dim("argsort", dim.signed())?,
            descending,
        )?
        .1)
    }

    /// Whether any element over `axes` is true, or not zero: false if they are empty.
    pub fn any(&self, axes: impl Axes) -> Result<Tensor> {
        truth(Fold::Max, self, axes.reduction_of("any", self.shape())?)
    }

    /// Whether every element over `axes` is true, or not zero: true if they are empty.
    pub fn all(&self, axes: impl Axes) -> Result<Tensor> {
        truth(Fold::Min, self, axes.reduction_of("all", self.shape())?)
    }
}

pub(super) fn extreme(op: &str, fold: Fold, x: &Tensor, axes: Reduced) -> Result<Tensor> {
    expect_elements(op, &axes)?;
    apply(Op::Reduce(fold, axes), [x])
}

fn truth(fold: Fold, x: &Tensor, axes: Reduced) -> Result<Tensor> {
    match x.numel() {
        0 => Tensor::full(axes.result_shape(), fold == Fold::Min, DType::Bool),
        _ => apply(Op::Reduce(fold, axes), [&x.to_dtype(DType::Bool)?]),
    }
}

/// Refuses to look for an extreme among no elements.
fn expect_elements(op: &str, axes: &Reduced) -> Result<()> {
    match (0..axes.shape.len()).find(|&dim| axes.covers(dim) && axes.shape[dim] == 0) {
        Some(dim) => bail!(
            Shape,
            "{op}: dimension {dim} of shape {:?} is empty",
            axes.shape
        ),
        None => Ok(()),
    }
}

/// A matrix with a row for each element of the result.
fn as_rows(op: &str, x: &Tensor, axes: &Reduced) -> Result<Tensor> {
    expect_elements(op, axes)?;
    let dims = |covered: bool| (0..x.ndim()).filter(move |&dim| axes.covers(dim) == covered);
    let order: Shape = dims(false).chain(dims(true)).collect();
    x.permute(&*order)?
        .reshape([x.numel() / axes.count(), axes.count()])
}

fn first_extreme(rows: &Tensor, largest: bool) -> Result<Tensor> {
    apply(Op::ArgExtreme { largest }, [&rows.detach()])
}

fn top(rows: &Tensor, k: usize, largest: bool) -> Result<Tensor> {
    apply(Op::ArgTop { k, largest }, [rows])
}

fn position(op: &str, largest: bool, x: &Tensor, axes: Reduced) -> Result<Tensor> {
    first_extreme(&as_rows(op, &x.detach(), &axes)?, largest)?.reshape(&*axes.result_shape())
}

fn value_and_position(
    op: &str,
    largest: bool,
    x: &Tensor,
    axes: Reduced,
) -> Result<(Tensor, Tensor)> {
    let (rows, shape) = (as_rows(op, x, &axes)?, axes.result_shape());
    let positions = first_extreme(&rows, largest)?;
    Ok((
        rows.gather(1, &positions)?.reshape(&*shape)?,
        positions.reshape(&*shape)?,
    ))
}

fn sort(x: &Tensor, dim: usize, descending: bool) -> Result<(Tensor, Tensor)> {
    topk(x, x.shape().get(dim).copied().unwrap_or(1), dim, descending)
}

fn topk(x: &Tensor, k: usize, dim: usize, largest: bool) -> Result<(Tensor, Tensor)> {
    if k > x.shape().get(dim).copied().unwrap_or(1) {
        bail!(
            InvalidArgument,
            "topk: can't take {k} elements along dimension {dim} of shape {:?}",
            x.shape()
        );
    }
    if x.ndim() == 0 {
        let (values, positions) = topk(&x.unsqueeze(0)?, k, 0, largest)?;
        return Ok((values.squeeze(0)?, positions.squeeze(0)?));
    }
    let positions = top(&x.detach().transpose(dim, -1)?, k, largest)?.transpose(dim, -1)?;
    Ok((x.gather(dim, &positions)?, positions))
}
