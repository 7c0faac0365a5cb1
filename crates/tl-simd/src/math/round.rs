//! Rounding to whole numbers, and the remainders of division.

use super::{by_type, or_scalar};
use crate::Float;
use crate::vectors::Vectors;

/// The sign bit of `x` alone, which `xor` gives to a magnitude.
#[inline(always)]
pub(super) fn sign_bit<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    v.and(x, v.constant(-0.0))
}

/// The nearest whole number, or of two the even one.
#[inline(always)]
pub(crate) fn round<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    // From here on every float is whole, so adding this rounds the fraction away.
    let whole = v.constant(by_type::<T, _>(1u64 << 23, 1 << 52) as f64);
    let magnitude = v.abs(x);
    let rounded = v.xor(v.sub(v.add(magnitude, whole), whole), sign_bit(v, x));
    v.select(v.less(magnitude, whole), rounded, x)
}

#[inline(always)]
pub(crate) fn floor<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let nearest = round(v, x);
    v.select(v.less(x, nearest), v.sub(nearest, v.constant(1.0)), nearest)
}

#[inline(always)]
pub(crate) fn trunc<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    v.xor(floor(v, v.abs(x)), sign_bit(v, x))
}

/// The exact remainder of `a / b`, with the sign of `a`.
#[inline(always)]
pub(crate) fn fmod<T: Float, V: Vectors<T>>(v: V, a: V::V, b: V::V) -> V::V {
    let (dividend, divisor) = (v.abs(a), v.abs(b));
    let quotient = floor(v, v.div(dividend, divisor));
    let rest = v.fused_mul_add(v.neg(quotient), divisor, dividend);
    // The rest is exact if it is in range. It isn't when the division rounded to another whole number.
    let in_range = v.less(v.select(v.less(rest, v.zero()), divisor, rest), divisor);
    or_scalar(v, in_range, v.xor(rest, sign_bit(v, a)), [a, b], |a, b| {
        a % b
    })
}

/// The remainder of `a / b`, with the sign of `b`.
#[inline(always)]
pub(crate) fn remainder<T: Float, V: Vectors<T>>(v: V, a: V::V, b: V::V) -> V::V {
    let rest = fmod(v, a, b);
    let signs_differ = v.less(v.xor(rest, sign_bit(v, b)), v.zero());
    v.select(signs_differ, v.add(rest, b), rest)
}
