//! What schedules have in common, and a warm-up that goes before any of them.

use tl_tensor::Result;

use super::{Anneal, CosineAnnealing, OneCycle, StepLr};
use crate::check::{self, Allowed};

/// A learning rate as a function of the step number.
///
/// Besides the built-in schedules, a constant `f64` is one, and so is a closure from the step to the rate.
pub trait Schedule {
    /// The learning rate of `step`, counted from 0.
    fn lr(&self, step: usize) -> f64;
}

impl Schedule for f64 {
    fn lr(&self, _: usize) -> f64 {
        *self
    }
}

impl<F: Fn(usize) -> f64> Schedule for F {
    fn lr(&self, step: usize) -> f64 {
        self(step)
    }
}

impl Schedule for StepLr {
    fn lr(&self, step: usize) -> f64 {
        StepLr::lr(self, step)
    }
}

impl Schedule for CosineAnnealing {
    fn lr(&self, step: usize) -> f64 {
        CosineAnnealing::lr(self, step)
    }
}

impl Schedule for OneCycle {
    fn lr(&self, step: usize) -> f64 {
        OneCycle::lr(self, step)
    }
}

/// A straight climb to the first rate of another schedule, which then runs from its own step 0:
/// PyTorch's `SequentialLR` of a `LinearLR` and that schedule.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let schedule = Warmup::new(3, CosineAnnealing::new(1.0, 100, 0.0)?);
/// assert_eq!([0, 1, 2, 3, 53, 103].map(|step| schedule.lr(step)), [0.25, 0.5, 0.75, 1.0, 0.5, 0.0]);
///
/// let then_constant = Warmup::new(2, 0.1).start_factor(0.0)?;
/// assert_eq!([0, 1, 2, 3].map(|step| then_constant.lr(step)), [0.0, 0.05, 0.1, 0.1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias("LinearLR", "SequentialLR"))]
pub struct Warmup<S> {
    steps: usize,
    start_factor: f64,
    schedule: S,
}

impl<S: Schedule> Warmup<S> {
    /// `steps` of warm-up, and then `schedule`.
    pub fn new(steps: usize, schedule: S) -> Self {
        Self {
            steps,
            start_factor: 1.0 / (steps as f64 + 1.0),
            schedule,
        }
    }

    /// The rate of step 0, as a share of the rate that the climb ends at. Default: `1 / (steps + 1)`,
    /// with which the rate rises evenly from 0 and no step is wasted.
    pub fn start_factor(mut self, start_factor: f64) -> Result<Self> {
        let setting = ("start_factor", start_factor, Allowed::Fraction);
        check::settings("Warmup", &[setting])?;
        self.start_factor = start_factor;
        Ok(self)
    }

    /// The learning rate of `step`, counted from 0.
    pub fn lr(&self, step: usize) -> f64 {
        if step >= self.steps {
            return self.schedule.lr(step - self.steps);
        }
        let progress = step as f64 / self.steps as f64;
        self.schedule.lr(0) * Anneal::Linear.between(self.start_factor, 1.0, progress)
    }
}

impl<S: Schedule> Schedule for Warmup<S> {
    fn lr(&self, step: usize) -> f64 {
        Warmup::lr(self, step)
    }
}

impl Schedule for Box<dyn Schedule> {
    fn lr(&self, step: usize) -> f64 {
        (**self).lr(step)
    }
}
