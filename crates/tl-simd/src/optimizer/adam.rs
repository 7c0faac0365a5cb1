//! Adam and AdamW.

use super::{flush, negligible, square_limits, update};
use crate::Float;
use crate::vectors::Vectors;

/// One step of Adam or AdamW, under PyTorch's names.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// The number of this step, from 1.
    pub step: u64,
    /// The learning rate.
    pub lr: f64,
    /// The decay rates of the gradient's mean and mean square.
    pub betas: (f64, f64),
    /// What is added to the denominator.
    pub eps: f64,
    /// The strength of the weight decay.
    pub weight_decay: f64,
    /// Whether the decay shrinks the weights directly, as in AdamW, or joins the gradient.
    pub decoupled: bool,
}

dispatch! {
    /// Updates the gradient's running mean and mean square, then `param`. Panics if the lengths differ.
    pub fn adam(param: &mut [T], grad: &[T], moments: [&mut [T]; 2], step: &AdamStep) = adam_on;
}

#[inline(always)]
fn adam_on<T: Float, V: Vectors<T>>(
    v: V,
    param: &mut [T],
    grad: &[T],
    [mean, square]: [&mut [T]; 2],
    step: &AdamStep,
) {
    let (beta1, beta2) = step.betas;
    let (tiny_square, tiny_grad) = square_limits::<T>(beta2);
    // Both bias corrections move into constants, which leaves one root and one division. The floor
    // under epsilon keeps a step bounded where the mean outlives a flushed mean square.
    let root_correction2 = (1.0 - beta2.powf(step.step as f64)).sqrt();
    let step_size = step.lr * root_correction2 / (1.0 - beta1.powf(step.step as f64));
    let eps = v.constant((step.eps * root_correction2).max(tiny_grad));

    let (minus_step_size, tiny) = (v.constant(-step_size), v.constant(negligible::<T>()));
    let (tiny_square, tiny_grad) = (v.constant(tiny_square), v.constant(tiny_grad));
    let (mean_share, square_share) = (v.constant(1.0 - beta1), v.constant(1.0 - beta2));
    let beta2 = v.constant(beta2);
    let (decays, decoupled) = (step.weight_decay != 0.0, step.decoupled);
    let decay = v.constant(if decoupled {
        1.0 - step.lr * step.weight_decay
    } else {
        step.weight_decay
    });
    update(
        v,
        grad,
        [param, mean, square],
        #[inline(always)]
        |grad, [mut param, mean, square]| {
            let mut grad = flush(v, grad, tiny_grad);
            if decays {
                // Decay alone takes a weight that gets no gradient towards zero too.
                param = flush(v, param, tiny);
                if decoupled {
                    param = v.mul(param, decay);
                } else {
                    grad = flush(v, v.mul_add(param, decay, grad), tiny_grad);
                }
            }
            let mean = flush(v, v.mul_add(v.sub(grad, mean), mean_share, mean), tiny);
            let square = v.mul_add(v.mul(grad, square_share), grad, v.mul(square, beta2));
            let square = flush(v, square, tiny_square);
            let direction = v.div(mean, v.add(v.sqrt(square), eps));
            [v.mul_add(direction, minus_step_size, param), mean, square]
        },
    );
}
