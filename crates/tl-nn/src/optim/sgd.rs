//! Stochastic gradient descent.

use tl_simd::internal::{sgd, sgd_momentum};
use tl_tensor::internal::Real;
use tl_tensor::{Gradients, Result, Tensor};

use super::Optimizer;
use super::step::{Rule, State, step_tensor};
use crate::Module;
use crate::check::{self, Allowed};

/// Stochastic gradient descent, with optional momentum.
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
    rule: SgdRule,
    state: State,
}

impl Sgd {
    /// Plain descent at the learning rate `lr`.
    pub fn new(lr: f64) -> Self {
        let rule = SgdRule {
            name: "Sgd",
            lr,
            momentum: None,
        };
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
}

impl Optimizer for Sgd {
    fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()> {
        self.state.step(&self.rule, model, grads)
    }

    fn lr(&self) -> f64 {
        self.rule.lr
    }

    fn set_lr(&mut self, lr: f64) {
        self.rule.lr = lr;
    }

    fn set_momentum(&mut self, momentum: f64) {
        self.rule.momentum = (momentum != 0.0).then_some(momentum);
    }
}

/// `param -= lr * grad`, in place. After an error `param` is unchanged.
pub fn sgd_step(param: &mut Tensor, grad: &Tensor, lr: f64) -> Result<()> {
    let rule = SgdRule {
        name: "sgd_step",
        lr,
        momentum: None,
    };
    step_tensor(&rule, param, grad, &mut [])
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
    let name = "sgd_step_momentum";
    check::alike(name, ("the parameter", param), ("its velocity", velocity))?;
    let rule = SgdRule {
        name,
        lr,
        momentum: Some(momentum),
    };
    step_tensor(&rule, param, grad, std::slice::from_mut(velocity))
}

#[derive(Clone, Debug)]
struct SgdRule {
    name: &'static str,
    lr: f64,
    /// `None` keeps no velocity.
    momentum: Option<f64>,
}

impl Rule for SgdRule {
    fn name(&self) -> &'static str {
        self.name
    }

    fn check(&self) -> Result<()> {
        let lr = ("lr", self.lr, Allowed::NonNegative);
        let momentum = (
            "momentum",
            self.momentum.unwrap_or(0.0),
            Allowed::NonNegative,
        );
        check::settings(self.name, &[lr, momentum])
    }

    fn moments(&self) -> usize {
        self.momentum.is_some().into()
    }

    fn cycles(&self) -> usize {
        3 + 2 * self.moments()
    }

    fn update<T: Real>(&self, _: u64, param: &mut [T], grad: &[T], [velocity, _]: [&mut [T]; 2]) {
        match self.momentum {
            Some(momentum) => sgd_momentum(param, grad, velocity, self.lr, momentum),
            None => sgd(param, grad, self.lr),
        }
    }
}
