//! Adam, and its form with decoupled weight decay.

use tl_kernels::internal::{AdamStep, UpdateRule};
use tl_tensor::{Gradients, Result};

use super::step::{KernelRule, Rule, Setting, State, shared_methods};
use super::update::Moments;
use super::{Optimizer, ParamGroup};
use crate::Module;
use crate::check::{self, Allowed};

/// Adam, with PyTorch's defaults. Weight decay, if any, is added to the gradient.
#[derive(Clone, Debug)]
#[must_use]
pub struct Adam {
    rule: AdamStep,
    state: State,
}

/// Adam whose weight decay shrinks the weights directly, with PyTorch's defaults.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let optimizer = AdamW::new(0.008).betas(0.8, 0.95).weight_decay(0.05);
/// assert_eq!(optimizer.lr(), 0.008);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AdamW {
    rule: AdamStep,
    state: State,
}

macro_rules! impl_adam {
    ($type:ident, weight_decay: $weight_decay:literal, decoupled: $decoupled:literal) => {
        impl $type {
            /// An optimizer with the learning rate `lr`, for which 0.001 is usual.
            pub fn new(lr: f64) -> Self {
                let rule = AdamStep {
                    step: 1,
                    lr,
                    betas: (0.9, 0.999),
                    eps: 1e-8,
                    weight_decay: $weight_decay,
                    decoupled: $decoupled,
                };
                Self {
                    rule,
                    state: State::default(),
                }
            }

            /// The decay rates of the gradient's mean and mean square. Default: 0.9 and 0.999.
            pub fn betas(mut self, beta1: f64, beta2: f64) -> Self {
                self.rule.betas = (beta1, beta2);
                self
            }

            /// What is added to the root of the mean square. Default: 1e-8.
            pub fn eps(mut self, eps: f64) -> Self {
                self.rule.eps = eps;
                self
            }

            #[doc = concat!("The strength of the weight decay. Default: ", $weight_decay, ".")]
            pub fn weight_decay(mut self, weight_decay: f64) -> Self {
                self.rule.weight_decay = weight_decay;
                self
            }

            /// Gives some of the parameters a learning rate or a weight decay of their own.
            pub fn group(mut self, group: ParamGroup) -> Self {
                self.state.groups.push(group);
                self
            }
        }

        impl Optimizer for $type {
            shared_methods!();

            fn step(&mut self, model: &mut dyn Module, grads: &Gradients) -> Result<()> {
                self.state.step(&self.rule, model, grads)
            }

            fn set_momentum(&mut self, momentum: f64) {
                self.rule.betas.0 = momentum;
            }
        }
    };
}

impl_adam!(Adam, weight_decay: 0.0, decoupled: false);
impl_adam!(AdamW, weight_decay: 0.01, decoupled: true);

impl Rule for AdamStep {
    fn name(&self) -> &'static str {
        if self.decoupled { "AdamW" } else { "Adam" }
    }

    fn moment_names(&self) -> &'static [&'static str] {
        &["exp_avg", "exp_avg_sq"]
    }

    fn check(&self) -> Result<()> {
        check::settings(
            self.name(),
            &[
                ("lr", self.lr, Allowed::NonNegative),
                ("beta1", self.betas.0, Allowed::BelowOne),
                ("beta2", self.betas.1, Allowed::BelowOne),
                ("eps", self.eps, Allowed::NonNegative),
                ("weight_decay", self.weight_decay, Allowed::NonNegative),
            ],
        )
    }

    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)> {
        vec![
            ("lr", Setting::Number(&mut self.lr)),
            ("beta1", Setting::Number(&mut self.betas.0)),
            ("beta2", Setting::Number(&mut self.betas.1)),
            ("eps", Setting::Number(&mut self.eps)),
            ("weight_decay", Setting::Number(&mut self.weight_decay)),
        ]
    }

    fn lr_and_weight_decay(&mut self) -> [&mut f64; 2] {
        [&mut self.lr, &mut self.weight_decay]
    }

    fn moments(&self) -> Moments<bool> {
        [true, true, false]
    }
}

impl KernelRule for AdamStep {
    fn at(&self, step: u64, _: bool) -> UpdateRule {
        UpdateRule::Adam(Self { step, ..*self })
    }
}
