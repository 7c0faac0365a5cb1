//! Sine and cosine.

use std::f64::consts::{FRAC_1_PI, PI};

use super::{INVERSE_FACTORIALS, by_type, or_scalar, parity_sign, polynomial, round_product};
use crate::vectors::Vectors;
use crate::{Float, Isa};

/// π in parts. All but the last have 10 or 30 bits, so that their multiples are exact up to [`reach`].
const PI_F32: [f64; 4] = [
    3.140625,
    9.679794311523438e-4,
    -3.259629011154175e-7,
    1.2154201013012384e-10,
];
#[allow(clippy::approx_constant)]
const PI_F64: [f64; 4] = [
    3.1415926553308964,
    -1.7411031384001463e-9,
    -7.006868793909636e-19,
    -2.2702237215044403e-28,
];

/// π in whole f32 parts, whose multiples a fused multiply-add doesn't round.
const PI_F32_FUSED: [f64; 3] = [
    3.1415927410125732,
    -8.742277657347586e-08,
    -3.4302490200117637e-15,
];

#[inline(always)]
fn is_fused<T: Float, V: Vectors<T>>() -> bool {
    T::IS_F32 && matches!(V::ISA, Isa::Avx512 | Isa::Avx2 | Isa::Neon)
}

#[inline(always)]
fn reach<T: Float, V: Vectors<T>>() -> f64 {
    by_type::<T, _>(if is_fused::<T, V>() { 4e6 } else { 25e3 }, 1e7)
}

/// sin(x − nπ), where that argument is within about ±π/2.
#[inline(always)]
fn sin_reduced<T: Float, V: Vectors<T>>(v: V, x: V::V, n: V::V) -> V::V {
    let mut r = x;
    if is_fused::<T, V>() {
        for part in PI_F32_FUSED {
            r = v.fused_mul_add(n, v.constant(-part), r);
        }
    } else {
        for part in by_type::<T, _>(PI_F32, PI_F64) {
            r = v.mul_add(n, v.constant(-part), r);
        }
    }
    let square = v.mul(r, r);
    let series = polynomial(v, square, by_type::<T, _>(6, 10), |i| {
        [-1.0, 1.0][i % 2] * INVERSE_FACTORIALS[2 * i + 3]
    });
    let one = v.constant(1.0);
    // Rounding must not carry the result past ±1.
    v.min_or_second(
        one,
        v.max_or_second(v.neg(one), v.mul_add(v.mul(series, square), r, r)),
    )
}

#[inline(always)]
pub(crate) fn sin<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let n = round_product(v, x, FRAC_1_PI);
    let result = v.mul(sin_reduced(v, x, n), parity_sign(v, n));
    let near = v.less(v.abs(x), v.constant(reach::<T, V>()));
    or_scalar(v, near, result, [x, x], |x, _| {
        if T::IS_F32 {
            far_sin(x as f32, 0)
        } else {
            x.sin()
        }
    })
}

#[inline(always)]
pub(crate) fn cos<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let half = v.constant(0.5);
    let n = round_product(v, v.mul_add(x, v.constant(FRAC_1_PI), half), 1.0);
    let result = v.mul(sin_reduced(v, x, v.sub(n, half)), parity_sign(v, n));
    // The series peaks a rounding error away from 1, and cos 0 should be exact.
    let flat = v.less(v.abs(x), v.constant(by_type::<T, _>(2e-4, 1e-8)));
    let result = v.select(flat, v.constant(1.0), result);
    let near = v.less(v.abs(x), v.constant(reach::<T, V>()));
    or_scalar(v, near, result, [x, x], |x, _| {
        if T::IS_F32 {
            far_sin(x as f32, 1)
        } else {
            x.cos()
        }
    })
}

/// sin(x + quarters · π/2) for an f32 beyond [`reach`], by Payne and Hanek's reduction.
#[inline(always)]
fn far_sin(x: f32, quarters: u64) -> f64 {
    /// ⌊2²⁴⁰ / 2π⌋
    const TURNS: [u128; 2] = [
        0x000028be_60db9391_054a7f09_d5f47d4d,
        0x377036d8_a5664f10_e4107f94_58eaf7ae,
    ];
    if !x.is_finite() {
        return f64::NAN;
    }
    // |x| is `mantissa · 2^(shift − 16)`. The bits that the shift drops make whole turns.
    let (mantissa, shift) = (
        x.to_bits() & 0x7f_ffff | 0x80_0000,
        (x.to_bits() >> 23 & 0xff) - 134,
    );
    let window = TURNS[0] << shift | TURNS[1] >> (128 - shift);
    // In units of 2⁻⁶⁴ of a turn.
    let phase = (window.wrapping_mul(mantissa.into()) >> 64) as u64;
    let phase = if x < 0.0 { phase.wrapping_neg() } else { phase }.wrapping_add(quarters << 62);
    let r = (phase << 1) as i64 as f64 * (PI / (1u128 << 64) as f64);
    let series = (0..6)
        .rev()
        .fold(0.0, |sum, i| sum * -(r * r) + INVERSE_FACTORIALS[2 * i + 3]);
    let is_odd_half_turn = phase.wrapping_add(1 << 62) & 1 << 63;
    f64::from_bits((r - r * r * r * series).to_bits() ^ is_odd_half_turn)
}
