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

const RMS_PROP: RmsPropStep = RmsPropStep {
    lr: 0.1,
    alpha: 0.9,
    eps: 0.0,
    weight_decay: 0.0,
    momentum: 0.9,
    centered: true,
};

/// Runs `kernel` on `[param, first, mean square, ..]`, and `reference` on each element in f64.
fn compare<T: Float, const N: usize>(
    kernel: impl Fn([&mut [T]; N], &[T]),
    reference: impl Fn([f64; N], f64) -> [f64; N],
) {
    let tolerance = if T::IS_F32 { 2e-6 } else { 1e-14 };
    for len in (0..36).chain([131]) {
        let wave = |shift: f64, level: f64| -> Vec<T> {
            let value = |i| T::narrowed((i as f64 * 1.7 + shift).sin() + level);
            (0..len).map(value).collect()
        };
        let (before, grad): ([_; N], _) = (
            std::array::from_fn(|i| wave(i as f64 * 0.9, if i == 2 { 2.1 } else { 0.0 })),
            wave(3.0, 0.0),
        );
        let mut after = before.clone();
        kernel(after.each_mut().map(|array| &mut array[..]), &grad);
        for i in 0..len {
            let expected = reference(before.each_ref().map(|a| a[i].widened()), grad[i].widened());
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
    compare::<T, 3>(
        |[p, ..], g| sgd(p, g, 0.1),
        |[p, m, s], g| [p - 0.1 * g, m, s],
    );
    compare::<T, 3>(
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
        compare::<T, 3>(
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

fn options_match<T: Float>() {
    compare::<T, 1>(|[t], s| blend(t, s, 0.2), |[t], s| [0.8 * t + 0.2 * s]);
    for options in 0..8 {
        let [weight_decay, momentum] = [1, 2].map(|bit| if options & bit == 0 { 0.0 } else { 0.3 });
        let flag = options & 4 != 0;
        let dampening = if flag { 0.0 } else { 0.4 };
        let step = SgdStep {
            lr: 0.1,
            momentum,
            dampening,
            weight_decay,
            nesterov: flag,
        };
        compare::<T, 2>(
            |[p, b], g| sgd_with(p, g, b, &step),
            |[p, b], g| {
                let g = g + weight_decay * p;
                if momentum == 0.0 {
                    return [p - 0.1 * g, b];
                }
                let b = momentum * b + (1.0 - dampening) * g;
                [p - 0.1 * if flag { g + momentum * b } else { b }, b]
            },
        );
        let step = RmsPropStep {
            eps: 0.01,
            weight_decay,
            momentum,
            centered: flag,
            ..RMS_PROP
        };
        compare::<T, 4>(
            |[p, b, s, m], g| rms_prop(p, g, [s, b, m], &step),
            |[p, b, s, m], g| {
                let g = g + weight_decay * p;
                let s = 0.9 * s + 0.1 * g * g;
                let m = if flag { 0.9 * m + 0.1 * g } else { m };
                let direction =
                    momentum * b + g / ((if flag { s - m * m } else { s }).sqrt() + 0.01);
                [
                    p - 0.1 * direction,
                    if momentum == 0.0 { b } else { direction },
                    s,
                    m,
                ]
            },
        );
    }
}

#[test]
fn rules_match_the_textbook() {
    each_isa(|| {
        rules_match::<f32>();
        rules_match::<f64>();
        options_match::<f32>();
        options_match::<f64>();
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

fn options_decay_to_zero<T: Float>() {
    let smallest = smallest_normal::<T>();
    let grad = [0.0, smallest / 8.0].map(T::narrowed);
    let step = SgdStep {
        momentum: 0.5,
        weight_decay: 2.0,
        nesterov: true,
        ..SgdStep::plain(0.1)
    };
    let mut all = [[T::ONE; 2]; 6];
    for _ in 0..8000 {
        let [square, velocity, mean, param, sgd_velocity, target] = &mut all;
        rms_prop(&mut [T::ONE; 2], &grad, [square, velocity, mean], &RMS_PROP);
        sgd_with(param, &grad, sgd_velocity, &step);
        blend(target, &grad, 0.1);
        let normal = |x: &T| *x == T::ZERO || x.widened().abs() >= smallest;
        assert!(all.as_flattened().iter().all(normal), "{all:?}");
    }
    assert_eq!(all, [[T::ZERO; 2]; 6]);
}

#[test]
fn state_reaches_zero_without_becoming_subnormal() {
    each_isa(|| {
        decays_to_zero::<f32>();
        decays_to_zero::<f64>();
        options_decay_to_zero::<f32>();
        options_decay_to_zero::<f64>();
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
        let [mut a, mut b, mut c] = [[0.0f32]; 3];
        sgd_with(&mut a, &[f32::NAN], &mut [], &SgdStep::plain(0.1));
        rms_prop(
            &mut b,
            &[f32::NAN],
            [&mut [0.0], &mut [0.0], &mut [0.0]],
            &RMS_PROP,
        );
        blend(&mut c, &[f32::NAN], 0.1);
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

#[test]
fn a_steady_gradient_has_no_negative_variance() {
    each_isa(|| {
        let grad: [f32; 16] = std::array::from_fn(|i| 0.1 + 0.37 * i as f32);
        let [mut param, mut square, mut velocity, mut mean] = [[0.0; 16]; 4];
        for _ in 0..500 {
            rms_prop(
                &mut param,
                &grad,
                [&mut square, &mut velocity, &mut mean],
                &RMS_PROP,
            );
        }
        assert!(param.iter().all(|x| x.is_finite()));
    });
}
