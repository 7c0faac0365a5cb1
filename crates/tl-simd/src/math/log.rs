//! Logarithms and powers.

use std::f64::consts::SQRT_2;

use super::{LN_2_F32, LN_2_F64, by_type, exp, or_scalar, parity_sign, polynomial, round_product};
use crate::Float;
use crate::vectors::Vectors;

/// ln(1 + f), by `terms` terms of the series of 2 artanh s with s = f / (2 + f).
#[inline(always)]
fn ln_1p_series<T: Float, V: Vectors<T>>(v: V, f: V::V, terms: usize) -> V::V {
    let s = v.div(f, v.add(f, v.constant(2.0)));
    let square = v.mul(s, s);
    let rest = polynomial(v, square, terms - 1, |i| 2.0 / (2 * i + 3) as f64);
    // The first term, 2s, is f − sf, whose larger part is exact.
    v.mul_add(s, v.mul_add(rest, square, v.neg(f)), f)
}

/// ln(1 + f) for f from 0 to 1.
#[inline(always)]
pub(crate) fn ln_1p_of_fraction<T: Float, V: Vectors<T>>(v: V, f: V::V) -> V::V {
    ln_1p_series(v, f, by_type::<T, _>(8, 17))
}

/// The logarithm of a positive, finite `x`, as an exact part and a rest below ½.
#[inline(always)]
fn split_ln<T: Float, V: Vectors<T>>(v: V, x: V::V) -> (V::V, V::V) {
    let smallest = by_type::<T, _>(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE);
    let subnormal = v.less(x, v.constant(smallest));
    let x = v.select(subnormal, v.mul(x, v.constant(2f64.powi(54))), x);
    let bias = by_type::<T, _>(127.0, 1023.0);
    let bias = v.select(subnormal, v.constant(bias + 54.0), v.constant(bias));
    // In the lowest bits of this power of two, the exponent's field counts in ones.
    let base = v.constant(by_type::<T, _>(1u64 << 23, 1 << 52) as f64);
    let exponent = v.sub(v.xor(v.shift_out_of_exponent(x), base), v.add(base, bias));
    let one = v.constant(1.0);
    let mantissa = v.xor(v.xor(x, v.and(x, v.constant(f64::INFINITY))), one);
    let halves = v.less(v.constant(SQRT_2), mantissa);
    let mantissa = v.select(halves, v.mul(mantissa, v.constant(0.5)), mantissa);
    let exponent = v.select(halves, v.add(exponent, one), exponent);

    let series = ln_1p_series(v, v.sub(mantissa, one), by_type::<T, _>(5, 11));
    let [high, low] = by_type::<T, _>(LN_2_F32, LN_2_F64);
    (
        v.mul(exponent, v.constant(high)),
        v.mul_add(exponent, v.constant(low), series),
    )
}

#[inline(always)]
pub(crate) fn ln<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let (exact, rest) = split_ln(v, x);
    let result = v.select(v.less(x, v.constant(f64::INFINITY)), v.add(exact, rest), x);
    let result = v.select(v.less(x, v.zero()), v.constant(f64::NAN), result);
    v.select(v.equal(x, v.zero()), v.constant(f64::NEG_INFINITY), result)
}

/// ln(1 + x), which loses no digits near zero.
#[inline(always)]
pub(crate) fn ln_1p<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let one = v.constant(1.0);
    let sum = v.add(one, x);
    // What rounding the sum has lost, times the logarithm's slope. It is NaN where the result is infinite.
    let lost = v.div(v.sub(x, v.sub(sum, one)), sum);
    v.add(ln(v, sum), v.select(v.equal(lost, lost), lost, v.zero()))
}

/// xʸ, with the special cases of C's `pow`. The error grows by about |y| / 3 units in the last place.
#[inline(always)]
pub(crate) fn pow<T: Float, V: Vectors<T>>(v: V, x: V::V, y: V::V) -> V::V {
    let (zero, one, magnitude) = (v.zero(), v.constant(1.0), v.abs(x));
    // The exponential magnifies the rounding of y ln x, so that is carried along as `error`.
    let (exact, rest) = split_ln(v, magnitude);
    let ln = v.add(exact, rest);
    let product = v.mul(y, ln);
    let error = v.fused_mul_add(y, ln, v.neg(product));
    let error = v.mul_add(y, v.sub(rest, v.sub(ln, exact)), error);
    let error = v.select(v.less(v.abs(product), v.constant(1e3)), error, zero);
    let result = v.mul(exp(v, product), v.add(one, error));

    let of_zero = v.select(v.less(y, zero), v.constant(f64::INFINITY), one);
    let of_zero = v.select(v.less(zero, y), zero, of_zero);
    let result = v.select(v.equal(x, zero), of_zero, result);
    let sign = v.and(v.xor(x, magnitude), parity_sign(v, y));
    let of_fraction = v.select(v.less(x, zero), v.constant(f64::NAN), result);
    let whole = v.equal(round_product(v, y, 1.0), y);
    let result = v.select(whole, v.xor(result, sign), of_fraction);

    // NaN unless x is finite. The limit is within what `round_product` can round.
    let size = v.mul_add(x, zero, v.abs(y));
    or_scalar(v, v.less(size, v.constant(1e6)), result, [x, y], f64::powf)
}
