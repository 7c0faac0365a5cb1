//! Keeping pools usable in the child of a `fork`.
//!
//! The child has only the forking thread, so a lock that another thread held would stay locked for
//! good. Like `malloc`, we take every lock before the fork, and release it on both sides.

use std::collections::BTreeSet;
use std::ptr::NonNull;

use crate::lock::Lock;
use crate::shared::Shared;

/// Taken before any other lock.
static GATE: Lock<()> = Lock::new(());

/// Every pool but the global one.
static POOLS: Lock<BTreeSet<Entry>> = Lock::new(BTreeSet::new());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry(NonNull<Shared>);

// SAFETY: a pool may be used from any thread.
unsafe impl Send for Entry {}

/// Runs `f` while no thread forks, so that a lock which it takes and releases is free in any child.
/// It must be brief, and must not call this again.
pub fn without_fork<R>(f: impl FnOnce() -> R) -> R {
    install_handlers();
    let _gate = GATE.lock();
    f()
}

/// The pool must be unregistered before it is freed.
pub(crate) fn register(pool: NonNull<Shared>) {
    install_handlers();
    POOLS.lock().insert(Entry(pool));
}

pub(crate) fn unregister(pool: NonNull<Shared>) {
    POOLS.lock().remove(&Entry(pool));
}

#[cfg(not(all(unix, not(miri))))]
pub(crate) fn install_handlers() {}

#[cfg(all(unix, not(miri)))]
pub(crate) use handlers::install as install_handlers;

#[cfg(all(unix, not(miri)))]
mod handlers {
    use std::cell::Cell;
    use std::mem::{self, ManuallyDrop};
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::lock::Guard;
    use crate::pool::GLOBAL;

    type Pools = ManuallyDrop<Guard<'static, BTreeSet<Entry>>>;

    thread_local! {
        /// Set while this thread forks.
        static FROZEN: Cell<Option<Pools>> = const { Cell::new(None) };
    }

    /// Must come before the first use of any lock.
    #[inline]
    pub fn install() {
        // A `Once` could itself be caught by a fork. Threads may race instead, as a handler that
        // runs twice does nothing the second time.
        static INSTALLED: AtomicBool = AtomicBool::new(false);
        if !INSTALLED.load(Ordering::Acquire) {
            // SAFETY: the handlers may run on any thread, and don't unwind.
            unsafe { libc::pthread_atfork(Some(freeze), Some(thaw), Some(thaw)) };
            INSTALLED.store(true, Ordering::Release);
        }
    }

    fn each_pool(pools: &Pools, f: impl Fn(&Shared)) {
        f(&GLOBAL);
        for pool in pools.iter() {
            // SAFETY: a pool isn't freed until it has left the locked set.
            f(unsafe { pool.0.as_ref() });
        }
    }

    extern "C" fn freeze() {
        let pools = FROZEN.take().unwrap_or_else(|| {
            mem::forget(GATE.lock());
            let pools = ManuallyDrop::new(POOLS.lock());
            each_pool(&pools, Shared::freeze);
            pools
        });
        FROZEN.set(Some(pools));
    }

    extern "C" fn thaw() {
        if let Some(pools) = FROZEN.take() {
            // SAFETY: this thread froze these very pools.
            each_pool(&pools, |pool| unsafe { pool.thaw() });
            drop(ManuallyDrop::into_inner(pools));
            // SAFETY: `freeze` locked it, and forgot the guard.
            unsafe { GATE.unlock() };
        }
    }
}
