//! The bar that shows an epoch's progress.

use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar};

use crate::console::progress_bar;

/// A step can take less time than formatting a message does.
const MESSAGE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Progress {
    bar: ProgressBar,
    /// When this process took its first step, and how many it has taken since.
    pace: Option<(Instant, u32)>,
    /// To the end of the run.
    steps_left: usize,
    message_at: Instant,
}

impl Progress {
    pub fn new(steps_left: usize) -> Self {
        Self {
            bar: ProgressBar::hidden(),
            pace: None,
            steps_left,
            message_at: Instant::now(),
        }
    }

    pub fn begin_epoch(&mut self, label: String, done: usize, steps: usize) {
        let message = self.bar.message();
        self.bar = progress_bar(label, "{pos}/{len}  {msg}").with_message(message);
        self.bar.set_length(steps as u64);
        self.bar.set_position(done as u64);
    }

    /// Counts a step. `loss` is the epoch's mean so far.
    pub fn advance(&mut self, loss: f64) {
        self.steps_left = self.steps_left.saturating_sub(1);
        let now = Instant::now();
        let (start, taken) = self.pace.get_or_insert((now, 0));
        if *taken > 0 && now - self.message_at >= MESSAGE_INTERVAL {
            let left = HumanDuration(time_left(now - *start, *taken, self.steps_left));
            self.bar.set_message(format!("loss {loss:.4}  {left} left"));
            self.message_at = now;
        }
        *taken = taken.saturating_add(1);
        self.bar.inc(1);
    }

    /// Clears the bar, and gives its label.
    pub fn end_epoch(&self) -> String {
        self.bar.finish_and_clear();
        self.bar.prefix()
    }
}

/// At the mean pace so far, which includes the tests between epochs.
fn time_left(elapsed: Duration, taken: u32, steps_left: usize) -> Duration {
    (elapsed / taken).saturating_mul(steps_left.try_into().unwrap_or(u32::MAX))
}
