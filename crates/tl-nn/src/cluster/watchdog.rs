//! Ending a process whose MPI call never returns.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use tl_tensor::{Error, ErrorKind, Result};

/// Time is counted in ticks and not by the clock, so a job that is suspended as a whole survives.
const TICK: Duration = Duration::from_millis(250);

pub(super) struct Watchdog(Arc<State>);

#[derive(Default)]
struct State {
    /// Counts entries to and exits from calls, so it is odd during one.
    crossings: AtomicU64,
    allowed_ticks: AtomicU64,
}

/// Marks a call, until it is dropped.
pub(super) struct Waiting(Arc<State>);

impl Watchdog {
    pub fn start(timeout: Duration) -> Result<Self> {
        let watchdog = Self(Arc::default());
        watchdog.set_timeout(timeout);
        let state = Arc::downgrade(&watchdog.0);
        let thread = thread::Builder::new().name("tl-watchdog".into());
        thread.spawn(move || watch(&state)).map_err(|error| {
            let message = format_args!("Cluster::join: can't start a thread: {error}");
            Error::new(ErrorKind::Cluster, message)
        })?;
        Ok(watchdog)
    }

    pub fn set_timeout(&self, timeout: Duration) {
        let ticks = timeout.div_duration_f64(TICK).ceil().max(1.0);
        self.0.allowed_ticks.store(ticks as u64, Relaxed);
    }

    pub fn waiting(&self) -> Waiting {
        self.0.crossings.fetch_add(1, Relaxed);
        Waiting(Arc::clone(&self.0))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.crossings.fetch_add(1, Relaxed);
    }
}

fn watch(state: &Weak<State>) {
    let (mut seen, mut ticks) = (0, 0);
    while let Some(state) = state.upgrade() {
        let crossings = state.crossings.load(Relaxed);
        let still_waiting = crossings == seen && crossings % 2 == 1;
        (seen, ticks) = (crossings, if still_waiting { ticks + 1 } else { 0 });
        if ticks >= state.allowed_ticks.load(Relaxed) {
            let seconds = ticks as f64 * TICK.as_secs_f64();
            let message =
                format!("error: a rank hasn't answered for {seconds} s; ending the job\n");
            let _ = io::stderr().write_all(message.as_bytes());
            std::process::exit(1);
        }
        drop(state);
        thread::sleep(TICK);
    }
}
