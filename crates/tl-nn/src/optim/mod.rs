//! Optimizers, learning-rate schedules, clipping and soft updates.

mod adam;
mod clip;
mod custom;
mod decay;
mod groups;
mod one_cycle;
mod rms_prop;
mod saved;
mod schedule;
mod sgd;
mod soft_update;
mod step;
mod update;

pub use adam::{Adam, AdamW};
pub use clip::clip_grad_norm;
pub use custom::{CustomOptimizer, OptimizerRule, StepContext};
pub use decay::{CosineAnnealing, StepLr};
pub use groups::ParamGroup;
pub use one_cycle::{Anneal, OneCycle, OneCycleBuilder};
pub use rms_prop::RmsProp;
pub use schedule::{Schedule, Warmup};
pub use sgd::{Sgd, sgd_step, sgd_step_momentum};
pub use soft_update::soft_update;

use tl_tensor::{Gradients, Result, StateDict};

use crate::Module;

/// What all optimizers have in common. Use `Box<dyn Optimizer>` to pick one at run time.
///
/// An optimizer keeps its state for each parameter by identity, so one optimizer can serve several
/// models, and a clone of a model starts afresh. That state lives as long as the optimizer. Values
/// too small to matter are flushed to zero, because subnormal numbers would slow long runs.
///
/// An `f16` or `bf16` parameter is updated in `f32`, with its state in `f32`, and then rounded. A
/// step of less than half its last place is lost.
///
/// The trait is sealed. For an optimizer of your own, implement [`OptimizerRule`].
pub trait Optimizer: std::fmt::Debug + Send + Sync + sealed::Sealed {
    /// Updates each parameter of `model` that has a gradient in `grads` and isn't frozen, and leaves
    /// the others.
    ///
    /// # Errors
    ///
    /// A setting out of range, or a full pool. A failed step changes neither the model nor the
    /// optimizer.
    fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()>;

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Sets the learning rate of the steps to come. That of a [`ParamGroup`] is a multiple of it.
    fn set_lr(&mut self, lr: f64);

    /// Sets the momentum of the steps to come. For Adam that is the first beta.
    fn set_momentum(&mut self, momentum: f64);

    /// A snapshot of the settings, and of the state for `model`'s parameters under their names.
    ///
    /// It is all tensors, so it can share a file with the weights and a generator, each under a
    /// prefix. A run that is resumed from those three continues bit for bit.
    ///
    /// ```
    /// use tl_nn::prelude::*;
    ///
    /// let mut rng = Rng::new(0);
    /// let mut model = Linear::new(3, 2, &mut rng)?;
    /// let mut optimizer = Adam::new(0.001);
    ///
    /// let mut checkpoint = StateDict::new();
    /// checkpoint.insert_prefixed("model.", &model.state_dict());
    /// checkpoint.insert_prefixed("adam.", &optimizer.state_dict(&model)?);
    /// checkpoint.insert("rng", rng.state()?);
    ///
    /// // After `checkpoint.save(path)` and `StateDict::load(path)`:
    /// model.load_state_dict(&checkpoint.strip_prefix("model."))?;
    /// optimizer.load_state_dict(&model, &checkpoint.strip_prefix("adam."))?;
    /// rng = Rng::from_state(checkpoint.get("rng").unwrap())?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A setting out of range, or two parameters of one name.
    fn state_dict(&self, model: &dyn Module) -> Result<StateDict>;

    /// Replaces the settings, the learning rate among them, and the state for `model`'s parameters
    /// with those of a [`state_dict`](Self::state_dict). The state for other models stays.
    ///
    /// If it was saved with [groups](ParamGroup), each parameter also gets back what they gave it,
    /// whatever groups this optimizer has. Otherwise this optimizer's groups stay in force.
    ///
    /// # Errors
    ///
    /// Refuses the state of another kind of optimizer or of a newer format version. Lists every
    /// name that is missing, unexpected, or of the wrong shape or kind of dtype. After any error
    /// the optimizer is unchanged.
    fn load_state_dict(&mut self, model: &dyn Module, state: &StateDict) -> Result<()>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Sgd {}
    impl Sealed for super::Adam {}
    impl Sealed for super::AdamW {}
    impl Sealed for super::RmsProp {}
    impl<R> Sealed for super::CustomOptimizer<R> {}
}
