//! The standard normal distribution, for GELU and the error function.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::exp::moderate_exp2;
use super::round::sign_bit;
use super::{INVERSE_FACTORIALS, at_most, by_type, polynomial};
use crate::Float;
use crate::vectors::Vectors;

/// Chebyshev fits of Φ(−a) · exp(a² / 2) / t as a polynomial in 2t − 1, where t = 4 / (4 + a),
/// highest power first. They hold until Φ underflows, to 3e-9 and 5e-18.
const TAIL_F32: &[f64] = &[
    3.1389596400564026e-05,
    4.724912985506599e-05,
    -0.0003917204219452262,
    -0.0008802432059965935,
    0.0018813506045521362,
    0.015101546378572948,
    0.046630826689441955,
    0.09678417076760136,
    0.15197414853627045,
    0.18882128464904824,
];
const TAIL_F64: &[f64] = &[
    -2.413356355057126e-10,
    -1.8173863697566723e-11,
    3.4810059983754273e-09,
    -3.644648336759115e-09,
    -1.9095205133726126e-08,
    3.856580134192769e-08,
    6.592062144101906e-08,
    -2.549512129533793e-07,
    -1.56283026011967e-07,
    1.479723182940809e-06,
    1.7875139898040247e-07,
    -8.786045289440243e-06,
    -4.769666329153394e-07,
    5.777370457984405e-05,
    3.333606350476228e-05,
    -0.0004077046104725899,
    -0.0008699230905606333,
    0.0018850472413982648,
    0.015099143722674867,
    0.04663046448992354,
    0.09678435018555472,
    0.15197416049297294,
    0.18882128260393788,
];

/// A minimax fit of log₂ Φ(−a) for `a` up to 5.6, lowest power first. It gives Φ to within 3e-8.
const LOG_TAIL_F32: [f64; 9] = [
    -1.0,
    -1.1511071920394897,
    -0.45918458700180054,
    -0.05258689820766449,
    0.007220450788736343,
    -0.0002754719462245703,
    -0.00012204248923808336,
    2.46627187152626e-05,
    -1.5265808315234608e-06,
];

/// 1 / √(2π)
const PEAK_DENSITY: f64 = 0.3989422804014327;

/// Φ(x) and its derivative.
#[inline(always)]
pub(crate) fn normal_cdf_and_density<T: Float, V: Vectors<T>>(v: V, x: V::V) -> (V::V, V::V) {
    // Beyond this the tail is nearly subnormal, and counts as zero.
    let reach = by_type::<T, _>(12.5, 37.0);
    let (a, four) = (at_most(v, v.abs(x), reach), v.constant(4.0));
    let t = v.div(four, v.add(four, a));
    let fit = by_type::<T, _>(TAIL_F32, TAIL_F64);
    let centred = v.mul_add(t, v.constant(2.0), v.constant(-1.0));
    let ratio = polynomial(v, centred, fit.len(), |i| fit[fit.len() - 1 - i]);
    let bell = moderate_exp2(v, v.mul(a, a), -0.5 * std::f64::consts::LOG2_E);
    let bell = v.select(v.equal(a, v.constant(reach)), v.zero(), bell);
    let tail = v.mul(v.mul(ratio, t), bell);
    (
        v.select(v.less(x, v.zero()), tail, v.sub(v.constant(1.0), tail)),
        v.mul(bell, v.constant(PEAK_DENSITY)),
    )
}

/// Φ(x), in fewer steps for f32. As in PyTorch, a value too small to count beside 1 is then 0.
#[inline(always)]
pub(crate) fn normal_cdf<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    if !T::IS_F32 {
        return normal_cdf_and_density(v, x).0;
    }
    const REACH: f64 = 5.6;
    let a = at_most(v, v.abs(x), REACH);
    let log = polynomial(v, a, LOG_TAIL_F32.len(), |i| LOG_TAIL_F32[i]);
    let tail = moderate_exp2(v, log, 1.0);
    let below = v.select(v.equal(a, v.constant(REACH)), v.zero(), tail);
    v.select(v.less(x, v.zero()), below, v.sub(v.constant(1.0), tail))
}

/// The error function, 2 Φ(x√2) − 1.
#[inline(always)]
pub(crate) fn erf<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let magnitude = v.abs(x);
    let (tail, _) = normal_cdf_and_density(v, v.mul(magnitude, v.constant(-SQRT_2)));
    let far = v.xor(
        v.mul_add(tail, v.constant(-2.0), v.constant(1.0)),
        sign_bit(v, x),
    );
    // Near zero that difference would lose digits, and the Taylor series is short.
    let series = polynomial(v, v.neg(v.mul(x, x)), by_type::<T, _>(6, 12), |n| {
        FRAC_2_SQRT_PI * INVERSE_FACTORIALS[n] / (2 * n + 1) as f64
    });
    v.select(v.less(magnitude, v.constant(0.5)), v.mul(x, series), far)
}
