//! What the loops cost in heap calls and threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::{dawdle, with_new_workers, with_threads};

// Counted per thread, because the test harness allocates on threads of its own meanwhile.
thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Tally;

// SAFETY: both calls are passed on unchanged.
unsafe impl GlobalAlloc for Tally {
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `memory` came from `System`.
        unsafe { System.dealloc(memory, layout) }
    }

    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.with(|count| count.update(|count| count + 1));
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }
}

#[global_allocator]
static TALLY: Tally = Tally;

#[test]
fn neither_the_caller_nor_a_worker_allocates() {
    let _turn = with_threads(2);
    with_new_workers(|| {
        let first_counts = [ALLOCATIONS.get(), usize::MAX].map(AtomicUsize::new);
        let worker_takes_part = || {
            let mut took_part = [false; 2];
            let states = first_counts.iter().zip(&mut took_part);
            tl_par::for_each_with(states, 0..16, |(first, seen), _| {
                first.fetch_min(ALLOCATIONS.get(), SeqCst);
                assert_eq!(ALLOCATIONS.get(), first.load(SeqCst));
                **seen = true;
                dawdle();
            });
            // The worker falls asleep.
            dawdle();
            took_part[1]
        };
        (0..8).filter(|_| worker_takes_part()).count() >= 3
    });
}

/// The scheduler's state of each worker: `S` for asleep, `R` for running or ready to.
#[cfg(all(target_os = "linux", not(miri)))]
fn worker_states() -> String {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let stats =
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
    stats
        .filter_map(|stat| {
            stat.split_once("(tl-par-")?
                .1
                .split_once(") ")?
                .1
                .chars()
                .next()
        })
        .collect()
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn idle_workers_sleep_and_one_thread_has_none() {
    let _turn = with_threads(4);
    tl_par::for_each(0..8, |_| dawdle());
    crate::eventually(|| (0..20).all(|_| worker_states() == "SSS"));
    tl_par::set_num_threads(1);
    tl_par::for_each(0..8, |_| dawdle());
    crate::eventually(|| worker_states().is_empty());
}
