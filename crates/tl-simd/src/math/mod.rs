//! Transcendental functions of one vector, good to a few units in the last place.

mod exp;
mod log;
mod normal;
mod round;
mod trig;

pub(crate) use exp::{exp, exp_m1, exp_of_negative, exp_of_weight, quick_sigmoid, sigmoid, tanh};
pub(crate) use log::{ln, ln_1p, ln_1p_of_fraction, pow};
pub(crate) use normal::{erf, normal_cdf, normal_cdf_and_density};
pub(crate) use round::{floor, fmod, remainder, round, trunc};
pub(crate) use trig::{cos, sin};

use crate::Float;
use crate::vectors::Vectors;

/// ln 2 in two parts. The first ends in enough zero bits that its multiples are exact.
const LN_2_F32: [f64; 2] = [0.693359375, -2.1219444005469057e-4];
const LN_2_F64: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];

/// 1 / n!, for Taylor series.
const INVERSE_FACTORIALS: [f64; 22] = {
    let mut terms = [1.0; 22];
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

/// 1 where the small whole number `n` is even, and −1 where it is odd.
#[inline(always)]
fn parity_sign<T: Float, V: Vectors<T>>(v: V, n: V::V) -> V::V {
    let odd = v.abs(v.mul_add(round_product(v, n, 0.5), v.constant(-2.0), n));
    v.mul_add(odd, v.constant(-2.0), v.constant(1.0))
}

/// `x`, or `limit` where `x` is larger. Keeps NaN.
#[inline(always)]
fn at_most<T: Float, V: Vectors<T>>(v: V, x: V::V, limit: f64) -> V::V {
    v.min_or_second(v.constant(limit), x)
}

/// Σ `coefficient(i)` · xⁱ over two or more `terms`.
#[inline(always)]
fn polynomial<T: Float, V: Vectors<T>>(
    v: V,
    x: V::V,
    terms: usize,
    coefficient: impl Fn(usize) -> f64,
) -> V::V {
    // The even and the odd powers apart, which halves the chain of dependent steps.
    let square = v.mul(x, x);
    let (mut high, mut low) = (
        v.constant(coefficient(terms - 1)),
        v.constant(coefficient(terms - 2)),
    );
    for i in (0..terms - 2).rev() {
        (high, low) = (low, v.mul_add(high, square, v.constant(coefficient(i))));
    }
    v.mul_add(high, x, low)
}

/// `quick` where `usual` holds. The other lanes, which must be rare, get `exact` of the `inputs`.
#[inline(always)]
fn or_scalar<T: Float, V: Vectors<T>>(
    v: V,
    usual: V::Mask,
    quick: V::V,
    inputs: [V::V; 2],
    exact: fn(f64, f64) -> f64,
) -> V::V {
    #[cold]
    #[inline(never)]
    fn patch<T: Float>(lanes: u64, inputs: &[T], results: &mut [T], exact: fn(f64, f64) -> f64) {
        let (a, b) = inputs.split_at(results.len());
        for lane in (0..results.len()).filter(|lane| lanes >> lane & 1 == 1) {
            results[lane] = T::narrowed(exact(a[lane].widened(), b[lane].widened()));
        }
    }
    let rare = v.nonzero_lanes(v.select(usual, v.zero(), v.constant(1.0)));
    if rare == 0 {
        return quick;
    }
    let mut results = [quick];
    let lanes: &mut [T] = bytemuck::cast_slice_mut(&mut results);
    patch(rare, bytemuck::cast_slice(&inputs), lanes, exact);
    results[0]
}
