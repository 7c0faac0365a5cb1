//! The one-dimensional transforms of Winograd's F(4, 3) and F(2, 3): `y = Aᵀ(Gg ⊙ Bᵀd)`.
//!
//! F(4, 3) evaluates at 0, ±1/√2, ±√2 and ∞, which has half the rounding error of the usual 0, ±1, ±2
//! and ∞. F(2, 3) evaluates at 0, ±1 and ∞.

use std::f64::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};

use crate::Float;
use crate::vectors::Vectors;

/// What G's rows for ±A and ±B are scaled by: one over the product of the distances to the other points.
const SCALES: [f64; 2] = [-2.0 / 3.0, 1.0 / 6.0];

/// `factor * a + b`
#[inline(always)]
fn add_times<T: Float, V: Vectors<T>>(v: V, factor: f64, a: V::V, b: V::V) -> V::V {
    v.mul_add(v.constant(factor), a, b)
}

/// Bᵀ
#[inline(always)]
pub(super) fn input_4<T: Float, V: Vectors<T>>(v: V, d: [V::V; 6]) -> [V::V; 6] {
    let (even_a, odd_a) = (
        add_times(v, -2.0, d[2], d[4]),
        add_times(v, -2.0, d[1], d[3]),
    );
    let (even_b, odd_b) = (
        add_times(v, -0.5, d[2], d[4]),
        add_times(v, -0.5, d[1], d[3]),
    );
    [
        add_times(v, -2.5, d[2], v.add(d[0], d[4])),
        add_times(v, A, odd_a, even_a),
        add_times(v, -A, odd_a, even_a),
        add_times(v, B, odd_b, even_b),
        add_times(v, -B, odd_b, even_b),
        add_times(v, -2.5, d[3], v.add(d[1], d[5])),
    ]
}

/// G
#[inline(always)]
pub(super) fn kernel_4<T: Float, V: Vectors<T>>(v: V, g: [V::V; 3]) -> [V::V; 6] {
    let even_a = v.mul(v.constant(SCALES[0]), add_times(v, 0.5, g[2], g[0]));
    let even_b = v.mul(v.constant(SCALES[1]), add_times(v, 2.0, g[2], g[0]));
    [
        g[0],
        add_times(v, A * SCALES[0], g[1], even_a),
        add_times(v, -A * SCALES[0], g[1], even_a),
        add_times(v, B * SCALES[1], g[1], even_b),
        add_times(v, -B * SCALES[1], g[1], even_b),
        g[2],
    ]
}

/// Aᵀ
#[inline(always)]
pub(super) fn output_4<T: Float, V: Vectors<T>>(v: V, m: [V::V; 6]) -> [V::V; 4] {
    let (even_a, odd_a) = (v.add(m[1], m[2]), v.mul(v.constant(A), v.sub(m[1], m[2])));
    let (even_b, odd_b) = (v.add(m[3], m[4]), v.mul(v.constant(B), v.sub(m[3], m[4])));
    [
        v.add(v.add(m[0], even_a), even_b),
        v.add(odd_a, odd_b),
        add_times(v, 2.0, even_b, v.mul(v.constant(0.5), even_a)),
        add_times(v, 2.0, odd_b, add_times(v, 0.5, odd_a, m[5])),
    ]
}

/// A, for the output's gradient.
#[inline(always)]
pub(super) fn output_grad_4<T: Float, V: Vectors<T>>(v: V, y: [V::V; 4]) -> [V::V; 6] {
    let (even_a, odd_a) = (add_times(v, 0.5, y[2], y[0]), add_times(v, 0.5, y[3], y[1]));
    let (even_b, odd_b) = (add_times(v, 2.0, y[2], y[0]), add_times(v, 2.0, y[3], y[1]));
    [
        y[0],
        add_times(v, A, odd_a, even_a),
        add_times(v, -A, odd_a, even_a),
        add_times(v, B, odd_b, even_b),
        add_times(v, -B, odd_b, even_b),
        y[3],
    ]
}

/// Gᵀ, for the kernel's gradient.
#[inline(always)]
pub(super) fn kernel_grad_4<T: Float, V: Vectors<T>>(v: V, u: [V::V; 6]) -> [V::V; 3] {
    let even_a = v.mul(v.constant(SCALES[0]), v.add(u[1], u[2]));
    let even_b = v.mul(v.constant(SCALES[1]), v.add(u[3], u[4]));
    let odd_a = v.mul(v.constant(A * SCALES[0]), v.sub(u[1], u[2]));
    [
        v.add(v.add(u[0], even_a), even_b),
        add_times(v, B * SCALES[1], v.sub(u[3], u[4]), odd_a),
        add_times(v, 2.0, even_b, add_times(v, 0.5, even_a, u[5])),
    ]
}

/// Bᵀ
#[inline(always)]
pub(super) fn input_2<T: Float, V: Vectors<T>>(v: V, d: [V::V; 4]) -> [V::V; 4] {
    [
        v.sub(d[0], d[2]),
        v.add(d[2], d[1]),
        v.sub(d[2], d[1]),
        v.sub(d[3], d[1]),
    ]
}

/// G
#[inline(always)]
pub(super) fn kernel_2<T: Float, V: Vectors<T>>(v: V, g: [V::V; 3]) -> [V::V; 4] {
    let even = v.mul(v.constant(0.5), v.add(g[0], g[2]));
    [
        g[0],
        add_times(v, 0.5, g[1], even),
        add_times(v, -0.5, g[1], even),
        g[2],
    ]
}

/// Aᵀ
#[inline(always)]
pub(super) fn output_2<T: Float, V: Vectors<T>>(v: V, m: [V::V; 4]) -> [V::V; 2] {
    [
        v.add(v.add(m[0], m[1]), m[2]),
        v.add(v.sub(m[1], m[2]), m[3]),
    ]
}
