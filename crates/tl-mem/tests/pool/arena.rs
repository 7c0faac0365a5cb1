//! Arenas: planned places, and runs that depart from the plan.

use proptest::prelude::*;
use tl_mem::internal::Arena;
use tl_mem::{AllocError, Block, Pool};

use crate::{KIB, seeded, sizes};

/// Each action puts a new block of some length in one of a few slots. Every block is marked, and checked when it goes.
fn act(actions: &[(usize, usize)]) -> Result<(), AllocError> {
    let mut slots: [Option<(Block<u8>, u8)>; 5] = Default::default();
    let check = |slot: &Option<(Block<u8>, u8)>| {
        assert!(
            slot.iter()
                .all(|(block, mark)| block.iter().all(|byte| byte == mark))
        );
    };
    for (mark, &(slot, len)) in (1..).zip(actions) {
        let mut block = Block::new(len)?;
        block.fill(mark);
        check(&slots[slot].replace((block, mark)));
    }
    slots.iter().for_each(check);
    Ok(())
}

fn actions() -> impl Strategy<Value = Vec<(usize, usize)>> {
    prop::collection::vec((0..5usize, sizes(10)), 0..30)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn blocks_never_overlap_and_a_repeated_run_needs_no_pool(planned in actions(), other in actions(), shared in 0..30usize) {
        let mut arena = Arena::rehearse(|| act(&planned))?;
        let departing = [&planned[..shared.min(planned.len())], &other].concat();
        arena.scope(|| act(&departing))?;
        Pool::with_limit(0).scope(|| arena.scope(|| act(&planned)))?;
    }
}

#[test]
fn a_chain_of_blocks_reuses_two_places() -> Result<(), AllocError> {
    let mut arena = Arena::rehearse(|| act(&[(0, KIB); 20]))?;
    assert_eq!(arena.bytes(), 2 * KIB);
    Ok(())
}

#[test]
fn a_block_that_is_kept_stays_intact() -> Result<(), AllocError> {
    let pool = Pool::new();
    let mut arena = pool.scope(|| Arena::rehearse(|| act(&[(0, KIB)])))?;
    let kept = arena.scope(|| Block::<u8>::zeroed(KIB))?;
    arena.scope(|| act(&[(0, KIB)]))?;
    assert_eq!(*kept, [0; KIB]);
    std::thread::spawn(|| drop(kept)).join().unwrap();
    Pool::with_limit(0).scope(|| arena.scope(|| act(&[(0, KIB)])))?;
    drop(arena);
    assert_eq!(pool.stats().live_bytes(), 0);
    Ok(())
}
