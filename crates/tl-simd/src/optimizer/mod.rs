//! Optimizer updates, each one pass over a parameter.
//!
//! State that is fed zeros decays through the subnormal numbers, on which many CPUs are a hundred
//! times slower, and can stay there for good. So values are flushed to zero well before that.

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
    /// `param -= lr * grad`. Panics if the lengths differ.
    pub fn sgd(param: &mut [T], grad: &[T], lr: f64) = sgd_on;
}

dispatch! {
    /// `velocity = momentum * velocity + grad; param -= lr * velocity`. Panics if the lengths differ.
    pub fn sgd_momentum(param: &mut [T], grad: &[T], velocity: &mut [T], lr: f64, momentum: f64) =
        sgd_momentum_on;
}

dispatch! {
    /// Updates the gradient's running mean and mean square, then `param`. Panics if the lengths differ.
    pub fn adam(param: &mut [T], grad: &[T], moments: [&mut [T]; 2], step: &AdamStep) = adam_on;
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
fn adam_on<T: Float, V: Vectors<T>>(
    v: V,
    param: &mut [T],
    grad: &[T],
    [mean, square]: [&mut [T]; 2],
    step: &AdamStep,
) {
    let (beta1, beta2) = step.betas;
    // The mean square is flushed as late as possible, since it counts by its root: just before
    // the next decay, or the gradient's own share, would be subnormal.
    let tiny_square = 2.0 * smallest_normal::<T>() / beta2.max(1e-3);
    let tiny_grad = (2.0 * tiny_square / (1.0 - beta2)).sqrt();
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

/// `x`, or zero where it is smaller than `limit`. Keeps NaN, and does no arithmetic on `x`.
#[inline(always)]
fn flush<T: Float, V: Vectors<T>>(v: V, x: V::V, limit: V::V) -> V::V {
    v.select(v.less(v.abs(x), limit), v.zero(), x)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::each_isa;

    const ADAM: AdamStep = AdamStep {
        step: 1,
        lr: 0.1,
        betas: (0.9, 0.999),
        eps: 1e-8,
        weight_decay: 0.0,
        decoupled: false,
    };

    /// Runs `kernel` on `[param, first, second]`, and `reference` on each element in f64.
    fn compare<T: Float>(
        kernel: impl Fn([&mut [T]; 3], &[T]),
        reference: impl Fn([f64; 3], f64) -> [f64; 3],
    ) {
        let tolerance = if T::IS_F32 { 2e-6 } else { 1e-14 };
        for len in (0..36).chain([131]) {
            let wave = |shift: f64, level: f64| -> Vec<T> {
                let value = |i| T::narrowed((i as f64 * 1.7 + shift).sin() + level);
                (0..len).map(value).collect()
            };
            let (before, grad) = (
                [wave(0.0, 0.0), wave(1.0, 0.0), wave(2.0, 1.1)],
                wave(3.0, 0.0),
            );
            let mut after = before.clone();
            kernel(after.each_mut().map(|array| &mut array[..]), &grad);
            for i in 0..len {
                let expected =
                    reference(before.each_ref().map(|a| a[i].widened()), grad[i].widened());
                for (array, expected) in after.iter().zip(expected) {
                    let error = (array[i].widened() - expected).abs();
                    assert!(
                        error < tolerance,
                        "{i} of {len}: {} for {expected}",
                        array[i]
                    );
                }
            }
        }
    }

    fn rules_match<T: Float>() {
        compare::<T>(
            |[p, ..], g| sgd(p, g, 0.1),
            |[p, m, s], g| [p - 0.1 * g, m, s],
        );
        compare::<T>(
            |[p, m, _], g| sgd_momentum(p, g, m, 0.1, 0.9),
            |[p, m, s], g| [p - 0.1 * (0.9 * m + g), 0.9 * m + g, s],
        );
        for (weight_decay, decoupled) in [(0.0, false), (0.3, false), (0.3, true)] {
            let step = AdamStep {
                step: 3,
                eps: 0.01,
                weight_decay,
                decoupled,
                ..ADAM
            };
            compare::<T>(
                |[p, m, s], g| adam(p, g, [m, s], &step),
                |[p, m, s], g| {
                    let (p, g) = match decoupled {
                        true => (p * (1.0 - 0.1 * weight_decay), g),
                        false => (p, g + weight_decay * p),
                    };
                    let (m, s) = (0.9 * m + 0.1 * g, 0.999 * s + 0.001 * g * g);
                    let root = (s / (1.0 - 0.999f64.powi(3))).sqrt();
                    [p - 0.1 * m / (1.0 - 0.9f64.powi(3)) / (root + 0.01), m, s]
                },
            );
        }
    }

    #[test]
    fn rules_match_the_textbook() {
        each_isa(|| {
            rules_match::<f32>();
            rules_match::<f64>();
        });
    }

    fn decays_to_zero<T: Float>() {
        let smallest = smallest_normal::<T>();
        let normal = |x: f64| x == 0.0 || x.abs() >= smallest;
        // Zero, subnormal, and normal with a subnormal square.
        let grad = [0.0, smallest / 8.0, smallest.sqrt() / 8.0].map(T::narrowed);
        for (weight_decay, decoupled) in [(0.0, false), (1.0, false), (5.0, true)] {
            let [mut param, mut mean, mut square, mut velocity] = [[T::ONE; 3]; 4];
            for step in 1..8000 {
                let step = AdamStep {
                    step,
                    betas: (0.8, 0.9),
                    weight_decay,
                    decoupled,
                    ..ADAM
                };
                adam(&mut param, &grad, [&mut mean, &mut square], &step);
                sgd_momentum(&mut [T::ONE; 3], &grad, &mut velocity, 0.1, 0.9);
                let all = [param, mean, square, velocity];
                assert!(
                    all.as_flattened().iter().all(|x| normal(x.widened())),
                    "{all:?}"
                );
                assert!(
                    square.iter().all(|x| normal(x.widened() * 0.9)),
                    "{square:?}"
                );
            }
            assert_eq!(velocity[..2], [T::ZERO; 2]);
            if weight_decay == 0.0 {
                assert_eq!([mean, square], [[T::ZERO; 3]; 2]);
            }
        }
    }

    #[test]
    fn state_reaches_zero_without_becoming_subnormal() {
        each_isa(|| {
            decays_to_zero::<f32>();
            decays_to_zero::<f64>();
        });
    }

    #[test]
    fn flushing_keeps_nan() {
        each_isa(|| {
            let [mut a, mut b, mut c, mut mean, mut square] = [[0.0f32]; 5];
            sgd(&mut a, &[f32::NAN], 0.1);
            sgd_momentum(&mut b, &[f32::NAN], &mut [0.0], 0.1, 0.9);
            adam(&mut c, &[f32::NAN], [&mut mean, &mut square], &ADAM);
            assert!(a[0].is_nan() && b[0].is_nan() && c[0].is_nan());
        });
    }

    #[test]
    fn a_flushed_mean_square_is_no_division_by_zero() {
        let mut param = [0.0f32];
        let step = AdamStep { eps: 0.0, ..ADAM };
        adam(&mut param, &[0.0], [&mut [1e-20], &mut [0.0]], &step);
        assert!(param[0].abs() < step.lr as f32);
    }
}
