//! Decoding on several threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::memory::check_available;

/// Each may hold a whole photo, and the disk keeps no more of them busy.
const MAX_THREADS: usize = 8;
/// The address space that a thread may take, for its allocator's arena and a picture. With less,
/// one thread could use up the memory that another has just checked for.
const BYTES_PER_THREAD: usize = 192 << 20;

/// Works through `items` in order until one fails. The error is that of the first to fail in that
/// order, whatever the number of threads.
pub(super) fn in_parallel<T, E: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let threads = tl_tensor::num_threads().min(MAX_THREADS).min(items.len());
    let has_room = check_available(threads * BYTES_PER_THREAD).is_ok();
    let threads = if has_room { threads } else { 1 };
    let (queue, failed) = (Mutex::new(items.enumerate()), AtomicBool::new(false));
    let next = || queue.lock().ok().filter(|_| !failed.load(Relaxed))?.next();
    let first_failure = || {
        let mut items = std::iter::from_fn(next);
        let failure = items.find_map(|(index, item)| Some((index, work(item).err()?)))?;
        failed.store(true, Relaxed);
        Some(failure)
    };
    thread::scope(|scope| {
        // If a thread can't be started, the others do its share.
        let spawn = |_| {
            thread::Builder::new()
                .spawn_scoped(scope, first_failure)
                .ok()
        };
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let own = first_failure();
        let theirs = (helpers.into_iter()).filter_map(|helper| {
            helper
                .join()
                .unwrap_or_else(|e| std::panic::resume_unwind(e))
        });
        let first = theirs.chain(own).min_by_key(|&(index, _)| index);
        first.map_or(Ok(()), |(_, error)| Err(error))
    })
}
