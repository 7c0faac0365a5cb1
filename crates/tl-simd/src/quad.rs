//! Operations on four `f64` values. They give the same bits on every instruction set.

use crate::Float;
use crate::vectors::Vectors;

#[derive(Clone, Copy)]
enum Op {
    Add,
    Mul,
    Max,
    Fma,
}

dispatch! {
    fn lanewise(op: Op, operands: &[[T; 4]; 3]) -> [T; 4] = lanewise_on;
}

#[inline(always)]
fn lanewise_on<T: Float, V: Vectors<T>>(v: V, op: Op, [a, b, c]: &[[T; 4]; 3]) -> [T; 4] {
    let mut out = [T::ZERO; 4];
    for i in (0..4).step_by(V::LANES) {
        let (a, b) = (v.load(&a[i..]), v.load(&b[i..]));
        let result = match op {
            Op::Add => v.add(a, b),
            Op::Mul => v.mul(a, b),
            Op::Max => v.max(a, b),
            Op::Fma => v.fused_mul_add(a, b, v.load(&c[i..])),
        };
        v.store(&mut out[i..], result);
    }
    out
}

const UNUSED: [f64; 4] = [0.0; 4];

/// `a[i] + b[i]` in each lane.
#[inline]
pub fn add4(a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
    lanewise(Op::Add, &[a, b, UNUSED])
}

/// `a[i] * factor` in each lane.
#[inline]
pub fn mul_scalar4(a: [f64; 4], factor: f64) -> [f64; 4] {
    lanewise(Op::Mul, &[a, [factor; 4], UNUSED])
}

/// The larger of `a[i]` and `b[i]` in each lane, or NaN if either is.
#[inline]
pub fn max4(a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
    lanewise(Op::Max, &[a, b, UNUSED])
}

/// `a[i] * b[i] + c[i]` in each lane, rounded once.
#[inline]
pub fn fma4(a: [f64; 4], b: [f64; 4], c: [f64; 4]) -> [f64; 4] {
    lanewise(Op::Fma, &[a, b, c])
}

/// The sum of the four lanes, as `(a[0] + a[2]) + (a[1] + a[3])`.
#[inline]
pub fn hsum4(a: [f64; 4]) -> f64 {
    let [even, odd, ..] = add4(a, [a[2], a[3], a[0], a[1]]);
    even + odd
}

/// The dot product: [`hsum4`] of the four products.
#[inline]
pub fn dot4(a: [f64; 4], b: [f64; 4]) -> f64 {
    hsum4(lanewise(Op::Mul, &[a, b, UNUSED]))
}
