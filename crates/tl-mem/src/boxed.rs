//! A type-erased value in a pool.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::AllocError;
use crate::allocation::Allocation;
use crate::shared::Contents;

/// `pool_box!(value, dyn Trait)` gives a `Result<PoolBox<dyn Trait>, AllocError>`.
#[doc(hidden)]
#[macro_export]
macro_rules! __pool_box {
    ($value:expr, $erased:ty) => {
        $crate::internal::PoolBox::<$erased>::new($value, |value| value)
    };
}

/// Like `Box<dyn Trait>`, but fallible and in the current pool.
pub struct PoolBox<U: ?Sized> {
    view: NonNull<U>,
    /// Drops the value as its own type, so `view` may be anything borrowed from it.
    drop_value: unsafe fn(NonNull<u8>),
    allocation: Allocation,
    /// The hidden type may rely on the lifetimes in `U`, so they must not shrink.
    invariant: PhantomData<*mut U>,
}

// SAFETY: `new` requires the hidden value to be `Send`.
unsafe impl<U: ?Sized + Send> Send for PoolBox<U> {}
// SAFETY: a shared box only gives out `&U`.
unsafe impl<U: ?Sized + Sync> Sync for PoolBox<U> {}

impl<U: ?Sized> PoolBox<U> {
    /// Moves `value` into the current pool, to be seen through `erase`, usually `|value| value`.
    #[inline]
    pub fn new<T: Send + 'static>(
        value: T,
        erase: fn(&mut T) -> &mut U,
    ) -> Result<Self, AllocError> {
        let allocation = Allocation::array::<T>(1, Contents::Objects)?;
        let mut start = allocation.start::<T>();
        // SAFETY: the allocation has the size and alignment of one `T`, and nothing else refers to it.
        let value = unsafe {
            start.write(value);
            start.as_mut()
        };
        Ok(Self {
            view: NonNull::from(erase(value)),
            // SAFETY: only `drop` calls this, once, with the address written above.
            drop_value: |start| unsafe { start.cast::<T>().drop_in_place() },
            allocation,
            invariant: PhantomData,
        })
    }
}

impl<U: ?Sized> Deref for PoolBox<U> {
    type Target = U;

    #[inline]
    fn deref(&self) -> &U {
        // SAFETY: `view` borrows the value, which neither moves nor is touched until the box is dropped.
        unsafe { self.view.as_ref() }
    }
}

impl<U: ?Sized> DerefMut for PoolBox<U> {
    #[inline]
    fn deref_mut(&mut self) -> &mut U {
        // SAFETY: as in `deref`, and the box is borrowed exclusively.
        unsafe { self.view.as_mut() }
    }
}

impl<U: ?Sized> Drop for PoolBox<U> {
    fn drop(&mut self) {
        // SAFETY: the allocation holds the value that `drop_value` was made for.
        unsafe { (self.drop_value)(self.allocation.start()) }
    }
}
