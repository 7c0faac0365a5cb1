//! Optimizers whose arithmetic is the user's.

use std::{array, fmt};

use tl_mem::internal::PoolVec;
use tl_tensor::internal::LeafId;
use tl_tensor::{Error, ErrorKind, Gradients, Result, Tensor, no_grad};

use super::saved::{MAX_KIND_BYTES, PARAM_FIELDS};
use super::step::{Rule, Setting, State, shared_methods};
use super::update::{MAX_MOMENTS, Moments, working_dtype};
use super::{Optimizer, ParamGroup};
use crate::check::{self, Allowed};
use crate::{Module, Param};

/// The update of one parameter, in tensor ops. [`CustomOptimizer`] makes an [`Optimizer`] of it.
///
/// ```
/// use tl_nn::prelude::*;
/// use tl_nn::{CustomOptimizer, OptimizerRule, StepContext};
///
/// #[derive(Debug)]
/// struct Adagrad;
///
/// impl OptimizerRule for Adagrad {
///     const NAME: &str = "Adagrad";
///     const MOMENTS: &[&str] = &["sum"];
///
///     fn update(
///         &self,
///         param: &Tensor,
///         grad: &Tensor,
///         moments: &mut [Tensor],
///         step: &StepContext,
///     ) -> Result<Tensor> {
///         let grad = grad + param * step.weight_decay();
///         moments[0] = grad.mul_add(&grad, &moments[0])?;
///         Ok(param - grad / (moments[0].sqrt()? + 1e-10) * step.lr())
///     }
/// }
///
/// let mut weight = Param::new(Tensor::from_slice(&[4.0f32], [1])?)?;
/// let mut optimizer = CustomOptimizer::new(Adagrad, 0.5);
/// let grads = weight.pow(2)?.sum_all()?.backward()?;
/// optimizer.step(&mut weight, &grads)?;
/// assert_eq!(weight.to_vec::<f32>()?, [3.5]);
/// # Ok::<(), Error>(())
/// ```
pub trait OptimizerRule: fmt::Debug + Send + Sync {
    /// What errors and saved state call the optimizer.
    const NAME: &str;

    /// The names under which a parameter's tensors of state are saved: three at most.
    const MOMENTS: &[&str];

    /// Returns the new value of `param`, and replaces its `moments`, which start as zeros.
    ///
    /// All of these tensors have one shape and dtype, and must keep them. A half-precision parameter
    /// is passed as f32. No graph is recorded.
    fn update(
        &self,
        param: &Tensor,
        grad: &Tensor,
        moments: &mut [Tensor],
        step: &StepContext,
    ) -> Result<Tensor>;
}

/// The settings of one parameter's update, with its [groups](ParamGroup) applied.
#[derive(Debug)]
pub struct StepContext {
    settings: Settings,
    number: u64,
}

impl StepContext {
    /// The learning rate.
    pub fn lr(&self) -> f64 {
        self.settings.lr
    }

    /// The weight decay, which is for the rule to apply.
    pub fn weight_decay(&self) -> f64 {
        self.settings.weight_decay
    }

    /// The momentum, which is for the rule to apply.
    pub fn momentum(&self) -> f64 {
        self.settings.momentum
    }

    /// Which of this parameter's updates it is, counted from 1.
    pub fn step(&self) -> u64 {
        self.number
    }
}

/// An [`OptimizerRule`] with groups, saved state, and steps that change nothing if they fail.
///
/// The learning rate, weight decay, momentum and moments are saved. The rule's own fields are not.
#[derive(Clone, Debug)]
#[must_use]
pub struct CustomOptimizer<R> {
    custom: R,
    rule: Settings,
    state: State,
}

impl<R: OptimizerRule> CustomOptimizer<R> {
    /// An optimizer that applies `rule` at the learning rate `lr`.
    pub fn new(rule: R, lr: f64) -> Self {
        Self {
            custom: rule,
            rule: Settings {
                name: R::NAME,
                moments: R::MOMENTS,
                lr,
                weight_decay: 0.0,
                momentum: 0.0,
            },
            state: State::default(),
        }
    }

    /// The rule, whose own fields aren't part of the saved state.
    pub fn rule_mut(&mut self) -> &mut R {
        &mut self.custom
    }

    /// What the rule gets as [`StepContext::weight_decay`]. Default: 0.
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.rule.weight_decay = weight_decay;
        self
    }

    /// What the rule gets as [`StepContext::momentum`]. Default: 0.
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = momentum;
        self
    }

    /// Gives some of the parameters a learning rate or a weight decay of their own.
    pub fn group(mut self, group: ParamGroup) -> Self {
        self.state.groups.push(group);
        self
    }
}

impl<R: OptimizerRule> Optimizer for CustomOptimizer<R> {
    shared_methods!();

    fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()> {
        let update: &UpdateFn = &|param, grad, moments, step| {
            no_grad(|| self.custom.update(param, grad, moments, step))
        };
        self.state.custom_step(&self.rule, update, model, grads)
    }

    fn set_momentum(&mut self, momentum: f64) {
        self.rule.momentum = momentum;
    }
}

type UpdateFn<'a> = dyn Fn(&Tensor, &Tensor, &mut [Tensor], &StepContext) -> Result<Tensor> + 'a;

/// A parameter's next value and moments.
struct Staged {
    id: LeafId,
    value: Tensor,
    moments: Moments<Option<Tensor>>,
}

impl State {
    /// Computes every update before it applies any.
    fn custom_step(
        &mut self,
        settings: &Settings,
        update: &UpdateFn,
        model: &mut dyn Module,
        grads: &Gradients,
    ) -> Result<()> {
        settings.check()?;
        self.groups.assign(settings.name, model)?;
        let (mut staged, mut outcome) = (PoolVec::with_capacity(grads.len())?, Ok(()));
        model.for_each_param_mut(&mut |name, param| {
            if let (Ok(()), Some(grad)) = (&outcome, grads.get(param)) {
                outcome = self
                    .stage(settings, update, param, grad)
                    .and_then(|next| Ok(staged.push(next)?))
                    .map_err(|error| {
                        let message = format_args!("{}, at {name:?}: {error}", settings.name);
                        Error::new(error.kind(), message)
                    });
            }
        });
        outcome?;
        let mut staged = staged.iter().peekable();
        model.for_each_param_mut(&mut |_, param| {
            if let Some(next) = staged.next_if(|next| next.id == param.id()) {
                param.replace(next.value.clone());
                let slot = self.slots.entry(next.id).or_default();
                slot.moments = next.moments.clone();
                slot.steps += 1;
            }
        });
        Ok(())
    }

    fn stage(
        &self,
        settings: &Settings,
        update: &UpdateFn,
        param: &Param,
        grad: &Tensor,
    ) -> Result<Staged> {
        let (id, dtype) = (param.id(), working_dtype(param.dtype()));
        let slot = self.slots.get(&id);
        let mut moments = PoolVec::with_capacity(settings.moments.len())?;
        for i in 0..settings.moments.len() {
            let kept = slot.and_then(|slot| slot.moments[i].clone());
            moments.push(kept.map_or_else(|| Tensor::zeros(param.shape(), dtype), Ok)?)?;
        }
        let step = StepContext {
            settings: settings.with(self.groups.overrides(id)),
            number: slot.map_or(0, |slot| slot.steps) + 1,
        };
        let old = param.detach().to_dtype(dtype)?;
        let new = update(&old, &grad.detach().to_dtype(dtype)?, &mut moments, &step)?;
        check::alike("update", ("the parameter", &old), ("the result", &new))?;
        for (name, moment) in settings.moments.iter().zip(moments.iter()) {
            check::alike("update", ("the parameter", &old), (name, moment))?;
        }
        Ok(Staged {
            id,
            value: new.detach().to_dtype(param.dtype())?.contiguous()?,
            moments: array::from_fn(|i| moments.get(i).map(Tensor::detach)),
        })
    }
}

#[derive(Clone, Debug)]
struct Settings {
    name: &'static str,
    moments: &'static [&'static str],
    lr: f64,
    weight_decay: f64,
    momentum: f64,
}

impl Rule for Settings {
    fn name(&self) -> &'static str {
        self.name
    }

    fn moment_names(&self) -> &'static [&'static str] {
        self.moments
    }

    fn check(&self) -> Result<()> {
        let Self { name, moments, .. } = *self;
        let is_taken = |i| PARAM_FIELDS.contains(&moments[i]) || moments[..i].contains(&moments[i]);
        if moments.len() > MAX_MOMENTS || (0..moments.len()).any(is_taken) {
            let message = format_args!(
                "{name}: MOMENTS is {moments:?}; expected up to {MAX_MOMENTS} different names, and none of {PARAM_FIELDS:?}"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if name.len() > MAX_KIND_BYTES {
            let message = format_args!("{name}: expected a NAME of up to {MAX_KIND_BYTES} bytes");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        check::settings(
            name,
            &[
                ("lr", self.lr, Allowed::NonNegative),
                ("weight_decay", self.weight_decay, Allowed::NonNegative),
                ("momentum", self.momentum, Allowed::NonNegative),
            ],
        )
    }

    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)> {
        vec![
            ("lr", Setting::Number(&mut self.lr)),
            ("weight_decay", Setting::Number(&mut self.weight_decay)),
            ("momentum", Setting::Number(&mut self.momentum)),
        ]
    }

    fn lr_and_weight_decay(&mut self) -> [&mut f64; 2] {
        [&mut self.lr, &mut self.weight_decay]
    }

    fn moments(&self) -> Moments<bool> {
        array::from_fn(|i| i < self.moments.len())
    }
}
