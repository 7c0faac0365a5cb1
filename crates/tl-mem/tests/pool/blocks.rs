//! Contents, alignment, ownership and scopes.

use std::{panic, thread};

use proptest::prelude::*;
use tl_mem::{Block, Pool, Scratch};

use crate::{MIB, seeded, sizes};

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn blocks_never_overlap_and_the_counters_add_up(
        limit in proptest::option::of(sizes(23)),
        steps in proptest::collection::vec((sizes(20), 0..16usize, 0..30), 200),
    ) {
        let pool = limit.map_or_else(Pool::new, Pool::with_limit);
        let mut slots: [Option<Block<u8>>; 16] = Default::default();
        let mut peak = 0;
        for (len, slot, dice) in steps {
            if let Some(old) = slots[slot].take() {
                prop_assert!(*old == *vec![slot as u8; old.len()]);
            }
            if dice == 0 {
                pool.trim();
            }
            match pool.alloc::<u8>(len) {
                Ok(mut block) => {
                    prop_assert_eq!((block.len(), block.as_ptr().addr() % 64), (len, 0));
                    block.fill(slot as u8);
                    slots[slot] = Some(block);
                }
                Err(error) => prop_assert!(limit.is_some(), "{error}"),
            }
            let live: usize = slots.iter().flatten().map(|block| block.len()).sum();
            peak = peak.max(live);
            let stats = pool.stats();
            prop_assert_eq!((stats.live_bytes(), stats.peak_bytes()), (live, peak));
            prop_assert!((live..=limit.unwrap_or(usize::MAX)).contains(&stats.reserved_bytes()));
        }
        drop(slots);
        pool.trim();
        prop_assert_eq!(pool.stats().reserved_bytes(), 0);
    }
}

#[test]
fn a_reused_block_is_zeroed_on_request() {
    let pool = Pool::new();
    for len in [1, 1000, MIB] {
        pool.alloc::<f32>(len).unwrap().fill(f32::NAN);
        assert!(
            pool.alloc_zeroed::<f32>(len)
                .unwrap()
                .iter()
                .all(|&x| x == 0.0)
        );
    }
}

#[test]
fn a_block_outlives_its_handle_and_drops_on_another_thread() {
    for len in [10, MIB] {
        let mut block = Pool::new().alloc::<u32>(len).unwrap();
        block.fill(7);
        assert!(
            thread::spawn(move || block.iter().all(|&x| x == 7))
                .join()
                .unwrap()
        );
    }
}

#[test]
fn threads_share_a_pool() {
    let pool = Pool::new();
    thread::scope(|threads| {
        for id in 0..4u32 {
            let pool = pool.clone();
            threads.spawn(move || {
                for round in 1..if cfg!(miri) { 20 } else { 3000 } {
                    let mut block = pool.alloc::<u32>(round * 7 % 300).unwrap();
                    block.fill(id);
                    if round % 16 == 0 {
                        pool.trim();
                    }
                    assert!(block.iter().all(|&x| x == id));
                }
            });
        }
    });
    assert_eq!(pool.stats().live_bytes(), 0);
}

#[test]
fn scopes_nest_and_end_on_a_panic() {
    let current_limit = || Pool::current().stats().limit_bytes();
    let (outer, inner) = (Pool::with_limit(MIB), Pool::with_limit(2 * MIB));
    let kept = outer.scope(|| {
        let kept = inner.scope(|| Block::<u8>::new(100).unwrap());
        assert!(panic::catch_unwind(|| inner.scope(|| panic!("inside a scope"))).is_err());
        assert_eq!(current_limit(), Some(MIB));
        assert_eq!(Pool::global().stats().limit_bytes(), None);
        assert_eq!(thread::spawn(current_limit).join().unwrap(), None);
        kept
    });
    assert_eq!(current_limit(), None);
    assert_eq!(
        (outer.stats().live_bytes(), inner.stats().live_bytes()),
        (0, kept.len())
    );
}

#[test]
fn scratch_parts_are_aligned_and_separate() {
    for (threads, len) in [(0, 5), (3, 0), (1, 1), (3, 17), (7, 16)] {
        let mut scratch = Scratch::<[f32; 3]>::new(threads, len).unwrap();
        assert_eq!(scratch.parts().count(), threads);
        for (index, part) in scratch.parts().enumerate() {
            assert_eq!((part.len(), part.as_ptr().addr() % 64), (len, 0));
            part.fill([index as f32; 3]);
        }
        for (index, part) in scratch.parts().enumerate() {
            assert_eq!(part, vec![[index as f32; 3]; len]);
        }
    }
}
