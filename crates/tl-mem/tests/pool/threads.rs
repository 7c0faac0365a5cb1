//! Many threads on one pool.

use std::sync::Barrier;
use std::thread;

use tl_mem::Pool;

use crate::{KIB, MIB};

#[test]
fn threads_that_take_turns_reuse_the_same_blocks() {
    let pool = Pool::new();
    let step = || drop([100, 5 * KIB, 200 * KIB].map(|len| pool.alloc::<u8>(len).unwrap()));
    step();
    let first = pool.stats();
    for _ in 0..100 {
        thread::scope(|scope| drop(scope.spawn(step)));
    }
    assert_eq!(pool.stats(), first);
}

#[test]
fn contending_threads_never_share_a_block_or_exceed_the_limit() {
    const THREADS: u8 = 8;
    let (pool, barrier) = (Pool::with_limit(8 * MIB), Barrier::new(THREADS.into()));
    let work = |id: u8| {
        let mut kept = Vec::new();
        for round in 0..if cfg!(miri) { 30 } else { 600 } {
            let len = 1 + ((round * 7919 % (600 * KIB)) >> (round % 13));
            let mut block = pool.alloc::<u8>(len).unwrap();
            (block[0], block[len - 1]) = (id, id);
            // Every thread allocates between two of this one's turns.
            barrier.wait();
            assert_eq!((block[0], block[len - 1]), (id, id));
            assert!(pool.stats().reserved_bytes() <= 8 * MIB);
            if len < KIB {
                kept.push(block);
            }
        }
        kept
    };
    let kept: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|id| scope.spawn(move || work(id)))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    let stats = pool.stats();
    assert_eq!(
        stats.live_bytes(),
        kept.iter().map(|block| block.len()).sum::<usize>()
    );
    assert!(stats.peak_bytes() >= stats.live_bytes());
    drop(kept);
    pool.trim();
    assert_eq!(
        (pool.stats().live_bytes(), pool.stats().reserved_bytes()),
        (0, 0)
    );
}
