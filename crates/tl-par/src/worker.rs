//! What a worker does between loops: spin, sleep, or keep out of the way of a busy core.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{self, AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{hint, thread};

use crate::share::{self, Share};

/// Longer than the serial stretches inside a training step, since a wake-up takes tens of microseconds.
const STAY_HOT: Duration = Duration::from_micros(400);
/// Offering the core between loops keeps the scheduler from taking it in the middle of an item.
const YIELD_EVERY: Duration = Duration::from_micros(40);
/// A pause this long means that another thread had the core for a time slice.
const STALL: Duration = Duration::from_micros(500);
/// A stall that comes this soon after a rest shows that the core is still shared.
const PROBATION: Duration = Duration::from_millis(10);
const SHORTEST_REST: Duration = Duration::from_micros(500);
const LONGEST_REST: Duration = Duration::from_millis(256);

/// What the calling thread and the workers have in common. Index 0 is the caller's.
pub(crate) struct Board {
    pub shares: Box<[Share]>,
    pub asleep: Box<[AtomicBool]>,
    pub started: AtomicUsize,
    pub resting: AtomicUsize,
    pub stop: AtomicBool,
}

impl Board {
    pub fn new(threads: usize) -> Self {
        Self {
            shares: (0..threads).map(|_| Share::default()).collect(),
            asleep: (0..threads).map(|_| AtomicBool::new(false)).collect(),
            started: AtomicUsize::new(0),
            resting: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
        }
    }
}

pub(crate) struct Worker<'a> {
    board: &'a Board,
    index: usize,
    last_yield: Instant,
    last_rest_ended: Instant,
    rest: Duration,
}

impl<'a> Worker<'a> {
    pub fn new(board: &'a Board, index: usize) -> Self {
        let now = Instant::now();
        Self {
            board,
            index,
            last_yield: now,
            last_rest_ended: now,
            rest: SHORTEST_REST,
        }
    }

    pub fn run(mut self) {
        self.board.started.fetch_add(1, SeqCst);
        while !self.board.stop.load(Relaxed) {
            self.wait_for_work();
            share::join(&self.board.shares, self.index);
        }
    }

    /// May also return when there is none.
    fn wait_for_work(&mut self) {
        let share = &self.board.shares[self.index];
        let idle_since = Instant::now();
        let mut before = idle_since;
        loop {
            let yields = before - self.last_yield > YIELD_EVERY;
            if yields {
                thread::yield_now();
                self.last_yield = before;
            } else {
                for _ in 0..32 {
                    if !share.is_empty() {
                        return;
                    }
                    hint::spin_loop();
                }
            }
            let now = Instant::now();
            if now - before > STALL {
                return self.rest(before);
            }
            if now - idle_since > STAY_HOT {
                return self.sleep();
            }
            before = now;
        }
    }

    fn sleep(&self) {
        let asleep = &self.board.asleep[self.index];
        asleep.store(true, Relaxed);
        // Pairs with the fence after an offer: either we see the items or the caller sees the flag.
        atomic::fence(SeqCst);
        if self.board.shares[self.index].is_empty() {
            thread::park();
        }
        asleep.store(false, Relaxed);
    }

    /// A worker that loses its core in the middle of an item holds up the whole loop. So it stays away,
    /// for longer each time that it comes back to find the core still shared.
    fn rest(&mut self, stalled_at: Instant) {
        let still_shared = stalled_at - self.last_rest_ended < PROBATION;
        self.rest = if still_shared {
            LONGEST_REST.min(2 * self.rest)
        } else {
            SHORTEST_REST
        };
        self.board.resting.fetch_add(1, Relaxed);
        thread::park_timeout(self.rest);
        self.board.resting.fetch_sub(1, Relaxed);
        self.last_rest_ended = Instant::now();
    }
}
