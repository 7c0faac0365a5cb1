//! Borrowed values with any layout: what kernels take as input.

use std::ops::Deref;

use bytemuck::{cast_slice, cast_slice_mut};
use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::Matrix;

use crate::Result;
use crate::copy::copy_dense;
use crate::layout::Layout;

/// A strided array. The layout's offset isn't used.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    /// The memory from the first element on.
    pub data: &'a [T],
    /// Where the elements lie.
    pub layout: &'a Layout,
}

impl<'a, T: Float> View<'a, T> {
    /// The first matrix of a view of two or more dimensions.
    #[inline]
    pub fn matrix(self) -> Matrix<'a, T> {
        let last_two = |values: &[usize]| [values[values.len() - 2], values[values.len() - 1]];
        Matrix {
            data: self.data,
            size: last_two(self.layout.shape()),
            strides: last_two(self.layout.strides()),
        }
    }

    /// The elements without gaps and with the dimensions in `order`, copied only if need be.
    pub(crate) fn dense(self, order: &[usize]) -> Result<Dense<'a, T>> {
        if self.layout.is_dense_in(order) {
            return Ok(Dense::Borrowed(self.data));
        }
        let mut copy = Block::new(self.layout.numel())?;
        self.copy_to(order, &mut copy);
        Ok(Dense::Owned(copy))
    }

    pub(crate) fn copy_to(self, order: &[usize], target: &mut [T]) {
        copy_dense(
            cast_slice(self.data),
            self.layout,
            size_of::<T>(),
            order,
            cast_slice_mut(target),
        );
    }
}

/// Values that are read in place, and may then be followed by others, or else a copy of them.
pub(crate) enum Dense<'a, T> {
    Borrowed(&'a [T]),
    Owned(Block<T>),
}

impl<T> Deref for Dense<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(values) => values,
            Self::Owned(values) => values,
        }
    }
}
