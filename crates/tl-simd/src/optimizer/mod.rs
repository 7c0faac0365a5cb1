//! Optimizer updates, each one pass over a parameter.
//!
//! State that is fed zeros decays through the subnormal numbers, on which many CPUs are a hundred
//! times slower, and can stay there for good. So values are flushed to zero well before that.

mod adam;
mod blend;
mod rms_prop;
mod sgd;
#[cfg(test)]
mod tests;

pub use adam::AdamStep;
pub use rms_prop::RmsPropStep;
pub use sgd::SgdStep;

use self::adam::adam;
use self::blend::blend;
use self::rms_prop::rms_prop;
use self::sgd::{sgd, sgd_momentum, sgd_with};
use crate::Float;
use crate::vectors::Vectors;

/// One step of an optimizer, with its settings.
#[derive(Clone, Copy, Debug)]
pub enum UpdateRule {
    /// Its moment is the velocity.
    Sgd(SgdStep),
    /// Its moments are the mean and the mean square.
    Adam(AdamStep),
    /// Its moments are the mean square, the velocity and the mean.
    RmsProp(RmsPropStep),
    /// Moves the parameter this share of the way to what is passed as its gradient.
    Blend(f64),
}

impl UpdateRule {
    /// Updates `param` and its `moments`. Those that the settings don't use are empty.
    pub fn apply<T: Float>(&self, param: &mut [T], grad: &[T], moments: [&mut [T]; 3]) {
        let [first, second, third] = moments;
        match self {
            Self::Sgd(step)
                if step.weight_decay != 0.0 || step.dampening != 0.0 || step.nesterov =>
            {
                sgd_with(param, grad, first, step);
            }
            Self::Sgd(step) if first.is_empty() => sgd(param, grad, step.lr),
            Self::Sgd(step) => sgd_momentum(param, grad, first, step.lr, step.momentum),
            Self::Adam(step) => adam(param, grad, [first, second], step),
            Self::RmsProp(step) => rms_prop(param, grad, [first, second, third], step),
            Self::Blend(share) => blend(param, grad, *share),
        }
    }
}

#[inline(always)]
fn smallest_normal<T: Float>() -> f64 {
    if T::IS_F32 {
        f32::MIN_POSITIVE.into()
    } else {
        f64::MIN_POSITIVE
    }
}

/// About 1e-26 in f32: too small to move a weight, yet still normal when scaled by a learning rate.
#[inline(always)]
fn negligible<T: Float>() -> f64 {
    smallest_normal::<T>() * (1u64 << 40) as f64
}

/// Below what to flush a mean square that decays at the rate `decay`, and the gradient that feeds it.
///
/// That is as late as possible, since it counts by its root: just before the next decay, or the
/// gradient's own share, would be subnormal.
#[inline(always)]
fn square_limits<T: Float>(decay: f64) -> (f64, f64) {
    let tiny_square = 2.0 * smallest_normal::<T>() / decay.max(1e-3);
    (tiny_square, (2.0 * tiny_square / (1.0 - decay)).sqrt())
}

/// `x`, or zero where it is smaller than `limit`. Keeps NaN, and does no arithmetic on `x`.
#[inline(always)]
fn flush<T: Float, V: Vectors<T>>(v: V, x: V::V, limit: V::V) -> V::V {
    v.select(v.less(v.abs(x), limit), v.zero(), x)
}

/// The gradient with any weight `decay` added, flushed below `limit`, and the weight to step from.
#[inline(always)]
fn decayed<T: Float, V: Vectors<T>>(
    v: V,
    grad: V::V,
    param: V::V,
    decay: Option<V::V>,
    limit: V::V,
) -> (V::V, V::V) {
    let grad = flush(v, grad, limit);
    let Some(decay) = decay else {
        return (grad, param);
    };
    // Decay alone takes a weight that gets no gradient towards zero too.
    let param = flush(v, param, v.constant(negligible::<T>()));
    (flush(v, v.mul_add(param, decay, grad), limit), param)
}

/// Replaces `arrays` with `rule(grad, arrays)`. The tail takes the same instructions as the rest,
/// so the bits don't depend on where a parameter is cut into shares.
#[inline(always)]
fn update<T: Float, V: Vectors<T>, const N: usize>(
    v: V,
    grad: &[T],
    mut arrays: [&mut [T]; N],
    rule: impl Fn(V::V, [V::V; N]) -> [V::V; N],
) {
    for array in &arrays {
        assert_eq!(
            array.len(),
            grad.len(),
            "parameter and gradient lengths differ"
        );
    }
    let mut vectors = [v.zero(); N];
    let whole = grad.len() / V::LANES * V::LANES;
    for at in (0..whole).step_by(V::LANES) {
        // SAFETY: every array is as long as `grad`, and `at + LANES <= whole <= grad.len()`.
        unsafe {
            for (vector, array) in vectors.iter_mut().zip(&arrays) {
                *vector = v.read(array.as_ptr().add(at));
            }
            let updated = rule(v.read(grad.as_ptr().add(at)), vectors);
            for (vector, array) in updated.iter().zip(&mut arrays) {
                v.write(array.as_mut_ptr().add(at), *vector);
            }
        }
    }
    if whole < grad.len() {
        for (vector, array) in vectors.iter_mut().zip(&arrays) {
            *vector = v.load(&array[whole..]);
        }
        let updated = rule(v.load(&grad[whole..]), vectors);
        for (vector, array) in updated.iter().zip(&mut arrays) {
            v.store(&mut array[whole..], *vector);
        }
    }
}
