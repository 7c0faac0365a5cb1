//! The `Pool` handle, and which pool is current.

use std::cell::Cell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use bytemuck::Pod;

use crate::shared::Shared;
use crate::{AllocError, Block, PoolStats, fork};

/// Its first owner never leaves, so it is never freed.
pub(crate) static GLOBAL: Shared = Shared::new(None);

thread_local! {
    /// The pool of the innermost scope, which borrows a handle to it.
    static SCOPED: Cell<Option<NonNull<Shared>>> = const { Cell::new(None) };
}

/// The calling thread's pool. It stays alive until the enclosing scope ends.
#[inline]
pub(crate) fn current() -> NonNull<Shared> {
    SCOPED.get().unwrap_or(NonNull::from(&GLOBAL))
}

/// A source of reusable memory, with statistics and an optional limit.
///
/// A clone is another handle to the same pool. Blocks may be dropped on any thread and may outlive
/// every handle; the pool's memory is released when the last of both is gone.
pub struct Pool {
    shared: NonNull<Shared>,
}

// SAFETY: a handle is a counted reference to a `Shared`, which is `Send` and `Sync`.
unsafe impl Send for Pool {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pool {}
// No caller's code runs under its locks, so a panic can't leave a pool half updated.
impl UnwindSafe for Pool {}
impl RefUnwindSafe for Pool {}

impl Pool {
    /// An empty pool with no limit.
    pub fn new() -> Self {
        Self::create(None)
    }

    /// An empty pool that never reserves more than `bytes`.
    pub fn with_limit(bytes: usize) -> Self {
        Self::create(Some(bytes))
    }

    /// The pool that is current outside any [`scope`](Self::scope). It has no limit.
    pub fn global() -> Self {
        // SAFETY: a static is always alive.
        unsafe { Self::attach(NonNull::from(&GLOBAL)) }
    }

    /// The pool of this thread's innermost [`scope`](Self::scope), or else the global one.
    pub fn current() -> Self {
        // SAFETY: the current pool is alive.
        unsafe { Self::attach(current()) }
    }

    /// Runs `f` with this as the calling thread's current pool. Scopes nest, and end on a panic too.
    ///
    /// The built-in ops reserve their workers' memory on the calling thread, so the scope covers all
    /// of their work. Your own code on another thread, such as an item of a parallel loop, starts
    /// with the global pool.
    pub fn scope<R>(&self, f: impl FnOnce() -> R) -> R {
        struct Restore(Option<NonNull<Shared>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(self.0);
            }
        }
        let _restore = Restore(SCOPED.replace(Some(self.shared)));
        f()
    }

    /// A block of `len` elements whose values are unspecified: they may be left from an earlier block.
    ///
    /// # Errors
    /// If the size overflows, or the limit or the system leaves no room for it.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Block<T>, AllocError> {
        self.scope(|| Block::new(len))
    }

    /// A block of `len` zeros.
    ///
    /// # Errors
    /// As for [`alloc`](Self::alloc).
    pub fn alloc_zeroed<T: Pod>(&self, len: usize) -> Result<Block<T>, AllocError> {
        self.scope(|| Block::zeroed(len))
    }

    /// How much is in use and reserved.
    pub fn stats(&self) -> PoolStats {
        self.shared().stats()
    }

    /// Returns to the system every chunk that holds no live block.
    pub fn trim(&self) {
        self.shared().trim();
    }

    fn create(limit: Option<usize>) -> Self {
        let shared = NonNull::from(Box::leak(Box::new(Shared::new(limit))));
        fork::register(shared);
        Self { shared }
    }

    /// # Safety
    /// The pool is alive.
    unsafe fn attach(shared: NonNull<Shared>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { shared.as_ref() }.add_owner();
        Self { shared }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: this handle keeps the pool alive.
        unsafe { self.shared.as_ref() }
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Pool {
    fn clone(&self) -> Self {
        // SAFETY: this handle keeps the pool alive.
        unsafe { Self::attach(self.shared) }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: this handle is counted, and is gone after this.
        unsafe { Shared::remove_owner(self.shared) }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats()).finish()
    }
}
