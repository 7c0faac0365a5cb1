//! How many threads to use, and how finely to cut work for them.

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
        0 => cores(),
        threads => threads,
    }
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

/// Into how many tasks to cut a job of about `work` CPU cycles, at most 4 per thread.
///
/// The answer depends on the thread count, so the job's result must not depend on the cut.
#[inline]
pub fn task_count(work: usize) -> usize {
    match num_threads() {
        1 => 1,
        // Cutting has a cost, which threads without a core of their own don't repay.
        threads => tasks_for(work, threads.min(cores())),
    }
}

#[inline]
fn tasks_for(work: usize, threads: usize) -> usize {
    // Less than this doesn't pay for moving its data to another core.
    const WORTH_A_THREAD: usize = 16_000;
    // Further tasks only even out the threads, so they must be long enough to hide their set-up.
    const WORTH_A_TASK: usize = 128_000;
    if threads == 1 || work < threads * WORTH_A_THREAD {
        return (work / WORTH_A_THREAD).clamp(1, threads);
    }
    threads * (work / (threads * WORTH_A_TASK)).clamp(1, 4)
}

#[cfg(test)]
mod tests {
    use super::tasks_for;

    #[test]
    fn task_counts_grow_with_the_work_up_to_four_per_thread() {
        for threads in [1, 2, 3, 16] {
            let counts = (0..usize::BITS).map(|power| tasks_for(1 << power, threads));
            let counts: Vec<_> = counts.collect();
            assert!(counts.is_sorted());
            assert_eq!(counts[10], 1);
            assert_eq!(
                counts.last(),
                Some(&if threads == 1 { 1 } else { 4 * threads })
            );
            assert!(
                counts
                    .iter()
                    .all(|count| *count < threads || count % threads == 0)
            );
        }
    }
}
