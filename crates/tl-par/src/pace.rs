//! Finding out whether a stream of short loops gains from being shared out.
//!
//! That depends on how far apart the cores are, which a hypervisor may change at any time: between
//! chiplets, moving the data can take longer than computing it. Results are the same either way, so
//! the other way is simply tried now and then.

use std::time::{Duration, Instant};

/// Loops that follow each other more slowly than this are always shared out.
const SHORT_LOOP: Duration = Duration::from_micros(200);
/// Many steps of any program whose loops are that short.
const WINDOW: Duration = Duration::from_millis(8);
/// Lets the workers wake and the data move to its new caches.
const WARM_UP: Duration = Duration::from_millis(1);
/// The pause between trials doubles while they agree, until they take a hundredth of the time.
const SHORTEST_PAUSE: Duration = Duration::from_millis(16);
const LONGEST_PAUSE: Duration = Duration::from_millis(1024);
/// Sharing wins a near tie, as it copes better with a change to longer loops.
const TIE: f64 = 0.97;

#[derive(Clone, Copy)]
enum Phase {
    Pause,
    Baseline,
    /// Both hold the baseline's time per loop.
    WarmUp(Duration),
    Trial(Duration),
}

pub(crate) struct Pace {
    shares: bool,
    pause: Duration,
    phase: Phase,
    since: Instant,
    loops: u32,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            shares: true,
            pause: SHORTEST_PAUSE,
            phase: Phase::Pause,
            since: now,
            loops: 0,
        }
    }

    /// Whether to share out the loop that starts `now`.
    pub fn shares(&mut self, now: Instant) -> bool {
        self.loops += 1;
        let elapsed = now - self.since;
        let length = match self.phase {
            Phase::Pause => self.pause,
            Phase::WarmUp(_) => WARM_UP,
            Phase::Baseline | Phase::Trial(_) => WINDOW,
        };
        if elapsed >= length {
            self.phase = self.next_phase(elapsed / self.loops);
            (self.since, self.loops) = (now, 0);
        }
        self.shares != matches!(self.phase, Phase::WarmUp(_) | Phase::Trial(_))
    }

    /// Whether a loop that has run alone for `elapsed` is no short one after all.
    pub fn is_long(elapsed: Duration) -> bool {
        elapsed > 2 * SHORT_LOOP
    }

    fn next_phase(&mut self, per_loop: Duration) -> Phase {
        match self.phase {
            Phase::Pause => Phase::Baseline,
            Phase::Baseline if per_loop > SHORT_LOOP => self.settle(true),
            Phase::Baseline => Phase::WarmUp(per_loop),
            Phase::WarmUp(baseline) => Phase::Trial(baseline),
            Phase::Trial(baseline) => {
                let (shared, alone) = match self.shares {
                    true => (baseline, per_loop),
                    false => (per_loop, baseline),
                };
                self.settle(shared.mul_f64(TIE) <= alone)
            }
        }
    }

    fn settle(&mut self, shares: bool) -> Phase {
        self.pause = match shares == self.shares {
            true => LONGEST_PAUSE.min(2 * self.pause),
            false => SHORTEST_PAUSE,
        };
        self.shares = shares;
        Phase::Pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates five seconds of loops for each pair of microseconds, shared and alone. Gives the
    /// part of each stretch that was spent sharing.
    fn simulate<const N: usize>(stretches: [(u64, u64); N]) -> [f64; N] {
        let mut now = Instant::now();
        let mut pace = Pace::new(now);
        stretches.map(|(shared, alone)| {
            let (end, mut sharing) = (now + Duration::from_secs(5), 0);
            while now < end {
                let shares = pace.shares(now);
                sharing += if shares { shared } else { 0 };
                now += Duration::from_micros(if shares { shared } else { alone });
            }
            sharing as f64 / 5e6
        })
    }

    #[test]
    fn the_quicker_way_is_found_and_followed_as_it_changes() {
        assert!(simulate([(30, 50)])[0] > 0.97);
        let [slower, quicker, slower_again] = simulate([(50, 30), (30, 50), (50, 30)]);
        assert!(slower < 0.03 && quicker > 0.75 && slower_again < 0.25);
    }

    #[test]
    fn long_loops_are_never_tried_alone() {
        assert!(simulate([(1000, 300)])[0] >= 1.0);
    }
}
