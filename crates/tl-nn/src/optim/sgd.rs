//! Stochastic gradient descent.

use tl_kernels::internal::{SgdStep, UpdateRule};
use tl_tensor::{Error, ErrorKind, Gradients, Result, Tensor};

use super::step::{KernelRule, Rule, Setting, State, shared_methods};
use super::update::{Moments, prepare, update};
use super::{Optimizer, ParamGroup};
use crate::Module;
use crate::check::{self, Allowed};

/// Stochastic gradient descent, with optional momentum and weight decay.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let mut weight = Param::new(Tensor::from_slice(&[4.0f32], [1])?)?;
/// let mut optimizer = Sgd::new(0.25).momentum(0.9);
/// let grads = mse_loss(&weight, &Tensor::zeros([1], DType::F32)?)?.backward()?;
/// optimizer.step(&mut weight, &grads)?;
/// assert_eq!(weight.to_vec::<f32>()?, [2.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sgd {
    rule: SgdStep,
    state: State,
}

impl Sgd {
    /// Plain descent at the learning rate `lr`.
    pub fn new(lr: f64) -> Self {
        let rule = SgdStep::plain(lr);
        Self {
            rule,
            state: State::default(),
        }
    }

    /// The share of the last step's velocity that each step keeps. Default: 0.
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.set_momentum(momentum);
        self
    }

    /// The share of each weight that is added to its gradient. Default: 0.
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.rule.weight_decay = weight_decay;
        self
    }

    /// The share of each gradient, after the first, that the velocity leaves out. Default: 0.
    pub fn dampening(mut self, dampening: f64) -> Self {
        self.rule.dampening = dampening;
        self
    }

    /// Whether to look ahead along the velocity, as Nesterov does. That needs momentum, and no
    /// dampening. Default: off.
    pub fn nesterov(mut self, nesterov: bool) -> Self {
        self.rule.nesterov = nesterov;
        self
    }

    /// Gives some of the parameters a learning rate or a weight decay of their own.
    pub fn group(mut self, group: ParamGroup) -> Self {
        self.state.groups.push(group);
        self
    }
}

impl Optimizer for Sgd {
    shared_methods!();

    fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()> {
        self.state.step(&self.rule, model, grads)
    }

    fn set_momentum(&mut self, momentum: f64) {
        self.rule.momentum = momentum;
    }
}

/// `param -= lr * grad`, in place. After an error `param` is unchanged.
pub fn sgd_step(param: &mut Tensor, grad: &Tensor, lr: f64) -> Result<()> {
    step_tensor("sgd_step", &SgdStep::plain(lr), param, grad, None)
}

/// `velocity = momentum * velocity + grad`, then `param -= lr * velocity`, both in place.
///
/// Start `velocity` as zeros like `param`. After an error both are unchanged.
pub fn sgd_step_momentum(
    param: &mut Tensor,
    grad: &Tensor,
    velocity: &mut Tensor,
    lr: f64,
    momentum: f64,
) -> Result<()> {
    let op = "sgd_step_momentum";
    check::alike(op, ("the parameter", param), ("its velocity", velocity))?;
    let step = SgdStep {
        momentum,
        ..SgdStep::plain(lr)
    };
    step_tensor(op, &step, param, grad, Some(velocity))
}

/// One update of a tensor whose state the caller keeps.
fn step_tensor(
    op: &str,
    step: &SgdStep,
    param: &mut Tensor,
    grad: &Tensor,
    mut velocity: Option<&mut Tensor>,
) -> Result<()> {
    check_settings(op, step)?;
    check::alike(op, ("the parameter", param), ("its gradient", grad))?;
    check::real(op, param.dtype())?;
    let grad = prepare(param, grad, [velocity.as_deref_mut(), None, None])?;
    update(UpdateRule::Sgd(*step), param, &grad, [velocity, None, None])?.run_alone();
    Ok(())
}

fn check_settings(op: &str, step: &SgdStep) -> Result<()> {
    let SgdStep {
        momentum,
        dampening,
        ..
    } = *step;
    check::settings(
        op,
        &[
            ("lr", step.lr, Allowed::NonNegative),
            ("momentum", momentum, Allowed::NonNegative),
            ("dampening", dampening, Allowed::Fraction),
            ("weight_decay", step.weight_decay, Allowed::NonNegative),
        ],
    )?;
    if step.nesterov && (momentum == 0.0 || dampening != 0.0) {
        let message = format_args!(
            "{op}: momentum is {momentum} and dampening is {dampening}; nesterov expects momentum above 0 and no dampening"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

impl Rule for SgdStep {
    fn name(&self) -> &'static str {
        "Sgd"
    }

    fn moment_names(&self) -> &'static [&'static str] {
        &["momentum_buffer"]
    }

    fn check(&self) -> Result<()> {
        check_settings(self.name(), self)
    }

    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)> {
        vec![
            ("lr", Setting::Number(&mut self.lr)),
            ("momentum", Setting::Number(&mut self.momentum)),
            ("dampening", Setting::Number(&mut self.dampening)),
            ("weight_decay", Setting::Number(&mut self.weight_decay)),
            ("nesterov", Setting::Flag(&mut self.nesterov)),
        ]
    }

    fn lr_and_weight_decay(&mut self) -> [&mut f64; 2] {
        [&mut self.lr, &mut self.weight_decay]
    }

    fn moments(&self) -> Moments<bool> {
        [self.momentum != 0.0, false, false]
    }
}

impl KernelRule for SgdStep {
    fn at(&self, _: u64, fresh: bool) -> UpdateRule {
        // PyTorch starts the velocity as the whole gradient.
        let dampening = if fresh { 0.0 } else { self.dampening };
        UpdateRule::Sgd(Self { dampening, ..*self })
    }
}
