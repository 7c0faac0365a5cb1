//! Functions of one value, and their derivatives.

use super::Map;
use crate::vectors::Vectors;
use crate::{Float, math};

/// A function of one value. NaN stays NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `-x`
    Neg,
    /// `|x|`
    Abs,
    /// −1, 0 or 1. As in PyTorch, this one gives 0 for NaN.
    Sign,
    /// The whole number at or below `x`.
    Floor,
    /// The whole number at or above `x`.
    Ceil,
    /// The nearest whole number, or of two the even one.
    Round,
    /// `x` without its fraction.
    Trunc,
    /// `x²`
    Square,
    /// `xⁿ` by repeated multiplication. [`unary_backward`] doesn't take 0.
    Powi(i32),
    /// `√x`
    Sqrt,
    /// `1 / √x`
    Rsqrt,
    /// `eˣ`
    Exp,
    /// The natural logarithm.
    Log,
    /// `eˣ − 1`
    Expm1,
    /// `ln(1 + x)`
    Log1p,
    /// The error function.
    Erf,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// `min(max(x, low), high)`
    Clamp(f64, f64),
    /// `max(x, 0)`
    Relu,
    /// `x`, times this slope where it isn't positive.
    LeakyRelu(f64),
    /// `x`, or this factor times `eˣ − 1` where it isn't positive.
    Elu(f64),
    /// `x Φ(x)`
    Gelu,
    /// GELU's approximation by tanh.
    GeluTanh,
    /// `1 / (1 + e⁻ˣ)`
    Sigmoid,
    /// `x` times its sigmoid.
    Silu,
    /// `clamp(x + 3, 0, 6) / 6`
    Hardsigmoid,
    /// `x` times its hard sigmoid.
    Hardswish,
    /// With `(β, threshold)`, `ln(1 + exp(βx)) / β`, or `x` where `βx` is above the threshold.
    Softplus(f64, f64),
    /// The hyperbolic tangent.
    Tanh,
    /// `x² / 2` up to this distance from zero, and straight beyond.
    Huber(f64),
}

impl Unary {
    /// The name of the op that users call.
    pub fn name(self) -> &'static str {
        match self {
            Self::Neg => "neg",
            Self::Abs => "abs",
            Self::Sign => "sign",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Round => "round",
            Self::Trunc => "trunc",
            Self::Square => "square",
            Self::Powi(_) => "pow",
            Self::Rsqrt => "rsqrt",
            Self::Sqrt => "sqrt",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Expm1 => "expm1",
            Self::Log1p => "log1p",
            Self::Erf => "erf",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Clamp(..) => "clamp",
            Self::Relu => "relu",
            Self::LeakyRelu(_) => "leaky_relu",
            Self::Elu(_) => "elu",
            Self::Gelu => "gelu",
            Self::GeluTanh => "gelu_tanh",
            Self::Sigmoid => "sigmoid",
            Self::Silu => "silu",
            Self::Hardsigmoid => "hardsigmoid",
            Self::Hardswish => "hardswish",
            Self::Softplus(..) => "softplus",
            Self::Tanh => "tanh",
            Self::Huber(_) => "huber_loss",
        }
    }

    /// Whether [`unary_backward`] takes the function's output, rather than its input.
    pub fn derivative_reads_output(self) -> bool {
        use Unary::*;
        matches!(self, Sqrt | Rsqrt | Exp | Relu | Sigmoid | Tanh)
    }

    /// Roughly the CPU cycles that 4 bytes take.
    pub fn cycles(self) -> usize {
        use Unary::*;
        match self {
            Neg | Abs | Square | Clamp(..) | Relu | LeakyRelu(_) | Huber(_) => 1,
            Sign | Floor | Ceil | Round | Trunc | Hardsigmoid | Hardswish => 1,
            Powi(_) | Sqrt | Rsqrt => 2,
            _ => 4,
        }
    }
}

/// Applies `op` to each value. Panics if the lengths disagree.
pub fn unary<T: Float>(op: Unary, map: &mut Map<'_, T, 1>) {
    map.for_each_flat(|map| flat_unary(op, map));
}

dispatch! {
    fn flat_unary(op: Unary, map: &mut Map<'_, T, 1>) = unary_on;
}

/// The gradient of the input of `op`, from that of its output and from its input or
/// [output](Unary::derivative_reads_output). Panics if the lengths disagree.
pub fn unary_backward<T: Float>(op: Unary, map: &mut Map<'_, T, 2>) {
    map.for_each_flat(|map| flat_unary_backward(op, map));
}

dispatch! {
    fn flat_unary_backward(op: Unary, map: &mut Map<'_, T, 2>) = unary_backward_on;
}

/// GELU's approximation is `x sigmoid(ax + bx³)`, with these `[a, b]`: 2√(2/π) times 1 and 0.044715.
pub const GELU_CUBIC: [f64; 2] = [1.5957691216057308, 1.5957691216057308 * 0.044715];

#[inline(always)]
fn unary_on<T: Float, V: Vectors<T>>(v: V, op: Unary, job: &mut Map<'_, T, 1>) {
    match op {
        Unary::Neg => flat!(v, job, neg: |[x]| v.neg(x)),
        Unary::Abs => flat!(v, job, abs: |[x]| v.abs(x)),
        Unary::Sign => flat!(v, job, costly sign: |[x]| sign(v, x)),
        Unary::Floor => flat!(v, job, costly floor: |[x]| math::floor(v, x)),
        Unary::Ceil => flat!(v, job, costly ceil: |[x]| v.neg(math::floor(v, v.neg(x)))),
        Unary::Round => flat!(v, job, costly round: |[x]| math::round(v, x)),
        Unary::Trunc => flat!(v, job, costly trunc: |[x]| math::trunc(v, x)),
        Unary::Square => flat!(v, job, square: |[x]| v.mul(x, x)),
        Unary::Powi(3) => flat!(v, job, cube: |[x]| v.mul(v.mul(x, x), x)),
        Unary::Powi(-1) => flat!(v, job, reciprocal: |[x]| v.div(v.constant(1.0), x)),
        Unary::Powi(n) => flat!(v, job, costly powi: |[x]| powi(v, x, n)),
        Unary::Sqrt => flat!(v, job, sqrt: |[x]| v.sqrt(x)),
        Unary::Rsqrt => flat!(v, job, costly rsqrt: |[x]| v.div(v.constant(1.0), v.sqrt(x))),
        Unary::Exp => flat!(v, job, costly exp: |[x]| math::exp(v, x)),
        Unary::Log => flat!(v, job, costly log: |[x]| math::ln(v, x)),
        Unary::Expm1 => flat!(v, job, costly expm1: |[x]| {
            v.select(v.less(v.constant(80.0), x), math::exp(v, x), math::exp_m1(v, x))
        }),
        Unary::Log1p => flat!(v, job, costly log1p: |[x]| math::ln_1p(v, x)),
        Unary::Erf => flat!(v, job, costly erf: |[x]| math::erf(v, x)),
        Unary::Sin => flat!(v, job, costly sin: |[x]| math::sin(v, x)),
        Unary::Cos => flat!(v, job, costly cos: |[x]| math::cos(v, x)),
        Unary::Clamp(low, high) => flat!(v, job, clamp: |[x]| clamp(v, x, low, high)),
        Unary::Relu => flat!(v, job, relu: |[x]| v.relu(x)),
        Unary::LeakyRelu(slope) => flat!(v, job, leaky_relu: |[x]| {
            v.select(v.less(v.zero(), x), x, v.mul(x, v.constant(slope)))
        }),
        Unary::Elu(alpha) => flat!(v, job, costly elu: |[x]| {
            v.select(
                v.less(v.zero(), x),
                x,
                v.mul(math::exp_m1(v, x), v.constant(alpha)),
            )
        }),
        Unary::Gelu => flat!(v, job, costly gelu: |[x]| v.mul(x, math::normal_cdf(v, x))),
        Unary::GeluTanh => flat!(v, job, costly gelu_tanh: |[x]| v.mul(x, gelu_gate(v, x))),
        Unary::Sigmoid => flat!(v, job, costly sigmoid: |[x]| math::sigmoid(v, x)),
        Unary::Silu => flat!(v, job, costly silu: |[x]| v.mul(x, math::sigmoid(v, x))),
        Unary::Hardsigmoid => flat!(v, job, hardsigmoid: |[x]| hardsigmoid(v, x)),
        Unary::Hardswish => flat!(v, job, hardswish: |[x]| v.mul(x, hardsigmoid(v, x))),
        Unary::Softplus(beta, threshold) => flat!(v, job, costly softplus: |[x]| {
            let scaled = v.mul(x, v.constant(beta));
            let bend =
                math::ln_1p_of_fraction(v, math::exp_of_negative(v, v.neg(v.abs(scaled))));
            let smooth = v.mul(v.add(v.relu(scaled), bend), v.constant(1.0 / beta));
            v.select(v.less(v.constant(threshold), scaled), x, smooth)
        }),
        Unary::Tanh => flat!(v, job, tanh: |[x]| math::tanh(v, x)),
        Unary::Huber(delta) => flat!(v, job, huber: |[x]| {
            let slope = clamp(v, x, -delta, delta);
            v.mul(slope, v.mul_add(slope, v.constant(-0.5), x))
        }),
    }
}

#[inline(always)]
fn unary_backward_on<T: Float, V: Vectors<T>>(v: V, op: Unary, job: &mut Map<'_, T, 2>) {
    match op {
        Unary::Neg => flat!(v, job, costly neg: |[grad, _]| v.neg(grad)),
        Unary::Abs => flat!(v, job, abs: |[grad, x]| v.mul(grad, sign(v, x))),
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => {
            job.output.fill(T::ZERO)
        }
        Unary::Square => flat!(v, job, square: |[grad, x]| v.mul(grad, v.add(x, x))),
        Unary::Powi(n) => flat!(v, job, costly powi: |[grad, x]| {
            v.mul(grad, v.mul(v.constant(n.into()), powi(v, x, n - 1)))
        }),
        Unary::Sqrt => flat!(v, job, costly sqrt: |[grad, y]| v.div(grad, v.add(y, y))),
        Unary::Rsqrt => flat!(v, job, costly rsqrt: |[grad, y]| {
            v.mul(v.mul(grad, v.constant(-0.5)), v.mul(v.mul(y, y), y))
        }),
        Unary::Exp => flat!(v, job, exp: |[grad, y]| v.mul(grad, y)),
        Unary::Log => flat!(v, job, costly log: |[grad, x]| v.div(grad, x)),
        Unary::Expm1 => flat!(v, job, costly expm1: |[grad, x]| v.mul(grad, math::exp(v, x))),
        Unary::Log1p => flat!(v, job, costly log1p: |[grad, x]| {
            v.div(grad, v.add(x, v.constant(1.0)))
        }),
        Unary::Erf => flat!(v, job, costly erf: |[grad, x]| {
            let bell = math::exp_of_negative(v, v.neg(v.mul(x, x)));
            v.mul(grad, v.mul(bell, v.constant(std::f64::consts::FRAC_2_SQRT_PI)))
        }),
        Unary::Sin => flat!(v, job, costly sin: |[grad, x]| v.mul(grad, math::cos(v, x))),
        Unary::Cos => flat!(v, job, costly cos: |[grad, x]| {
            v.mul(v.neg(grad), math::sin(v, x))
        }),
        Unary::Clamp(low, high) => flat!(v, job, clamp: |[grad, x]| {
            // An infinite bound is no bound, even for an infinite `x`.
            let x = clamp(v, x, -largest::<T>(), largest::<T>());
            let grad = v.select(v.less(v.constant(low), x), grad, v.zero());
            v.select(v.less(x, v.constant(high)), grad, v.zero())
        }),
        Unary::Relu => flat!(v, job, relu: |[grad, y]| v.relu_backward(grad, y)),
        Unary::LeakyRelu(slope) => flat!(v, job, leaky_relu: |[grad, x]| {
            v.select(v.less(v.zero(), x), grad, v.mul(grad, v.constant(slope)))
        }),
        Unary::Elu(alpha) => flat!(v, job, costly elu: |[grad, x]| {
            let below = v.mul(v.mul(grad, v.constant(alpha)), math::exp(v, x));
            v.select(v.less(v.zero(), x), grad, below)
        }),
        Unary::Gelu => flat!(v, job, costly gelu: |[grad, x]| {
            let (cdf, density) = math::normal_cdf_and_density(v, x);
            v.mul(grad, v.mul_add(x, density, cdf))
        }),
        Unary::GeluTanh => flat!(v, job, costly gelu_tanh: |[grad, x]| {
            let ([a, b], gate) = (GELU_CUBIC, gelu_gate(v, x));
            // In this order, since a power of a large `x` would overflow before it met the zero.
            let bell = v.mul(v.mul(gate, v.sub(v.constant(1.0), gate)), x);
            let slope = v.mul_add(v.mul(bell, x), v.mul(x, v.constant(3.0 * b)), gate);
            v.mul(grad, v.mul_add(bell, v.constant(a), slope))
        }),
        Unary::Sigmoid => flat!(v, job, sigmoid: |[grad, y]| {
            v.mul(v.mul(grad, v.sub(v.constant(1.0), y)), y)
        }),
        Unary::Silu => flat!(v, job, costly silu: |[grad, x]| {
            v.mul(grad, silu_slope(v, x))
        }),
        Unary::Hardsigmoid => flat!(v, job, costly hardsigmoid: |[grad, x]| {
            let sloped = v.mul(grad, v.constant(1.0 / 6.0));
            v.select(v.less(v.abs(x), v.constant(3.0)), sloped, v.zero())
        }),
        Unary::Hardswish => flat!(v, job, costly hardswish: |[grad, x]| {
            let curved = v.mul(grad, v.mul_add(x, v.constant(1.0 / 3.0), v.constant(0.5)));
            let grad = v.select(v.less_or_equal(v.constant(3.0), x), grad, curved);
            v.select(v.less_or_equal(x, v.constant(-3.0)), v.zero(), grad)
        }),
        Unary::Softplus(beta, threshold) => flat!(v, job, costly softplus: |[grad, x]| {
            let scaled = v.mul(x, v.constant(beta));
            let smooth = v.mul(grad, math::sigmoid(v, scaled));
            v.select(v.less(v.constant(threshold), scaled), grad, smooth)
        }),
        Unary::Tanh => flat!(v, job, tanh: |[grad, y]| {
            v.mul(grad, v.mul_add(v.neg(y), y, v.constant(1.0)))
        }),
        Unary::Huber(delta) => {
            flat!(v, job, huber: |[grad, x]| v.mul(grad, clamp(v, x, -delta, delta)))
        }
    }
}

#[inline(always)]
fn largest<T: Float>() -> f64 {
    if T::IS_F32 { f32::MAX.into() } else { f64::MAX }
}

#[inline(always)]
fn clamp<T: Float, V: Vectors<T>>(v: V, x: V::V, low: f64, high: f64) -> V::V {
    v.min_or_second(v.constant(high), v.max_or_second(v.constant(low), x))
}

#[inline(always)]
fn sign<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let below = v.select(v.less(x, v.zero()), v.constant(-1.0), v.zero());
    v.select(v.less(v.zero(), x), v.constant(1.0), below)
}

#[inline(always)]
fn hardsigmoid<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let ramp = clamp(v, v.add(x, v.constant(3.0)), 0.0, 6.0);
    v.mul(ramp, v.constant(1.0 / 6.0))
}

#[inline(always)]
fn powi<T: Float, V: Vectors<T>>(v: V, x: V::V, n: i32) -> V::V {
    let (mut result, mut square, mut bits) = (v.constant(1.0), x, n.unsigned_abs());
    loop {
        if bits & 1 == 1 {
            result = v.mul(result, square);
        }
        bits >>= 1;
        if bits == 0 {
            return if n < 0 {
                v.div(v.constant(1.0), result)
            } else {
                result
            };
        }
        square = v.mul(square, square);
    }
}

#[inline(always)]
fn gelu_gate<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let [a, b] = GELU_CUBIC;
    math::sigmoid(
        v,
        v.mul(x, v.mul_add(v.mul(x, x), v.constant(b), v.constant(a))),
    )
}

#[inline(always)]
fn silu_slope<T: Float, V: Vectors<T>>(v: V, x: V::V) -> V::V {
    let (one, gate) = (v.constant(1.0), math::sigmoid(v, x));
    v.mul(gate, v.mul_add(x, v.sub(one, gate), one))
}
