//! What every optimizer does around its arithmetic: keep state, and reserve before it writes.

use std::collections::BTreeMap;
use std::fmt;

use tl_tensor::internal::LeafId;
use tl_tensor::{Gradients, Result, Tensor};

use super::update::{Moments, Update, apply, prepare, working_dtype};
use crate::{Module, Param, check};

/// An optimizer's settings, and the update that they make.
pub(super) trait Rule: Clone {
    /// PyTorch's name for each tensor of state that it may keep per parameter.
    const MOMENTS: &[&str];

    /// What errors and saved state call the optimizer.
    fn name(&self) -> &'static str;
    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()>;
    /// What is saved and restored, by name.
    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)>;
    /// Which of the moments these settings use. They start at zero.
    fn moments(&self) -> Moments<bool>;
    /// The update for step number `step`, from 1. `fresh` says that a moment starts with it.
    fn at(&self, step: u64, fresh: bool) -> impl Update;
}

pub(super) enum Setting<'a> {
    Number(&'a mut f64),
    Flag(&'a mut bool),
}

/// Most of `Optimizer`, for a struct with the fields `state` and `rule`, which has an `lr`.
macro_rules! shared_methods {
    () => {
        fn step(
            &mut self,
            model: &mut dyn $crate::Module,
            grads: &$crate::Gradients,
        ) -> Result<()> {
            self.state.step(&self.rule, model, grads)
        }

        fn lr(&self) -> f64 {
            self.rule.lr
        }

        fn set_lr(&mut self, lr: f64) {
            self.rule.lr = lr;
        }

        fn state_dict(&self, model: &dyn $crate::Module) -> Result<$crate::StateDict> {
            self.state.save(&self.rule, model)
        }

        fn load_state_dict(
            &mut self,
            model: &dyn $crate::Module,
            state: &$crate::StateDict,
        ) -> Result<()> {
            self.state.load(&mut self.rule, model, state)
        }
    };
}
pub(super) use shared_methods;

/// An optimizer's memory of the parameters that it has updated.
#[derive(Clone, Default)]
pub(super) struct State(pub(super) BTreeMap<LeafId, Slot>);

#[derive(Clone, Default)]
pub(super) struct Slot {
    pub steps: u64,
    pub moments: Moments<Option<Tensor>>,
    /// The gradient, held between the two halves of a step.
    pending: Option<Tensor>,
    /// The moments that the first half made, which a failed step takes back.
    fresh: Moments<bool>,
}

impl State {
    /// First does all that can fail, for every parameter; only then changes any value.
    pub(super) fn step(
        &mut self,
        rule: &impl Rule,
        model: &mut dyn Module,
        grads: &Gradients,
    ) -> Result<()> {
        rule.check()?;
        let mut outcome = Ok(());
        model.for_each_param_mut(&mut |_, param| {
            if let (Ok(()), Some(grad)) = (&outcome, grads.get(param)) {
                outcome = self
                    .0
                    .entry(param.id())
                    .or_default()
                    .reserve(rule, param, grad);
            }
        });
        if outcome.is_err() {
            self.0.retain(|_, slot| {
                slot.cancel();
                slot.steps > 0
            });
            return outcome;
        }
        model.for_each_param_mut(&mut |_, param| {
            if outcome.is_ok()
                && grads.get(param).is_some()
                && let Some(slot) = self.0.get_mut(&param.id())
            {
                outcome = slot.commit(rule, param);
            }
        });
        outcome
    }
}

impl Slot {
    fn reserve(&mut self, rule: &impl Rule, param: &mut Param, grad: &Tensor) -> Result<()> {
        check::alike(
            rule.name(),
            ("the parameter", param),
            ("its gradient", grad),
        )?;
        for (i, used) in rule.moments().into_iter().enumerate() {
            if used && self.moments[i].is_none() {
                self.moments[i] = Some(Tensor::zeros(param.shape(), working_dtype(param.dtype()))?);
                self.fresh[i] = true;
            }
        }
        self.pending = Some(prepare(param.tensor_mut(), grad, self.used_by(rule))?);
        Ok(())
    }

    fn cancel(&mut self) {
        self.pending = None;
        for (moment, fresh) in self.moments.iter_mut().zip(std::mem::take(&mut self.fresh)) {
            moment.take_if(|_| fresh);
        }
    }

    fn commit(&mut self, rule: &impl Rule, param: &mut Param) -> Result<()> {
        let Some(grad) = self.pending.take() else {
            return Ok(());
        };
        self.steps += 1;
        let update = rule.at(self.steps, std::mem::take(&mut self.fresh).contains(&true));
        apply(&update, param.tensor_mut(), &grad, self.used_by(rule))
    }

    fn used_by(&mut self, rule: &impl Rule) -> Moments<Option<&mut Tensor>> {
        let mut used = rule.moments().into_iter();
        self.moments
            .each_mut()
            .map(|moment| used.next()?.then_some(moment.as_mut())?)
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} parameters>", self.0.len())
    }
}
