//! Schedules that lower the learning rate from where it starts.

use tl_tensor::Result;

use super::Anneal;
use crate::check::{self, Allowed};

/// A learning rate that is multiplied by a factor at regular intervals: PyTorch's `StepLR`.
///
/// It is a function of the step number, so it has no state to save. Count epochs or batches, as
/// you like.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let schedule = StepLr::new(0.1, 30, 0.5)?;
/// assert_eq!([0, 29, 30, 60].map(|epoch| schedule.lr(epoch)), [0.1, 0.1, 0.05, 0.025]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct StepLr {
    lr: f64,
    step_size: usize,
    gamma: f64,
}

impl StepLr {
    /// A schedule that starts at `lr`, and is multiplied by `gamma` every `step_size` steps.
    pub fn new(lr: f64, step_size: usize, gamma: f64) -> Result<Self> {
        check::settings(
            "StepLr",
            &[
                ("lr", lr, Allowed::NonNegative),
                ("step_size", step_size as f64, Allowed::Positive),
                ("gamma", gamma, Allowed::NonNegative),
            ],
        )?;
        Ok(Self {
            lr,
            step_size,
            gamma,
        })
    }

    /// The learning rate of `step`, counted from 0.
    pub fn lr(&self, step: usize) -> f64 {
        self.lr * self.gamma.powf((step / self.step_size) as f64)
    }
}

/// A learning rate that falls along half a cosine wave: PyTorch's `CosineAnnealingLR`.
///
/// It is a function of the step number, so it has no state to save.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let schedule = CosineAnnealing::new(0.1, 100, 0.0)?;
/// assert_eq!([0, 50, 100].map(|step| schedule.lr(step)), [0.1, 0.05, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CosineAnnealing {
    lr: f64,
    t_max: usize,
    eta_min: f64,
}

impl CosineAnnealing {
    /// A schedule that starts at `lr`, and reaches `eta_min` at step `t_max`.
    pub fn new(lr: f64, t_max: usize, eta_min: f64) -> Result<Self> {
        check::settings(
            "CosineAnnealing",
            &[
                ("lr", lr, Allowed::NonNegative),
                ("t_max", t_max as f64, Allowed::Positive),
                ("eta_min", eta_min, Allowed::NonNegative),
            ],
        )?;
        Ok(Self { lr, t_max, eta_min })
    }

    /// The learning rate of `step`, counted from 0. Past `t_max` it climbs again, as in PyTorch.
    pub fn lr(&self, step: usize) -> f64 {
        Anneal::Cosine.between(self.lr, self.eta_min, step as f64 / self.t_max as f64)
    }
}
