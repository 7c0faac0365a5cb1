//! Ctrl-C.

use std::sync::Mutex;

use crate::console::note;

const EXIT_STATUS: i32 = 130;

static WRITING: Mutex<()> = Mutex::new(());

pub fn install() {
    // Without a handler the signal still ends the program, only less tidily.
    let _ = ctrlc::set_handler(|| {
        let _finished = WRITING.lock();
        note("\ninterrupted");
        std::process::exit(EXIT_STATUS);
    });
}

/// Lets `write` finish before an interrupt ends the program, so that no temporary file is left.
pub fn defer<R>(write: impl FnOnce() -> R) -> R {
    let _writing = WRITING.lock();
    write()
}
