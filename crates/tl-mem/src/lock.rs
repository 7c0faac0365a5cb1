//! The lock around each part of a pool.
//!
//! Unlike `std::sync::Mutex`, unlocking is one plain store. That halves the atomic traffic of an
//! allocation, and lets the next holder free the lock itself, as the last owner of a pool does.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{hint, thread};

pub(crate) struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `held` lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            held: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        while self.held.swap(true, Ordering::Acquire) {
            self.wait();
        }
        Guard(self, PhantomData)
    }

    /// # Safety
    /// The caller locked it, and forgot the guard.
    #[cfg(all(unix, not(miri)))]
    pub unsafe fn unlock(&self) {
        self.held.store(false, Ordering::Release);
    }

    /// The lock is held for nanoseconds, unless its holder is preempted or is forking.
    #[cold]
    fn wait(&self) {
        let mut attempts = 0u32;
        while self.held.load(Ordering::Relaxed) {
            match attempts {
                0..100 => hint::spin_loop(),
                100..200 => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(50)),
            }
            attempts = attempts.saturating_add(1);
        }
    }
}

/// Holds a pointer, since a reference would have to stay valid for a moment after the unlocking.
pub(crate) struct Guard<'a, T>(*const Lock<T>, PhantomData<&'a Lock<T>>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*(*self.0).value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *(*self.0).value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the lock is alive for as long as it is held.
        unsafe { &(*self.0).held }.store(false, Ordering::Release);
    }
}
