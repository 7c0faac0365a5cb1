//! The dimensions that a reduction covers.

use std::ops::RangeFull;

use tl_kernels::internal::Reduced;

use crate::error::{Result, bail};
use crate::shape::{Dim, Dims, Shape, resolve_dim, with_dims};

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
    [D: Dim] D, |dim, op, shape| reduced(op, &[dim.signed()], shape);
    [] RangeFull, |_all, op, shape| reduced(op, &[], shape);
    [D: Dim, const N: usize] [D; N], |dims, op, shape| listed(op, &dims[..], shape);
    [D: Dim, const N: usize] &[D; N], |dims, op, shape| listed(op, &dims[..], shape);
    [D: Dim] &[D], |dims, op, shape| listed(op, dims, shape);
    [D: Dim] Vec<D>, |dims, op, shape| listed(op, dims, shape);
    [D: Dim] &Vec<D>, |dims, op, shape| listed(op, dims, shape);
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

fn reduced(op: &str, dims: &[i128], shape: &[usize]) -> Result<Reduced> {
    Ok(Reduced {
        shape: Shape::of(shape),
        dims: if dims.is_empty() {
            u8::MAX
        } else {
            dim_set(op, dims, shape)?
        },
        keep: false,
    })
}

fn listed(op: &str, dims: impl Dims, shape: &[usize]) -> Result<Reduced> {
    with_dims(op, dims, |dims| reduced(op, dims, shape))
}
