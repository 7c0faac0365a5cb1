//! Ctrl-C and SIGTERM.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::console::note;

pub const EXIT_STATUS: u8 = 130;

/// `timeout` and job schedulers signal a process and then its group. That is one request.
const ECHO: Duration = Duration::from_secs(1);

static WRITING: Mutex<()> = Mutex::new(());
static POSTPONED: AtomicBool = AtomicBool::new(false);
static REQUESTED: AtomicBool = AtomicBool::new(false);

/// The error of a run that stopped on request, with what it has to say about that.
#[derive(Debug)]
pub struct Interrupted(pub String);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\ninterrupted {}", self.0)
    }
}

impl std::error::Error for Interrupted {}

pub fn install() {
    let mut first = None;
    on_signal(move || {
        REQUESTED.store(true, SeqCst);
        if POSTPONED.load(SeqCst) && first.get_or_insert_with(Instant::now).elapsed() < ECHO {
            return;
        }
        let _finished = WRITING.lock();
        note("\ninterrupted");
        std::process::exit(EXIT_STATUS.into());
    });
}

// Without a handler a signal still ends the program, only less tidily, so failures are ignored.

#[cfg(unix)]
fn on_signal(mut handle: impl FnMut() + Send + 'static) {
    use signal_hook::consts::{SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;

    let (ready, wait) = std::sync::mpsc::channel::<()>();
    // Registered by the thread, so that the signals aren't swallowed if it can't start.
    let _ = std::thread::Builder::new().spawn(move || {
        if let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) {
            drop(ready);
            signals.forever().for_each(|_| handle());
        }
    });
    let _ = wait.recv();
}

#[cfg(not(unix))]
fn on_signal(handle: impl FnMut() + Send + 'static) {
    let _ = ctrlc::set_handler(handle);
}

/// From now on the first signal only sets [`is_requested`]. A later one still ends the program.
pub fn postpone() {
    POSTPONED.store(true, SeqCst);
}

/// Whether a signal is waiting for the run to stop.
pub fn is_requested() -> bool {
    REQUESTED.load(SeqCst)
}

/// Lets `write` finish before an interrupt ends the program, so that no temporary file is left.
pub fn defer<R>(write: impl FnOnce() -> R) -> R {
    let _writing = WRITING.lock();
    write()
}
