//! The dimensions that a reduction covers.

use std::ops::RangeFull;

use crate::error::{Result, bail};
use crate::layout::Layout;
use crate::shape::{Dim, Dims, Shape, resolve_dim, with_dims};
use crate::tensor::Tensor;

/// The dimensions to reduce: one [`Dim`], an array, slice or `Vec` of them, or `..` for all.
///
/// The result no longer has them, unless they are wrapped in [`KeepDim`]. As in PyTorch, an empty
/// list means all. This trait is sealed.
///
/// ```
/// # use tl_tensor::{DType, KeepDim, Tensor};
/// let x = Tensor::ones([2, 3, 4], DType::F32)?;
/// assert_eq!(x.sum(-1)?.shape(), [2, 3]);
/// assert_eq!(x.sum([0, 2])?.shape(), [3]);
/// assert_eq!(x.sum(KeepDim(1))?.shape(), [2, 1, 4]);
/// assert_eq!(x.sum(..)?.item::<f32>()?, 24.0);
/// # Ok::<(), tl_tensor::Error>(())
/// ```
pub trait Axes: sealed::Axes {}

/// [`Axes`] that stay in the result with size 1, so that it broadcasts: PyTorch's `keepdim=True`.
#[derive(Clone, Copy, Debug)]
pub struct KeepDim<A>(pub A);

mod sealed {
    pub trait Axes {
        fn reduction_of(&self, op: &str, shape: &[usize]) -> crate::Result<super::Reduced>;
    }
}

macro_rules! axes {
    ($([$($generics:tt)*] $type:ty, |$axes:ident, $op:ident, $shape:ident| $reduced:expr;)+) => {$(
        impl<$($generics)*> Axes for $type {}

        impl<$($generics)*> sealed::Axes for $type {
            fn reduction_of(&self, $op: &str, $shape: &[usize]) -> Result<Reduced> {
                let $axes = self;
                $reduced
            }
        }
    )+};
}

axes! {
    [D: Dim] D, |dim, op, shape| Reduced::new(op, &[dim.signed()], shape);
    [] RangeFull, |_all, op, shape| Reduced::new(op, &[], shape);
    [D: Dim, const N: usize] [D; N], |dims, op, shape| Reduced::listed(op, &dims[..], shape);
    [D: Dim, const N: usize] &[D; N], |dims, op, shape| Reduced::listed(op, &dims[..], shape);
    [D: Dim] &[D], |dims, op, shape| Reduced::listed(op, dims, shape);
    [D: Dim] Vec<D>, |dims, op, shape| Reduced::listed(op, dims, shape);
    [D: Dim] &Vec<D>, |dims, op, shape| Reduced::listed(op, dims, shape);
    [A: Axes] KeepDim<A>, |kept, op, shape| Ok(Reduced { keep: true, ..kept.0.reduction_of(op, shape)? });
}

/// A bit for each of `dims`, which must be different dimensions of `shape`.
pub(crate) fn dim_set(op: &str, dims: &[i128], shape: &[usize]) -> Result<u8> {
    let mut set = 0;
    for &dim in dims {
        let bit = 1 << resolve_dim(op, dim, shape.len(), shape)?;
        if set & bit != 0 {
            bail!(
                Shape,
                "{op}: {dims:?} names a dimension of shape {shape:?} twice"
            );
        }
        set |= bit;
    }
    Ok(set)
}

/// Checked [`Axes`] of a shape.
#[derive(Clone, Copy)]
pub struct Reduced {
    shape: Shape,
    dims: u8,
    keep: bool,
}

impl Reduced {
    fn new(op: &str, dims: &[i128], shape: &[usize]) -> Result<Self> {
        Ok(Self {
            shape: Shape::of(shape),
            dims: if dims.is_empty() {
                u8::MAX
            } else {
                dim_set(op, dims, shape)?
            },
            keep: false,
        })
    }

    fn listed(op: &str, dims: impl Dims, shape: &[usize]) -> Result<Self> {
        with_dims(op, dims, |dims| Self::new(op, dims, shape))
    }

    pub(crate) fn covers(&self, dim: usize) -> bool {
        self.dims >> dim & 1 == 1
    }

    /// How many elements go into each of the result.
    pub(crate) fn count(&self) -> usize {
        let covered = (0..self.shape.len()).filter(|&dim| self.covers(dim));
        covered.map(|dim| self.shape[dim]).product()
    }

    /// The shape with 1 for each reduced dimension.
    pub(crate) fn kept_shape(&self) -> Shape {
        Shape::from_fn(self.shape.len(), |dim| {
            if self.covers(dim) { 1 } else { self.shape[dim] }
        })
    }

    pub(crate) fn result_shape(&self) -> Shape {
        let kept = self.kept_shape();
        (0..kept.len())
            .filter(|&dim| self.is_in_result(dim))
            .map(|dim| kept[dim])
            .collect()
    }

    /// Gives an untracked tensor of the [kept shape](Self::kept_shape) that of the result.
    pub(crate) fn finish(&self, mut kept: Tensor) -> Tensor {
        let dims = kept
            .layout
            .dims()
            .enumerate()
            .filter(|&(dim, _)| self.is_in_result(dim));
        kept.layout = Layout::from_dims(kept.layout.offset, dims.map(|(_, dim)| dim));
        kept
    }

    /// The reverse of [`finish`](Self::finish).
    pub(crate) fn restore(&self, mut result: Tensor) -> Tensor {
        let layout = result.layout;
        let mut dims = layout.dims();
        let next = |dim| {
            if self.is_in_result(dim) {
                dims.next()
            } else {
                None
            }
            .unwrap_or((1, 1))
        };
        result.layout = Layout::from_dims(layout.offset, (0..self.shape.len()).map(next));
        result
    }

    /// Repeats a tensor of the result's shape over the reduced dimensions.
    pub(crate) fn spread(&self, result: Tensor) -> Tensor {
        let mut spread = self.restore(result);
        spread.layout = spread.layout.broadcast_to(&self.shape);
        spread
    }

    /// Refuses to look for an extreme among no elements.
    pub(crate) fn expect_elements(&self, op: &str) -> Result<()> {
        match (0..self.shape.len()).find(|&dim| self.covers(dim) && self.shape[dim] == 0) {
            Some(dim) => bail!(
                Shape,
                "{op}: dimension {dim} of shape {:?} is empty",
                self.shape
            ),
            None => Ok(()),
        }
    }

    fn is_in_result(&self, dim: usize) -> bool {
        self.keep || !self.covers(dim)
    }
}
