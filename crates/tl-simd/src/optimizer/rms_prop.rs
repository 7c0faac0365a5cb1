//! RMSprop.

use super::{decayed, flush, negligible, square_limits, update};
use crate::Float;
use crate::vectors::Vectors;

/// One step of RMSprop, under PyTorch's names.
#[derive(Clone, Copy, Debug)]
pub struct RmsPropStep {
    /// The learning rate.
    pub lr: f64,
    /// The decay rate of the gradient's mean square and mean.
    pub alpha: f64,
    /// What is added to the denominator.
    pub eps: f64,
    /// The share of each weight that joins its gradient.
    pub weight_decay: f64,
    /// The share of the velocity that is kept.
    pub momentum: f64,
    /// Whether the variance takes the place of the mean square.
    pub centered: bool,
}

dispatch! {
    /// Updates the gradient's mean square, the velocity and the gradient's mean, then `param`.
    /// Those that `step` has no use for are ignored. Panics if the lengths of the others differ.
    pub fn rms_prop(param: &mut [T], grad: &[T], moments: [&mut [T]; 3], step: &RmsPropStep) =
        rms_prop_on;
}

#[inline(always)]
fn rms_prop_on<T: Float, V: Vectors<T>>(
    v: V,
    param: &mut [T],
    grad: &[T],
    [square, velocity, mean]: [&mut [T]; 3],
    step: &RmsPropStep,
) {
    match (step.momentum != 0.0, step.centered) {
        (false, false) => pass::<T, V, 2, false, false>(v, grad, [param, square], step),
        (true, false) => pass::<T, V, 3, true, false>(v, grad, [param, square, velocity], step),
        (false, true) => pass::<T, V, 3, false, true>(v, grad, [param, square, mean], step),
        (true, true) => pass::<T, V, 4, true, true>(v, grad, [param, square, velocity, mean], step),
    }
}

/// `arrays` are the parameter, the mean square, the velocity if it `MOVES`, and the mean if `CENTERED`.
#[inline(always)]
fn pass<T: Float, V: Vectors<T>, const N: usize, const MOVES: bool, const CENTERED: bool>(
    v: V,
    grad: &[T],
    arrays: [&mut [T]; N],
    step: &RmsPropStep,
) {
    let (tiny_square, tiny_grad) = square_limits::<T>(step.alpha);
    // The floor under epsilon keeps a flushed gradient over a flushed mean square from being NaN.
    let eps = v.constant(step.eps.max(tiny_grad));
    let (tiny_square, tiny_grad) = (v.constant(tiny_square), v.constant(tiny_grad));
    let (minus_lr, tiny) = (v.constant(-step.lr), v.constant(negligible::<T>()));
    let (alpha, share) = (v.constant(step.alpha), v.constant(1.0 - step.alpha));
    let momentum = v.constant(step.momentum);
    let decay = (step.weight_decay != 0.0).then_some(v.constant(step.weight_decay));
    update(
        v,
        grad,
        arrays,
        #[inline(always)]
        |grad, mut lanes| {
            let (grad, param) = decayed(v, grad, lanes[0], decay, tiny_grad);
            let square = v.mul_add(v.mul(grad, share), grad, v.mul(lanes[1], alpha));
            lanes[1] = flush(v, square, tiny_square);
            let mut spread = lanes[1];
            if CENTERED {
                let mean = lanes[N - 1];
                let mean = flush(v, v.mul_add(v.sub(grad, mean), share, mean), tiny_grad);
                lanes[N - 1] = mean;
                // Rounding can take the variance of a steady gradient below zero.
                spread = v.relu(v.sub(spread, v.mul(mean, mean)));
            }
            let mut direction = v.div(grad, v.add(v.sqrt(spread), eps));
            if MOVES {
                let velocity = &mut lanes[N - 1 - usize::from(CENTERED)];
                *velocity = flush(v, v.mul_add(*velocity, momentum, direction), tiny);
                direction = *velocity;
            }
            lanes[0] = v.mul_add(direction, minus_lr, param);
            lanes
        },
    );
}
