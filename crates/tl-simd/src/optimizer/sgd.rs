//! Stochastic gradient descent.

use super::{decayed, flush, negligible, update};
use crate::Float;
use crate::vectors::Vectors;

/// One step of SGD with all its options, under PyTorch's names.
#[derive(Clone, Copy, Debug)]
pub struct SgdStep {
    /// The learning rate.
    pub lr: f64,
    /// The share of the velocity that is kept.
    pub momentum: f64,
    /// The share of the gradient that the velocity leaves out.
    pub dampening: f64,
    /// The share of each weight that joins its gradient.
    pub weight_decay: f64,
    /// Whether the step looks ahead along the velocity.
    pub nesterov: bool,
}

impl SgdStep {
    /// A step without any of the options.
    pub fn plain(lr: f64) -> Self {
        Self {
            lr,
            momentum: 0.0,
            dampening: 0.0,
            weight_decay: 0.0,
            nesterov: false,
        }
    }
}

dispatch! {
    /// `param -= lr * grad`. Panics if the lengths differ.
    pub fn sgd(param: &mut [T], grad: &[T], lr: f64) = sgd_on;
}

dispatch! {
    /// `velocity = momentum * velocity + grad; param -= lr * velocity`. Panics if the lengths differ.
    pub fn sgd_momentum(param: &mut [T], grad: &[T], velocity: &mut [T], lr: f64, momentum: f64) =
        sgd_momentum_on;
}

dispatch! {
    /// SGD with any options. Without momentum, `velocity` is ignored. Panics if the lengths differ.
    pub fn sgd_with(param: &mut [T], grad: &[T], velocity: &mut [T], step: &SgdStep) = sgd_with_on;
}

#[inline(always)]
fn sgd_on<T: Float, V: Vectors<T>>(v: V, param: &mut [T], grad: &[T], lr: f64) {
    let (minus_lr, tiny) = (v.constant(-lr), v.constant(negligible::<T>()));
    update(
        v,
        grad,
        [param],
        #[inline(always)]
        |grad, [param]| [v.mul_add(flush(v, grad, tiny), minus_lr, param)],
    );
}

#[inline(always)]
fn sgd_momentum_on<T: Float, V: Vectors<T>>(
    v: V,
    param: &mut [T],
    grad: &[T],
    velocity: &mut [T],
    lr: f64,
    momentum: f64,
) {
    let (minus_lr, momentum) = (v.constant(-lr), v.constant(momentum));
    let tiny = v.constant(negligible::<T>());
    update(
        v,
        grad,
        [param, velocity],
        #[inline(always)]
        |grad, [param, velocity]| {
            let velocity = flush(v, v.mul_add(velocity, momentum, flush(v, grad, tiny)), tiny);
            [v.mul_add(velocity, minus_lr, param), velocity]
        },
    );
}

#[inline(always)]
fn sgd_with_on<T: Float, V: Vectors<T>>(
    v: V,
    param: &mut [T],
    grad: &[T],
    velocity: &mut [T],
    step: &SgdStep,
) {
    let (minus_lr, tiny) = (v.constant(-step.lr), v.constant(negligible::<T>()));
    let decay = (step.weight_decay != 0.0).then_some(v.constant(step.weight_decay));
    if step.momentum == 0.0 {
        return update(
            v,
            grad,
            [param],
            #[inline(always)]
            |grad, [param]| {
                let (grad, param) = decayed(v, grad, param, decay, tiny);
                [v.mul_add(grad, minus_lr, param)]
            },
        );
    }
    let (momentum, share) = (v.constant(step.momentum), v.constant(1.0 - step.dampening));
    let nesterov = step.nesterov;
    update(
        v,
        grad,
        [param, velocity],
        #[inline(always)]
        |grad, [param, velocity]| {
            let (grad, param) = decayed(v, grad, param, decay, tiny);
            let velocity = flush(v, v.mul_add(velocity, momentum, v.mul(grad, share)), tiny);
            let direction = if nesterov {
                v.mul_add(velocity, momentum, grad)
            } else {
                velocity
            };
            [v.mul_add(direction, minus_lr, param), velocity]
        },
    );
}
