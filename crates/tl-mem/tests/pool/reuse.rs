//! Repeated work leaves the heap alone, and changing work doesn't pile up.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use proptest::prelude::*;
use tl_mem::{Block, Pool};

use crate::{KIB, MIB, seeded, sizes};

thread_local!(static HEAP_CALLS: Cell<usize> = const { Cell::new(0) });

struct PerThreadCount;

#[global_allocator]
static HEAP: PerThreadCount = PerThreadCount;

// SAFETY: `System` does the work.
unsafe impl GlobalAlloc for PerThreadCount {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_CALLS.set(HEAP_CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Like training: some blocks are made once and kept, and the rest are freed by the step's end.
    #[test]
    fn a_repeated_step_stops_using_the_heap(
        weights in proptest::collection::vec(sizes(20), 0..8),
        step in proptest::collection::vec((sizes(22), 0..12usize), 1..80),
    ) {
        let pool = Pool::new();
        let allocate_all = || weights.iter().map(|&len| pool.alloc::<u8>(len).unwrap()).collect::<Vec<_>>();
        let run_step = || {
            let mut slots: [Option<Block<u8>>; 12] = Default::default();
            for &(len, slot) in &step {
                slots[slot] = Some(pool.alloc(len).unwrap());
            }
        };
        let _weights = (allocate_all(), pool.alloc::<f32>(10).unwrap());
        run_step();
        let _optimizer_state = allocate_all();
        run_step();
        let before = (HEAP_CALLS.get(), pool.stats().reserved_bytes());
        (0..30).for_each(|_| run_step());
        prop_assert_eq!((HEAP_CALLS.get(), pool.stats().reserved_bytes()), before);
    }
}

#[test]
fn ever_changing_sizes_keep_memory_flat() {
    let pool = Pool::new();
    let rising = 1..150;
    let scattered = (1..2000).map(|step| 1 + step * 7919 % 401);
    for batch in rising.chain(scattered) {
        let _blocks = [10, 400, 3136, 9000].map(|row| pool.alloc::<u8>(batch * row).unwrap());
        let stats = pool.stats();
        assert!(
            stats.reserved_bytes() <= 4 * stats.peak_bytes() + 20 * MIB,
            "{stats:?}"
        );
    }
}

#[test]
fn freed_buddies_merge_into_larger_blocks() {
    let pool = Pool::new();
    drop(
        (0..8192)
            .map(|_| pool.alloc::<u8>(64).unwrap())
            .collect::<Vec<_>>(),
    );
    let reserved = pool.stats().reserved_bytes();
    let _large = pool.alloc::<u8>(256 * KIB).unwrap();
    assert_eq!(pool.stats().reserved_bytes(), reserved);
}

#[test]
fn a_large_block_is_not_rounded_up_and_is_kept_until_trimmed() {
    let pool = Pool::new();
    for _ in 0..2 {
        drop(pool.alloc::<u8>(5 * MIB).unwrap());
        assert_eq!(pool.stats().reserved_bytes(), 5 * MIB);
    }
    pool.trim();
    assert_eq!(pool.stats().reserved_bytes(), 0);
}
