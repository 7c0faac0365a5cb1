//! What the loops cost in heap calls and threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::{dawdle, eventually, with_threads};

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
    let first_counts = [
        AtomicUsize::new(ALLOCATIONS.get()),
        AtomicUsize::new(usize::MAX),
    ];
    let mut loops_with_worker = 0;
    eventually(|| {
        let mut took_part = [false; 2];
        tl_par::for_each_with(
            first_counts.iter().zip(&mut took_part),
            0..4,
            |(first, seen), _| {
                first.fetch_min(ALLOCATIONS.get(), SeqCst);
                assert_eq!(ALLOCATIONS.get(), first.load(SeqCst));
                **seen = true;
                dawdle();
            },
        );
        // The worker falls asleep.
        dawdle();
        loops_with_worker += usize::from(took_part[1]);
        loops_with_worker == 5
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
    eventually(|| (0..20).all(|_| worker_states() == "SSS"));
    tl_par::set_num_threads(1);
    tl_par::for_each(0..8, |_| dawdle());
    eventually(|| worker_states().is_empty());
}
