//! A growable array in a pool.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, ptr, slice};

use crate::AllocError;
use crate::allocation::Allocation;
use crate::shared::Contents;

/// Like `Vec`, but fallible. It grows into whichever pool is current at the time.
pub struct PoolVec<T> {
    allocation: Allocation,
    len: usize,
    capacity: usize,
    owned: PhantomData<T>,
}

impl<T> PoolVec<T> {
    /// An empty vector that has allocated nothing.
    pub const fn new() -> Self {
        const { assert!(align_of::<T>() <= crate::ALIGN) };
        Self {
            allocation: Allocation::empty(),
            len: 0,
            capacity: 0,
            owned: PhantomData,
        }
    }

    /// An empty vector with room for `capacity` elements.
    pub fn with_capacity(capacity: usize) -> Result<Self, AllocError> {
        let allocation = Allocation::array::<T>(capacity, Contents::Objects)?;
        Ok(Self {
            allocation,
            len: 0,
            capacity,
            owned: PhantomData,
        })
    }

    /// Makes sure that the next `additional` insertions succeed.
    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<(), AllocError> {
        if additional > self.capacity - self.len {
            self.grow(additional)
        } else {
            Ok(())
        }
    }

    /// Appends `value`, or drops it if there is no room.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), AllocError> {
        self.reserve(1)?;
        // SAFETY: the slot at `len` is within the capacity, and vacant.
        unsafe { self.start().add(self.len).write(value) };
        self.len += 1;
        Ok(())
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: this slot held the last element, and no longer counts as occupied.
        Some(unsafe { self.start().add(self.len).read() })
    }

    /// Inserts `value` before `index`. Panics if `index` is past the end.
    pub fn insert(&mut self, index: usize, value: T) -> Result<(), AllocError> {
        assert!(
            index <= self.len,
            "index {index} is past the length {}",
            self.len
        );
        self.push(value)?;
        self[index..].rotate_right(1);
        Ok(())
    }

    /// Removes the element at `index`, keeping the order of the rest. Panics if there is none.
    pub fn remove(&mut self, index: usize) -> T {
        self[index..].rotate_left(1);
        self.pop()
            .expect("rotating has checked that there is an element")
    }

    /// Drops the elements from `len` on.
    pub fn truncate(&mut self, len: usize) {
        if let Some(tail) = self.get_mut(len..).map(ptr::from_mut) {
            self.len = len;
            // SAFETY: the tail was occupied, and no longer counts as such even if a drop panics.
            unsafe { tail.drop_in_place() };
        }
    }

    /// Drops every element, keeping the capacity.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    fn start(&self) -> *mut T {
        self.allocation.start().as_ptr()
    }

    fn grow(&mut self, additional: usize) -> Result<(), AllocError> {
        const { assert!(size_of::<T>() > 0, "zero-sized elements need no pool") };
        let capacity = self
            .len
            .saturating_add(additional)
            .max(2 * self.capacity)
            .max(4);
        let allocation = Allocation::array::<T>(capacity, Contents::Objects)?;
        // SAFETY: the new allocation is separate and larger. Replacing the old one drops no elements.
        unsafe {
            self.start()
                .copy_to_nonoverlapping(allocation.start().as_ptr(), self.len)
        };
        (self.allocation, self.capacity) = (allocation, capacity);
        Ok(())
    }
}

impl<T> Default for PoolVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for PoolVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` slots are occupied.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T> DerefMut for PoolVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the vector is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl<'a, T> IntoIterator for &'a PoolVec<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut PoolVec<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T> Drop for PoolVec<T> {
    fn drop(&mut self) {
        self.clear();
    }
}

impl<T: fmt::Debug> fmt::Debug for PoolVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
