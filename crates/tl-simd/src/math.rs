//! Transcendental functions of one vector, good to a few units in the last place.

use std::f64::consts::LOG2_E;

use crate::Float;
use crate::vectors::Vectors;

/// ln 2 in two parts. The first ends in enough zero bits that its multiples are exact.
const LN_2_F32: [f64; 2] = [0.693359375, -2.1219444005469057e-4];
const LN_2_F64: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];

/// 1 / n!, for the Taylor series of the exponential.
const INVERSE_FACTORIALS: [f64; 14] = {
    let mut terms = [1.0; 14];
    let mut n = 1;
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

#[inline(always)]
fn by_type<T: Float, X>(for_f32: X, for_f64: X) -> X {
    if T::IS_F32 { for_f32 } else { for_f64 }
}

/// Adding this to a small number rounds it to a whole one, which then stands in the lowest bits.
#[inline(always)]
fn rounder<T: Float>() -> f64 {
    1.5 * by_type::<T, _>(1u64 << 23, 1 << 52) as f64
}

/// `x * factor`, rounded to the nearest whole number.
#[inline(always)]
fn round_product<T: Float, V: Vectors<T>>(v: V, x: V::V, factor: f64) -> V::V {
    let rounder = v.constant(rounder::<T>());
    v.sub(v.mul_add(x, v.constant(factor), rounder), rounder)
}

/// 2ⁿ for a whole `n` in the range of normal exponents.
#[inline(always)]
fn power_of_two<T: Float, V: Vectors<T>>(v: V, n: V::V) -> V::V {
    let exponent_bias = by_type::<T, _>(127.0, 1023.0);
    v.shift_into_exponent(v.add(n, v.constant(rounder::<T>() + exponent_bias)))
}

/// Returns `(n, p)` such that eˣ = 2ⁿ (1 + p).
#[inline(always)]
fn split_exp<T: Float, V: Vectors<T>>(v: V, x: V::V) -> (V::V, V::V) {
    let n = round_product(v, x, LOG2_E);
    let [high, low] = by_type::<T, _>(LN_2_F32, LN_2_F64);
    let r = v.mul_add(n, v.constant(-high), x);
    let r = v.mul_add(n, v.constant(-low), r);
    // With |r| <= ln 2 / 2, the first term left out is below half a unit in the last place.
    let degree = by_type::<T, _>(7, 13);
    let mut series = v.constant(INVERSE_FACTORIALS[degree]);
    for &coefficient in INVERSE_FACTORIALS[2..degree].iter().rev() {
        series = v.mul_add(series, r, v.constant(coefficient));
    }
    (n, v.mul_add(series, v.mul(r, r), r))
}

/// `x`, or `limit` where `x` is larger. Keeps NaN.
#[inline(always)]
fn at_most<T: Float, V: Vectors<T>>(v: V, x: V::V, limit: f64) -> V::V {
    let limit = v.constant(limit);
    v.select(v.less(limit, x), limit, x)
}

#[inline(always)]
pub(crate) fn exp<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    // Beyond these the result is zero or infinite.
    let (lowest, highest) = by_type::<T, _>((-104.0, 89.0), (-746.0, 710.0));
    // Such lanes compute e⁰ instead, because an underflow is slow on many CPUs.
    let vanishes = v.less(x, v.constant(lowest));
    let (n, p) = split_exp(v, v.select(vanishes, v.zero(), at_most(v, x, highest)));
    // In two steps, since 2ⁿ alone may be out of range where the result isn't.
    let half = round_product(v, n, 0.5);
    let first = power_of_two(v, half);
    let result = v.mul(v.mul_add(p, first, first), power_of_two(v, v.sub(n, half)));
    v.select(vanishes, v.zero(), result)
}

#[inline(always)]
pub(crate) fn tanh<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let magnitude = v.abs(x);
    let sign = v.xor(x, magnitude);
    // From here on the result rounds to 1.
    let magnitude = at_most(v, magnitude, by_type::<T, _>(10.0, 20.0));
    // tanh x = m / (m + 2) with m = e²ˣ − 1, which loses no digits near zero.
    let (n, p) = split_exp(v, v.add(magnitude, magnitude));
    let scale = power_of_two(v, n);
    let m = v.mul_add(p, scale, v.sub(scale, v.constant(1.0)));
    v.xor(v.div(m, v.add(m, v.constant(2.0))), sign)
}
