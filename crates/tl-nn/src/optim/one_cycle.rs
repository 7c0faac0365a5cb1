//! The one-cycle schedule of Smith and Topin.

use std::f64::consts::PI;

use tl_tensor::Result;

use crate::check::{self, Allowed};

/// The shape of a schedule between two values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anneal {
    /// Half a cosine wave.
    #[default]
    Cosine,
    /// A straight line.
    Linear,
}

impl Anneal {
    pub(super) fn between(self, start: f64, end: f64, progress: f64) -> f64 {
        match self {
            Self::Cosine => end + (start - end) / 2.0 * ((PI * progress).cos() + 1.0),
            Self::Linear => (end - start) * progress + start,
        }
    }
}

/// A learning rate that climbs to a peak and then falls to almost nothing: PyTorch's `OneCycleLR`.
///
/// It is a function of the step number, so it has no state to save. PyTorch also cycles the
/// momentum unless told not to; for that, pass [`momentum`](Self::momentum) on as well.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let schedule = OneCycle::builder(0.01, 100).pct_start(0.25).anneal(Anneal::Linear).build()?;
/// let mut optimizer = AdamW::new(0.0);
/// for step in 0..100 {
///     optimizer.set_lr(schedule.lr(step));
///     // Forward, backward, `optimizer.step(..)`.
/// }
/// assert_eq!(schedule.lr(24), 0.01);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OneCycle(OneCycleBuilder);

impl OneCycle {
    /// A schedule of `total_steps` that peaks at `max_lr`, with PyTorch's defaults.
    pub fn new(max_lr: f64, total_steps: usize) -> Result<Self> {
        Self::builder(max_lr, total_steps).build()
    }

    /// Starts a schedule with other settings than the defaults.
    pub fn builder(max_lr: f64, total_steps: usize) -> OneCycleBuilder {
        OneCycleBuilder {
            max_lr,
            total_steps,
            pct_start: 0.3,
            anneal: Anneal::Cosine,
            div_factor: 25.0,
            final_div_factor: 1e4,
            base_momentum: 0.85,
            max_momentum: 0.95,
        }
    }

    /// The learning rate of `step`, counted from 0. Past the last step it stays where it ended.
    pub fn lr(&self, step: usize) -> f64 {
        let first = self.0.max_lr / self.0.div_factor;
        self.at(step, first, self.0.max_lr, first / self.0.final_div_factor)
    }

    /// The momentum of `step`, which falls while the learning rate climbs.
    pub fn momentum(&self, step: usize) -> f64 {
        let (base, max) = (self.0.base_momentum, self.0.max_momentum);
        self.at(step, max, base, max)
    }

    fn at(&self, step: usize, first: f64, turn: f64, last: f64) -> f64 {
        let total_steps = self.0.total_steps.max(1);
        let step = step.min(total_steps - 1) as f64;
        let turning_step = self.0.pct_start * total_steps as f64 - 1.0;
        let last_step = (total_steps - 1) as f64;
        if step > turning_step {
            let progress = (step - turning_step) / (last_step - turning_step);
            self.0.anneal.between(turn, last, progress)
        } else if turning_step > 0.0 {
            self.0.anneal.between(first, turn, step / turning_step)
        } else {
            // A warm-up of exactly one step, where PyTorch divides by zero.
            turn
        }
    }
}

/// The settings of a [`OneCycle`] schedule.
#[derive(Clone, Debug)]
#[must_use]
pub struct OneCycleBuilder {
    max_lr: f64,
    total_steps: usize,
    pct_start: f64,
    anneal: Anneal,
    div_factor: f64,
    final_div_factor: f64,
    base_momentum: f64,
    max_momentum: f64,
}

impl OneCycleBuilder {
    /// The share of the steps that the climb takes. Default: 0.3.
    pub fn pct_start(self, pct_start: f64) -> Self {
        Self { pct_start, ..self }
    }

    /// The shape of the climb and of the fall. Default: cosine.
    pub fn anneal(self, anneal: Anneal) -> Self {
        Self { anneal, ..self }
    }

    /// The peak rate over the first one. Default: 25.
    pub fn div_factor(self, div_factor: f64) -> Self {
        Self { div_factor, ..self }
    }

    /// The first rate over the last one. Default: 10,000.
    pub fn final_div_factor(self, final_div_factor: f64) -> Self {
        Self {
            final_div_factor,
            ..self
        }
    }

    /// The momentum at the peak rate. Default: 0.85.
    pub fn base_momentum(self, base_momentum: f64) -> Self {
        Self {
            base_momentum,
            ..self
        }
    }

    /// The momentum at both ends. Default: 0.95.
    pub fn max_momentum(self, max_momentum: f64) -> Self {
        Self {
            max_momentum,
            ..self
        }
    }

    /// Checks the settings and makes the schedule.
    pub fn build(self) -> Result<OneCycle> {
        check::settings(
            "OneCycle",
            &[
                ("max_lr", self.max_lr, Allowed::NonNegative),
                ("pct_start", self.pct_start, Allowed::Fraction),
                ("div_factor", self.div_factor, Allowed::Positive),
                ("final_div_factor", self.final_div_factor, Allowed::Positive),
                ("base_momentum", self.base_momentum, Allowed::NonNegative),
                ("max_momentum", self.max_momentum, Allowed::NonNegative),
            ],
        )?;
        Ok(OneCycle(self))
    }
}
