//! RMSprop, of Tieleman and Hinton.

use tl_kernels::internal::{RmsPropStep, UpdateRule};
use tl_tensor::{Gradients, Result};

use super::step::{KernelRule, Rule, Setting, State, shared_methods};
use super::update::Moments;
use super::{Optimizer, ParamGroup};
use crate::Module;
use crate::check::{self, Allowed};

/// Divides each gradient by the root of its running mean square, with PyTorch's defaults.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let mut weight = Param::new(Tensor::from_slice(&[4.0f32], [1])?)?;
/// let mut optimizer = RmsProp::new(0.5).alpha(0.75);
/// let grads = weight.sum_all()?.backward()?;
/// optimizer.step(&mut weight, &grads)?;
/// assert_eq!(weight.to_vec::<f32>()?, [3.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "RMSprop")]
pub struct RmsProp {
    rule: RmsPropStep,
    state: State,
}

impl RmsProp {
    /// An optimizer with the learning rate `lr`, for which 0.01 is usual.
    pub fn new(lr: f64) -> Self {
        let rule = RmsPropStep {
            lr,
            alpha: 0.99,
            eps: 1e-8,
            weight_decay: 0.0,
            momentum: 0.0,
            centered: false,
        };
        Self {
            rule,
            state: State::default(),
        }
    }

    /// The decay rate of the gradient's mean square. Default: 0.99.
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.rule.alpha = alpha;
        self
    }

    /// What is added to the root of the mean square. Default: 1e-8.
    pub fn eps(mut self, eps: f64) -> Self {
        self.rule.eps = eps;
        self
    }

    /// The share of each weight that is added to its gradient. Default: 0.
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.rule.weight_decay = weight_decay;
        self
    }

    /// The share of the last step's velocity that each step keeps. Default: 0.
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.rule.momentum = momentum;
        self
    }

    /// Whether the gradient's variance takes the place of its mean square. Default: it doesn't.
    pub fn centered(mut self, centered: bool) -> Self {
        self.rule.centered = centered;
        self
    }

    /// Gives some of the parameters a learning rate or a weight decay of their own.
    pub fn group(mut self, group: ParamGroup) -> Self {
        self.state.groups.push(group);
        self
    }
}

impl Optimizer for RmsProp {
    shared_methods!();

    fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()> {
        self.state.step(&self.rule, model, grads)
    }

    fn set_momentum(&mut self, momentum: f64) {
        self.rule.momentum = momentum;
    }
}

impl Rule for RmsPropStep {
    fn name(&self) -> &'static str {
        "RmsProp"
    }

    fn moment_names(&self) -> &'static [&'static str] {
        &["square_avg", "momentum_buffer", "grad_avg"]
    }

    fn check(&self) -> Result<()> {
        check::settings(
            self.name(),
            &[
                ("lr", self.lr, Allowed::NonNegative),
                ("alpha", self.alpha, Allowed::BelowOne),
                ("eps", self.eps, Allowed::NonNegative),
                ("weight_decay", self.weight_decay, Allowed::NonNegative),
                ("momentum", self.momentum, Allowed::NonNegative),
            ],
        )
    }

    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)> {
        vec![
            ("lr", Setting::Number(&mut self.lr)),
            ("alpha", Setting::Number(&mut self.alpha)),
            ("eps", Setting::Number(&mut self.eps)),
            ("weight_decay", Setting::Number(&mut self.weight_decay)),
            ("momentum", Setting::Number(&mut self.momentum)),
            ("centered", Setting::Flag(&mut self.centered)),
        ]
    }

    fn lr_and_weight_decay(&mut self) -> [&mut f64; 2] {
        [&mut self.lr, &mut self.weight_decay]
    }

    fn moments(&self) -> Moments<bool> {
        [true, self.momentum != 0.0, self.centered]
    }
}

impl KernelRule for RmsPropStep {
    fn at(&self, _: u64, _: bool) -> UpdateRule {
        UpdateRule::RmsProp(*self)
    }
}
