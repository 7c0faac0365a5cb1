//! What the system sees of a pool. Resident memory is the whole process's, so this is one test.
#![cfg(all(
    target_os = "linux",
    not(miri),
    not(sanitizer = "address"),
    not(sanitizer = "thread")
))]

use std::thread;

use tl_mem::Pool;

const MIB: usize = 1 << 20;
/// Room for the heap and the stacks.
const SLACK: usize = 6 * MIB;

fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    line.unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<usize>()
        .unwrap()
        << 10
}

fn filled(pool: &Pool, len: usize) -> tl_mem::Block<u8> {
    let mut block = pool.alloc(len).unwrap();
    block.fill(1);
    block
}

fn changing_sizes_stay_within_the_limit(base: usize) {
    let pool = Pool::with_limit(64 * MIB);
    for step in 0..150 {
        let side = 100 + step * 7919 % 700;
        let _blocks = [1, 3, 12, 32].map(|channels| filled(&pool, channels * side * side));
        assert!(resident() < base + 64 * MIB + SLACK, "step {step}");
    }
    assert!(resident() > base + 16 * MIB);
    pool.trim();
    assert!(resident() < base + SLACK);
}

fn dropped_pools_leave_nothing(base: usize) {
    let pools = (0..1000).map(|_| {
        let pool = Pool::new();
        (
            [100, 20_000, 70_000].map(|len| filled(&pool, len)),
            Box::new(0u8),
        )
    });
    // What stays on the heap in between would keep `malloc` from shrinking it.
    let (blocks, _pins): (Vec<_>, Vec<_>) = pools.unzip();
    assert!(resident() > base + 80 * MIB);
    drop(blocks);
    assert!(resident() < base + SLACK);
}

/// A lock around the making of a chunk would let this thread see it only unmade or whole.
fn a_large_allocation_holds_up_no_other_thread(base: usize) {
    const LARGE: usize = 256 * MIB;
    let is_under_way = || (base + 32 * MIB..base + LARGE - 32 * MIB).contains(&resident());
    let overlaps = || {
        let pool = Pool::new();
        thread::scope(|scope| {
            let large = scope.spawn(|| pool.alloc::<u8>(LARGE).unwrap());
            let mut overlapped = false;
            while !large.is_finished() {
                if is_under_way() {
                    drop([100, MIB].map(|len| filled(&pool, len)));
                    overlapped |= is_under_way();
                }
            }
            drop(large.join());
            overlapped
        })
    };
    // A busy machine may not run both threads at the right moment.
    assert!((0..50).any(|_| overlaps()));
}

#[test]
fn resident_memory_follows_the_pools() {
    let base = resident();
    changing_sizes_stay_within_the_limit(base);
    dropped_pools_leave_nothing(base);
    a_large_allocation_holds_up_no_other_thread(base);
}
