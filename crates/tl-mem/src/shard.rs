//! The part of a pool that the usual allocation touches: free lists, and a count of live bytes.
//!
//! Every thread starts on shard 0, so threads that take turns reuse each other's blocks. One that keeps
//! meeting another there moves to a shard of its own, and they no longer contend.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::free_lists::FreeLists;

pub(crate) const SHARDS: usize = 64;

/// How far a shard's live bytes may drift from its part of the pool's total.
const MAX_DRIFT: usize = 256 << 10;

/// A thread's contention rises by this when another has allocated from its shard in between, and
/// falls by 1 when none has.
const MEETING: u32 = 32;
const MAX_CONTENTION: u32 = 16 * MEETING;

struct Choice {
    shard: Cell<u8>,
    contention: Cell<u32>,
}

thread_local! {
    static CHOICE: Choice = const { Choice { shard: Cell::new(0), contention: Cell::new(0) } };
}

/// The calling thread's shard, in any pool.
#[inline]
pub(crate) fn own_index() -> u8 {
    CHOICE.with(|choice| choice.shard.get())
}

// Cache lines are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Shard {
    /// Indexed by `Kind`.
    pub free: [FreeLists; 2],
    /// The bytes of the live blocks that were taken through this shard.
    pub live: usize,
    /// The most that the whole pool had live, as far as this shard could see.
    pub peak: usize,
    /// This shard's part of the pool's total.
    published: usize,
    last_thread: usize,
}

impl Shard {
    #[inline]
    pub fn add_live(&mut self, bytes: usize, total: &AtomicUsize) {
        self.live += bytes;
        self.publish(total);
        let others = total.load(Relaxed) - self.published;
        self.peak = self.peak.max(others + self.live);
        self.note_thread();
    }

    #[inline]
    pub fn remove_live(&mut self, bytes: usize, total: &AtomicUsize) {
        self.live -= bytes;
        self.publish(total);
    }

    /// Updates `total` only now and then, since each write takes its cache line from every other core.
    #[inline]
    fn publish(&mut self, total: &AtomicUsize) {
        if self.live.abs_diff(self.published) > MAX_DRIFT {
            total.fetch_add(self.live.wrapping_sub(self.published), Relaxed);
            self.published = self.live;
        }
    }

    #[inline]
    fn note_thread(&mut self) {
        static NEXT_SHARD: AtomicUsize = AtomicUsize::new(1);
        CHOICE.with(|choice| {
            let thread = ptr::from_ref(choice).addr();
            let contention = choice.contention.get();
            if self.last_thread == thread || self.last_thread == 0 {
                choice.contention.set(contention.saturating_sub(1));
            } else if contention < MAX_CONTENTION {
                choice.contention.set(contention + MEETING);
            } else {
                let next = NEXT_SHARD.fetch_add(1, Relaxed) % SHARDS;
                choice.shard.set(next as u8);
                choice.contention.set(0);
            }
            self.last_thread = thread;
        });
    }
}
