//! Checks of shapes, and the argument types for dimensions.

pub(crate) use tl_kernels::internal::{MAX_RANK, Shape};

use crate::error::{Result, bail};

/// Copies a shape, refusing too many dimensions and sizes whose strides would overflow.
pub(crate) fn checked_shape(sizes: &[usize]) -> Result<Shape> {
    check_shape(sizes).map(|()| Shape::of(sizes))
}

pub(crate) fn check_shape(sizes: &[usize]) -> Result<()> {
    check_rank(sizes.len())?;
    let span = sizes
        .iter()
        .try_fold(1usize, |span, &size| span.checked_mul(size.max(1)));
    if span.is_none_or(|span| span > isize::MAX as usize) {
        bail!(
            OutOfMemory,
            "shape {sizes:?} has too many elements to address"
        );
    }
    Ok(())
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        bail!(
            Shape,
            "a tensor has at most {MAX_RANK} dimensions, got {rank}"
        );
    }
    Ok(())
}

/// Whether two shapes are equal. For lists this short, a loop beats the `memcmp` call of `==`.
#[inline]
pub(crate) fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// Whether `order` names each of `rank` dimensions once.
pub(crate) fn is_permutation(order: &[usize], rank: usize) -> bool {
    order.len() == rank && (0..rank).all(|dim| order.contains(&dim))
}

/// The shape of an element-wise result: sizes are matched from the right, and 1 stretches.
pub fn broadcast_shape(op: &str, a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    check_rank(long.len())?;
    let mut shape = Shape::of(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            bail!(
                Shape,
                "{op}: shapes {a:?} and {b:?} don't broadcast: sizes are matched from the right, and must be equal or 1"
            );
        }
    }
    checked_shape(&shape)
}

/// A dimension, or a position along one: a `usize`, or a signed integer that counts from the end when negative.
///
/// This trait is sealed.
pub trait Dim: Copy + sealed::Dim {}

/// A list of sizes or dimensions that may be negative: an array, slice or `Vec` of a [`Dim`] type, or
/// a tuple that mixes such types, as `(batch, -1)` does.
///
/// This trait is sealed.
pub trait Dims: sealed::Dims {}

mod sealed {
    pub trait Dim {
        fn signed(self) -> i128;
    }

    pub trait Dims {
        fn signed_values(&self) -> impl ExactSizeIterator<Item = i128>;
    }
}

macro_rules! dim {
    ($($type:ty),+) => {$(
        impl Dim for $type {}

        impl sealed::Dim for $type {
            #[inline]
            fn signed(self) -> i128 {
                self as i128
            }
        }
    )+};
}

dim!(usize, isize, i32, i64);

macro_rules! dims {
    ($([$($parameter:ident)?] $type:ty),+) => {$(
        impl$(<$parameter: Dim>)? Dims for $type {}

        impl$(<$parameter: Dim>)? sealed::Dims for $type {
            fn signed_values(&self) -> impl ExactSizeIterator<Item = i128> {
                self.iter().map(|&value| sealed::Dim::signed(value))
            }
        }
    )+};
}

// Lengths are listed one by one so that `[]` has a single candidate, and needs no annotation.
dims! {
    [] [usize; 0], [D] [D; 1], [D] [D; 2], [D] [D; 3], [D] [D; 4], [D] [D; 5], [D] [D; 6], [D] [D; 7], [D] [D; 8],
    [D] [D], [D] Vec<D>
}

macro_rules! tuples {
    ($(($($position:tt $type:ident),+))+) => {$(
        impl<$($type: Dim),+> Dims for ($($type,)+) {}

        impl<$($type: Dim),+> sealed::Dims for ($($type,)+) {
            fn signed_values(&self) -> impl ExactSizeIterator<Item = i128> {
                [$(self.$position.signed()),+].into_iter()
            }
        }
    )+};
}

tuples! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
}

impl<L: Dims + ?Sized> Dims for &L {}

impl<L: Dims + ?Sized> sealed::Dims for &L {
    fn signed_values(&self) -> impl ExactSizeIterator<Item = i128> {
        (**self).signed_values()
    }
}

/// Calls `f` with the list as a slice, so that the code behind a generic method isn't generic.
pub(crate) fn with_dims<R>(
    op: &str,
    dims: impl Dims,
    f: impl FnOnce(&[i128]) -> Result<R>,
) -> Result<R> {
    let values = dims.signed_values();
    let len = values.len();
    check_rank(len).map_err(|error| error.within(op))?;
    let mut list = [0; MAX_RANK];
    list.iter_mut()
        .zip(values)
        .for_each(|(slot, value)| *slot = value);
    f(&list[..len])
}

/// Turns `dim` into an index below `count`. As in PyTorch, a scalar counts as having one dimension.
pub(crate) fn resolve_dim(op: &str, dim: i128, count: usize, shape: &[usize]) -> Result<usize> {
    let count = count.max(1) as i128;
    if !(-count..count).contains(&dim) {
        let last = count - 1;
        bail!(
            Shape,
            "{op}: dimension {dim} is out of range for shape {shape:?}: expected -{count} to {last}"
        );
    }
    Ok(if dim < 0 { dim + count } else { dim } as usize)
}
