//! A slice of plain data in a pool.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use bytemuck::Pod;

use crate::AllocError;
use crate::allocation::Allocation;
use crate::shared::Kind;

/// An owned slice of plain data, aligned to 64 bytes, that returns to its [`Pool`](crate::Pool) on drop.
///
/// Only [`Pod`] types can be allocated: the numbers, and arrays and structs of them without padding.
pub struct Block<T> {
    allocation: Allocation,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Pod> Block<T> {
    /// `len` elements from the current pool. Their values are unspecified: they may be left from an
    /// earlier block.
    ///
    /// # Errors
    /// If the size overflows, or the pool's limit or the system leaves no room for it.
    #[inline]
    pub fn new(len: usize) -> Result<Self, AllocError> {
        Ok(Self {
            allocation: Allocation::array::<T>(len, Kind::Data)?,
            len,
            elements: PhantomData,
        })
    }

    /// `len` zeros from the current pool.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn zeroed(len: usize) -> Result<Self, AllocError> {
        let mut block = Self::new(len)?;
        bytemuck::fill_zeroes(&mut block);
        Ok(block)
    }
}

impl<T> Deref for Block<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the allocation is aligned and holds `len` elements. Data chunks are always
        // initialised, and any bytes are a valid `T`, which `new` required to be `Pod`.
        unsafe { slice::from_raw_parts(self.allocation.start().as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Block<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the block is borrowed exclusively. A `Pod` has no padding, so
        // writing one keeps the chunk initialised.
        unsafe { slice::from_raw_parts_mut(self.allocation.start().as_ptr(), self.len) }
    }
}

impl<T> AsRef<[T]> for Block<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for Block<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: fmt::Debug> fmt::Debug for Block<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
