//! How many threads to use.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::team;

/// WebAssembly has no threads to start, and in a browser no clock to pace them by.
pub(crate) const MAX_THREADS: usize = if cfg!(target_family = "wasm") { 1 } else { 256 };

/// 0 stands for the default.
static REQUESTED: AtomicUsize = AtomicUsize::new(0);

/// Sets how many threads a loop may use, the calling one included, for the whole process.
///
/// 1 means no worker threads at all, and 0 restores the default: one per available core. At most 256
/// are used, and in WebAssembly one. If the system refuses a worker, or address space runs short, loops
/// make do with the ones that did start.
pub fn set_num_threads(threads: usize) {
    REQUESTED.store(threads.min(MAX_THREADS), Ordering::Relaxed);
    team::resize();
}

/// How many threads a loop may use, the calling one included. See [`set_num_threads`].
#[inline]
pub fn num_threads() -> usize {
    match REQUESTED.load(Ordering::Relaxed) {
        _ if IS_SERIAL.get() => 1,
        0 => cores(),
        threads => threads,
    }
}

thread_local! {
    static IS_SERIAL: Cell<bool> = const { Cell::new(false) };
}

/// Runs `f` as if there were one thread, so that its loops touch no worker, lock or clock.
#[inline]
pub fn serially<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_SERIAL.set(self.0);
        }
    }
    let _restore = Restore(IS_SERIAL.replace(true));
    f()
}

/// 0 until it is known.
static CORES: AtomicUsize = AtomicUsize::new(0);

fn cores() -> usize {
    match CORES.load(Ordering::Relaxed) {
        0 => {
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            assume_cores(cores);
            cores.min(MAX_THREADS)
        }
        cores => cores,
    }
}

/// Lets tests cut work as a larger machine would.
pub fn assume_cores(cores: usize) {
    CORES.store(cores.min(MAX_THREADS), Ordering::Relaxed);
}

/// How many of the threads have a core of their own.
#[inline]
pub fn parallelism() -> usize {
    match num_threads() {
        1 => 1,
        threads => threads.min(cores()),
    }
}
