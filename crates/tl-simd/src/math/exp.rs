//! The exponential, and functions made from it.

use std::f64::consts::LOG2_E;

use super::{
    INVERSE_FACTORIALS, LN_2_F32, LN_2_F64, at_most, by_type, polynomial, round_product, rounder,
};
use crate::Float;
use crate::vectors::Vectors;

/// 2 to the power of `n + lift`, which must be whole and in the range of normal exponents.
#[inline(always)]
fn power_of_two<T: Float, V: Vectors<T>>(v: V, n: V::V, lift: u32) -> V::V {
    let exponent_bias = f64::from(by_type::<T, _>(127, 1023) + lift);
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
    let series = polynomial(v, r, by_type::<T, _>(6, 12), |i| INVERSE_FACTORIALS[i + 2]);
    (n, v.mul_add(series, v.mul(r, r), r))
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
    let first = power_of_two(v, half, 0);
    let result = v.mul(
        v.mul_add(p, first, first),
        power_of_two(v, v.sub(n, half), 0),
    );
    v.select(vanishes, v.zero(), result)
}

/// [`exp`] in fewer steps, for an `x` that isn't positive.
#[inline(always)]
pub(crate) fn exp_of_negative<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    // 2ⁿ is made this many doublings too large, which keeps it normal.
    const LIFT: u32 = 60;
    let vanishes = v.less(x, v.constant(by_type::<T, _>(-104.0, -746.0)));
    let (n, p) = split_exp(v, v.select(vanishes, v.zero(), x));
    let lifted = power_of_two(v, n, LIFT);
    let drop = v.select(vanishes, v.zero(), v.constant(1.0 / (1u64 << LIFT) as f64));
    v.mul(v.mul_add(p, lifted, lifted), drop)
}

/// [`exp_of_negative`] in fewer steps again, for a weight in a sum that has a weight of 1. One too small
/// to count there is 0, since subnormal numbers would slow the products that it goes into.
#[inline(always)]
pub(crate) fn exp_of_weight<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let vanishes = v.less(x, v.constant(by_type::<T, _>(-60.0, -600.0)));
    v.select(vanishes, v.zero(), moderate_exp2(v, x, LOG2_E))
}

/// 2 to the power of `x * factor`, which must be a normal number. Its error grows with the exponent.
#[inline(always)]
pub(super) fn moderate_exp2<T: Float, V: Vectors<T>>(v: V, x: V::V, factor: f64) -> V::V {
    /// (ln 2)ⁿ / n!
    const SERIES: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < terms.len() {
            terms[n] = terms[n - 1] * std::f64::consts::LN_2 / n as f64;
            n += 1;
        }
        terms
    };
    let (factor, offset) = (
        v.constant(factor),
        v.constant(rounder::<T>() + by_type::<T, _>(127.0, 1023.0)),
    );
    let biased = v.mul_add(x, factor, offset);
    let fraction = v.mul_add(x, factor, v.sub(offset, biased));
    v.mul(
        polynomial(v, fraction, by_type::<T, _>(7, 14), |i| SERIES[i]),
        v.shift_into_exponent(biased),
    )
}

/// eˣ − 1, which loses no digits near zero, for an `x` within ±80.
#[inline(always)]
fn moderate_exp_m1<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let (n, p) = split_exp(v, x);
    let scale = power_of_two(v, n, 0);
    v.mul_add(p, scale, v.sub(scale, v.constant(1.0)))
}

/// eˣ − 1 for an `x` up to 80.
#[inline(always)]
pub(crate) fn exp_m1<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    moderate_exp_m1(v, v.max_or_second(v.constant(-80.0), x))
}

#[inline(always)]
pub(crate) fn sigmoid<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let one = v.constant(1.0);
    v.div(one, v.add(one, exp(v, v.neg(x))))
}

/// [`sigmoid`] in half the steps, and a few units less exact.
#[inline(always)]
pub(crate) fn quick_sigmoid<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    // At the lower bound the power's exponent is that of infinity, so the result is 0.
    let x = v.max_or_second(
        v.constant(by_type::<T, _>(-88.7, -709.7)),
        at_most(v, x, 40.0),
    );
    let one = v.constant(1.0);
    v.div(one, v.add(one, moderate_exp2(v, x, -LOG2_E)))
}

#[inline(always)]
pub(crate) fn tanh<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let magnitude = v.abs(x);
    let sign = v.xor(x, magnitude);
    // From here on the result rounds to 1.
    let magnitude = at_most(v, magnitude, by_type::<T, _>(10.0, 20.0));
    let m = moderate_exp_m1(v, v.add(magnitude, magnitude));
    v.xor(v.div(m, v.add(m, v.constant(2.0))), sign)
}
