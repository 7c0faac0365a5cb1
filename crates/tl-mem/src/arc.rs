//! A reference-counted value in a pool.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::AllocError;
use crate::allocation::Allocation;
use crate::shared::Kind;

struct Inner<T> {
    count: AtomicUsize,
    value: T,
    /// The memory that this very struct is in.
    allocation: Allocation,
}

/// Like `Arc`, but fallible, without weak references, and in the current pool.
pub struct PoolArc<T> {
    inner: NonNull<Inner<T>>,
    owned: PhantomData<T>,
}

// SAFETY: as for `Arc`: any handle's thread may read the value, and may be the one to drop it.
unsafe impl<T: Send + Sync> Send for PoolArc<T> {}
// SAFETY: a shared handle can be cloned into an owned one, so the bounds are those of `Send`.
unsafe impl<T: Send + Sync> Sync for PoolArc<T> {}

impl<T> PoolArc<T> {
    /// Moves `value` into the current pool.
    #[inline]
    pub fn new(value: T) -> Result<Self, AllocError> {
        Self::new_with(|| value)
    }

    /// As [`new`](Self::new), but the value is made once there is room, which spares it a move.
    #[inline]
    pub fn new_with(make: impl FnOnce() -> T) -> Result<Self, AllocError> {
        let allocation = Allocation::array::<Inner<T>>(1, Kind::Objects)?;
        let inner = allocation.start();
        // SAFETY: the allocation has the size and alignment of one `Inner<T>`.
        unsafe {
            inner.write(Inner {
                count: AtomicUsize::new(1),
                value: make(),
                allocation,
            })
        };
        Ok(Self {
            inner,
            owned: PhantomData,
        })
    }

    /// Whether this is the only handle.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.inner().count.load(Ordering::Acquire) == 1
    }

    /// The value, if this is the only handle.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        // SAFETY: there is no other handle, and none can be made while this one is borrowed.
        self.is_unique()
            .then(|| unsafe { &mut (*self.inner.as_ptr()).value })
    }

    /// Gives up this handle. Of all that do so or are dropped, the last one gets the value.
    #[inline]
    pub fn into_inner(self) -> Option<T> {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: the handle is never dropped. The last one moves the struct out before its memory is returned.
        unsafe { this.release().then(|| this.inner.read().value) }
    }

    /// Whether both are handles to the same value.
    #[inline]
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.inner == other.inner
    }

    /// The value's address, which identifies it for as long as it lives.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        &self.inner().value
    }

    #[inline]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: this handle is counted, so the value is alive.
        unsafe { self.inner.as_ref() }
    }

    /// Uncounts this handle, and tells whether it was the last.
    ///
    /// # Safety
    /// It is released once, and used again only if it was the last.
    #[inline]
    unsafe fn release(&mut self) -> bool {
        // Nobody can race with the only handle, which spares it the atomic write.
        self.is_unique() || self.inner().count.fetch_sub(1, Ordering::AcqRel) == 1
    }

    /// # Safety
    /// This was the last handle, and is not used again.
    #[inline(never)]
    unsafe fn destroy(&mut self) {
        let inner = self.inner.as_ptr();
        // SAFETY: the caller's promise. The value is dropped before its memory is returned.
        unsafe {
            let _memory = (&raw const (*inner).allocation).read();
            (&raw mut (*inner).value).drop_in_place();
        }
    }
}

impl<T> Clone for PoolArc<T> {
    #[inline]
    fn clone(&self) -> Self {
        // Only leaked handles can get this far; wrapping around would free a value that is in use.
        if self.inner().count.fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self {
            inner: self.inner,
            owned: PhantomData,
        }
    }
}

impl<T> Deref for PoolArc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T> Drop for PoolArc<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle is being dropped, and only the last one destroys the value.
        unsafe {
            if self.release() {
                self.destroy();
            }
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for PoolArc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
