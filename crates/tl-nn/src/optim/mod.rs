//! Optimizers and learning-rate schedules.

mod adam;
mod one_cycle;
mod sgd;
mod step;

pub use adam::{Adam, AdamW};
pub use one_cycle::{Anneal, OneCycle, OneCycleBuilder};
pub use sgd::{Sgd, sgd_step, sgd_step_momentum};

use tl_tensor::{Gradients, Result};

use crate::Module;

/// What the built-in optimizers have in common. Use `Box<dyn Optimizer>` to pick one at run time.
///
/// An optimizer keeps its state for each parameter by identity, so one optimizer can serve several
/// models, and a clone of a model starts afresh. That state lives as long as the optimizer. Values
/// too small to matter are flushed to zero, because subnormal numbers would slow long runs.
///
/// The trait is sealed. A rule of your own needs only [`Module::for_each_param_mut`] and
/// [`Param::set`](crate::Param::set).
pub trait Optimizer: std::fmt::Debug + Send + Sync + sealed::Sealed {
    /// Updates each parameter of `model` that has a gradient in `grads`, and leaves the others.
    ///
    /// # Errors
    ///
    /// A setting out of range, or a full pool. A failed step changes neither the model nor the
    /// optimizer.
    fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()>;

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Sets the learning rate of the steps to come.
    fn set_lr(&mut self, lr: f64);

    /// Sets the momentum of the steps to come. For Adam that is the first beta.
    fn set_momentum(&mut self, momentum: f64);
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Sgd {}
    impl Sealed for super::Adam {}
    impl Sealed for super::AdamW {}
}
