//! A growable array in a pool.

use std::ops::{Deref, DerefMut};

use allocator_api2::vec::Vec;

use crate::AllocError;
use crate::allocator::InPool;

/// A `Vec` in the current pool, with only the ways to grow that return an error when that is full.
#[derive(Debug)]
pub struct PoolVec<T>(Vec<T, InPool>);

impl<T> PoolVec<T> {
    /// An empty vector that has allocated nothing.
    pub const fn new() -> Self {
        Self(Vec::new_in(InPool))
    }

    /// An empty vector with room for `capacity` elements.
    #[inline]
    pub fn with_capacity(capacity: usize) -> Result<Self, AllocError> {
        let mut values = Vec::new_in(InPool);
        values
            .try_reserve_exact(capacity)
            .map_err(InPool::refusal)?;
        Ok(Self(values))
    }

    /// Collects `values`.
    #[inline]
    pub fn collect(values: impl IntoIterator<Item = T>) -> Result<Self, AllocError> {
        let mut values = values.into_iter();
        let mut list = Self::with_capacity(values.size_hint().0)?;
        values.try_for_each(|value| list.push(value))?;
        Ok(list)
    }

    /// Appends `value`, or drops it if there is no room.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), AllocError> {
        self.0.try_reserve(1).map_err(InPool::refusal)?;
        self.0.push(value);
        Ok(())
    }

    /// Removes the last element.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Drops every element, keeping the capacity.
    pub fn clear(&mut self) {
        self.0.clear();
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
        &self.0
    }
}

impl<T> DerefMut for PoolVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> IntoIterator for PoolVec<T> {
    type Item = T;
    type IntoIter = allocator_api2::vec::IntoIter<T, InPool>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
