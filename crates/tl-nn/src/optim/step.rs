//! What every optimizer does around its arithmetic: keep state, and reserve before it writes.

use std::collections::BTreeMap;
use std::{fmt, mem};

use tl_kernels::internal::{Update, UpdateRule};
use tl_mem::internal::PoolVec;
use tl_tensor::internal::LeafId;
use tl_tensor::{Gradients, Result, Tensor};

use super::groups::{Groups, Overrides};
use super::update::{Moments, prepare, update, working_dtype};
use crate::{Module, Param, check};

/// An optimizer's settings.
pub(super) trait Rule: Clone {
    /// What errors and saved state call the optimizer.
    fn name(&self) -> &'static str;
    /// PyTorch's name for each tensor of state that it may keep per parameter.
    fn moment_names(&self) -> &'static [&'static str];
    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()>;
    /// What is saved and restored, by name.
    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)>;
    /// The settings that a group can override.
    fn lr_and_weight_decay(&mut self) -> [&mut f64; 2];
    /// Which of the moments these settings use. They start at zero.
    fn moments(&self) -> Moments<bool>;

    /// The settings of a parameter that has these `overrides`.
    fn with(&self, overrides: Overrides) -> Self {
        let mut rule = self.clone();
        let [lr, weight_decay] = rule.lr_and_weight_decay();
        *lr *= overrides.lr_scale.unwrap_or(1.0);
        *weight_decay = overrides.weight_decay.unwrap_or(*weight_decay);
        rule
    }
}

/// Settings that the update kernel can carry out.
pub(super) trait KernelRule: Rule {
    /// The update for step number `step`, from 1. `fresh` says that a moment starts with it.
    fn at(&self, step: u64, fresh: bool) -> UpdateRule;
}

pub(super) enum Setting<'a> {
    Number(&'a mut f64),
    Flag(&'a mut bool),
}

/// Most of `Optimizer`, for a struct with the fields `state` and `rule`, which has an `lr`.
macro_rules! shared_methods {
    () => {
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
pub(super) struct State {
    pub slots: BTreeMap<LeafId, Slot>,
    pub groups: Groups,
}

#[derive(Clone, Default)]
pub(super) struct Slot {
    pub steps: u64,
    pub moments: Moments<Option<Tensor>>,
    /// During a step, the parameter's value and its gradient.
    pending: Option<[Tensor; 2]>,
    /// The moments that this step made, which it takes back if it fails.
    fresh: Moments<bool>,
}

impl State {
    /// Does all that can fail before it changes any value.
    ///
    /// A model lends its parameters one at a time. So their tensors move into the slots for the
    /// length of the step, and one parallel loop updates them all.
    pub(super) fn step(
        &mut self,
        rule: &impl KernelRule,
        model: &mut dyn Module,
        grads: &Gradients,
    ) -> Result<()> {
        rule.check()?;
        self.groups.assign(rule.name(), model)?;
        let mut outcome = Ok(());
        model.for_each_param_mut(&mut |_, param| {
            if let (Ok(()), Some(grad)) = (&outcome, grads.get(param)) {
                outcome = self
                    .slots
                    .entry(param.id())
                    .or_default()
                    .take_param(rule, param, grad);
            }
        });
        let outcome = outcome.and_then(|()| self.update_pending(rule, grads.len()));
        model.for_each_param_mut(&mut |_, param| {
            if let Some(slot) = self.slots.get_mut(&param.id()) {
                slot.return_param(param, outcome.is_ok());
            }
        });
        if outcome.is_err() {
            self.slots.retain(|_, slot| slot.steps > 0);
        }
        outcome
    }

    fn update_pending(&mut self, rule: &impl KernelRule, count: usize) -> Result<()> {
        let mut updates = PoolVec::with_capacity(count)?;
        for (&id, slot) in &mut self.slots {
            if let Some([param, grad]) = &mut slot.pending {
                let own = rule.with(self.groups.overrides(id));
                let step = own.at(slot.steps + 1, slot.fresh.contains(&true));
                updates.push(update(step, param, grad, used_by(rule, &mut slot.moments))?)?;
            }
        }
        Ok(Update::run_all(&mut updates)?)
    }
}

impl Slot {
    fn take_param(&mut self, rule: &impl Rule, param: &mut Param, grad: &Tensor) -> Result<()> {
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
        let grad = prepare(param.tensor_mut(), grad, used_by(rule, &mut self.moments))?;
        // Any tensor can hold its place, and a clone takes no memory.
        self.pending = Some([mem::replace(param.tensor_mut(), grad.clone()), grad]);
        Ok(())
    }

    fn return_param(&mut self, param: &mut Param, is_updated: bool) {
        if let Some([value, _]) = self.pending.take() {
            *param.tensor_mut() = value;
            self.steps += u64::from(is_updated);
        }
        for (moment, fresh) in self.moments.iter_mut().zip(mem::take(&mut self.fresh)) {
            moment.take_if(|_| fresh && !is_updated);
        }
    }
}

fn used_by<'a>(
    rule: &impl Rule,
    moments: &'a mut Moments<Option<Tensor>>,
) -> Moments<Option<&'a mut Tensor>> {
    let mut used = rule.moments().into_iter();
    moments
        .each_mut()
        .map(|moment| used.next()?.then_some(moment.as_mut())?)
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "<{} parameters, groups {:?}>",
            self.slots.len(),
            self.groups
        )
    }
}
