//! Ctrl-C and SIGTERM.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::console::note;
use crate::litter;

/// What a shell reports for a death by SIGINT, for where the program can't die of a signal.
pub const EXIT_STATUS: u8 = 130;

/// `timeout` and job schedulers signal a process and then its group. Signals this close together
/// count as one.
const DEBOUNCE: Duration = Duration::from_secs(1);

static WRITING: Mutex<()> = Mutex::new(());
static POSTPONED: AtomicBool = AtomicBool::new(false);
/// The number of the latest signal, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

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
    os::on_signal(move || {
        if POSTPONED.load(SeqCst) && first.get_or_insert_with(Instant::now).elapsed() < DEBOUNCE {
            return;
        }
        let _finished = WRITING.lock();
        note("\ninterrupted");
        die_if_requested();
    });
}

/// From now on the first signal only sets [`is_requested`]. A later one still ends the program.
pub fn postpone() {
    POSTPONED.store(true, SeqCst);
    // Again, in case the thread of `install` couldn't start.
    os::record_signals();
}

/// Whether a signal is waiting for the run to stop.
pub fn is_requested() -> bool {
    SIGNAL.load(SeqCst) != 0
}

/// Dies of the signal that was received, if one was. A shell leaves its loop only when a command
/// dies of the signal, and not when it exits with 130.
pub fn die_if_requested() {
    if is_requested() {
        litter::remove_all();
        os::die(SIGNAL.load(SeqCst) as i32);
    }
}

/// Lets `write` finish before an interrupt ends the program, so that no temporary file is left.
pub fn defer<R>(write: impl FnOnce() -> R) -> R {
    let _writing = WRITING.lock();
    write()
}

// Without a handler a signal still ends the program, only less tidily, so failures are ignored.

#[cfg(unix)]
mod os {
    use signal_hook::consts::{SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;

    use super::{SIGNAL, SeqCst};

    const STACK_BYTES: usize = 128 << 10;

    pub fn on_signal(mut handle: impl FnMut() + Send + 'static) {
        let (ready, wait) = std::sync::mpsc::channel::<()>();
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        // Registered by the thread, so that the signals aren't swallowed if it can't start.
        let _ = builder.spawn(move || {
            if let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) {
                record_signals();
                drop(ready);
                for signal in signals.forever() {
                    SIGNAL.store(signal as usize, SeqCst);
                    handle();
                }
            }
        });
        let _ = wait.recv();
    }

    /// Sets [`SIGNAL`] in the handler itself, so that a program about to exit doesn't miss it.
    pub fn record_signals() {
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize);
        }
    }

    pub fn die(signal: i32) -> ! {
        // A container's first process is immune to the default action.
        if std::process::id() != 1 {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        std::process::exit(128 + signal)
    }
}

#[cfg(not(unix))]
mod os {
    use super::{EXIT_STATUS, SIGNAL, SeqCst};

    const SIGINT: usize = 2;

    pub fn on_signal(mut handle: impl FnMut() + Send + 'static) {
        let _ = ctrlc::set_handler(move || {
            SIGNAL.store(SIGINT, SeqCst);
            handle();
        });
    }

    pub fn record_signals() {}

    pub fn die(_signal: i32) -> ! {
        std::process::exit(EXIT_STATUS.into())
    }
}
