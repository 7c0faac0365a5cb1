//! The `Pool` handle, and which pool is current.

use std::cell::Cell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use bytemuck::Pod;

use crate::lock::Lock;
use crate::state::State;
use crate::{AllocError, Block, PoolStats};

pub(crate) type Shared = Lock<State>;

/// Starts with a handle that is never dropped, so it is never freed.
static GLOBAL: Shared = Lock::new(State::new(None));

thread_local! {
    /// The pool of the innermost scope, which borrows a handle to it.
    static SCOPED: Cell<Option<NonNull<Shared>>> = const { Cell::new(None) };
}

/// The calling thread's pool. It stays alive until the enclosing scope ends.
#[inline]
pub(crate) fn current() -> NonNull<Shared> {
    SCOPED.get().unwrap_or(NonNull::from(&GLOBAL))
}

/// Gives up a handle or a block in `release`, and frees the pool if that was the last of them.
///
/// # Safety
/// The caller owns what `release` gives up, and doesn't use `shared` through it again.
#[inline]
pub(crate) unsafe fn disown(shared: NonNull<Shared>, release: impl FnOnce(&mut State)) {
    // SAFETY: what the caller owns keeps the pool alive until the lock is released.
    let mut state = unsafe { shared.as_ref() }.lock();
    release(&mut state);
    let abandoned = state.is_abandoned();
    drop(state);
    if abandoned {
        // SAFETY: nothing refers to the pool any more, so it isn't `GLOBAL` and came from a `Box`.
        drop(unsafe { Box::from_raw(shared.as_ptr()) });
    }
}

/// A source of reusable memory, with statistics and an optional limit.
///
/// A clone is another handle to the same pool. Blocks may be dropped on any thread and may outlive
/// every handle; the pool's memory is released when the last of both is gone.
pub struct Pool {
    shared: NonNull<Shared>,
}

// SAFETY: a handle only reaches the state, which is `Send`, through its lock.
unsafe impl Send for Pool {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pool {}
// No caller's code runs under the lock, so a panic can't leave the state half updated.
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
        self.shared().lock().stats()
    }

    /// Returns to the system every chunk that holds no live block.
    pub fn trim(&self) {
        self.shared().lock().trim();
    }

    fn create(limit: Option<usize>) -> Self {
        Self {
            shared: NonNull::from(Box::leak(Box::new(Lock::new(State::new(limit))))),
        }
    }

    /// # Safety
    /// The pool is alive.
    unsafe fn attach(shared: NonNull<Shared>) -> Self {
        // SAFETY: the caller's promise.
        let mut state = unsafe { shared.as_ref() }.lock();
        state.handles = state
            .handles
            .checked_add(1)
            .expect("too many handles were leaked");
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
        unsafe { disown(self.shared, |state| state.handles -= 1) }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats()).finish()
    }
}
