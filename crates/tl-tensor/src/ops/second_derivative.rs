//! The second derivative of each function of one value.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use tl_kernels::internal::Unary;
use tl_simd::internal::GELU_CUBIC;

use crate::error::Result;
use crate::tensor::Tensor;

/// How the slope of `f` changes with what it is computed from: the input `x`, or the output `y` if
/// [`Unary::derivative_reads_output`]. It is written in recorded ops, which give all further derivatives.
pub(super) fn second_derivative(f: Unary, saved: &Tensor) -> Result<Tensor> {
    let (x, y) = (saved, saved);
    let power = |n: i32, factor: f64| saved.pow(f64::from(n))?.try_mul(factor);
    match f {
        Unary::Neg
        | Unary::Abs
        | Unary::Powi(0 | 1)
        | Unary::Clamp(..)
        | Unary::Relu
        | Unary::LeakyRelu(_) => x.zeros_like(),
        Unary::Sign
        | Unary::Floor
        | Unary::Ceil
        | Unary::Round
        | Unary::Trunc
        | Unary::Hardsigmoid => x.zeros_like(),
        Unary::Square => power(0, 2.0),
        Unary::Powi(n) => power(n - 2, f64::from(n) * f64::from(n - 1)),
        Unary::Sqrt => power(-2, -0.5),
        Unary::Rsqrt => power(2, -1.5),
        Unary::Exp => y.ones_like(),
        Unary::Log => power(-2, -1.0),
        Unary::Expm1 => x.exp(),
        Unary::Log1p => x.try_add(1)?.pow(-2.0)?.try_neg(),
        Unary::Erf => x
            .square()?
            .try_neg()?
            .exp()?
            .try_mul(x)?
            .try_mul(-2.0 * FRAC_2_SQRT_PI),
        Unary::Sin => x.sin()?.try_neg(),
        Unary::Cos => x.cos()?.try_neg(),
        Unary::Elu(alpha) => {
            // Clamped, since an infinity would turn the masked gradient into NaN.
            let is_above = x.ge(0)?;
            x.masked_fill(&is_above, 0)?
                .exp()?
                .try_mul(alpha)?
                .masked_fill(&is_above, 0)
        }
        Unary::Gelu => {
            let density = x
                .square()?
                .try_mul(-0.5)?
                .exp()?
                .try_div((2.0 * PI).sqrt())?;
            density.try_mul(2)?.try_sub(density.try_mul(x)?.try_mul(x)?)
        }
        Unary::GeluTanh => {
            // With u = ax + bx³, (x σ(u))″ = σ′ (2u′ + x ((1 − 2σ) u′² + u″)).
            let ([a, b], square) = (GELU_CUBIC, x.square()?);
            let gate = square.mul_add(b, a)?.try_mul(x)?.sigmoid()?;
            let slope = square.mul_add(3.0 * b, a)?;
            let bend = gate
                .mul_add(-2, 1)?
                .mul_add(slope.square()?, x.try_mul(6.0 * b)?)?;
            let gate_slope = sigmoid_slope(&gate)?;
            // Far out, the bend overflows where the gate is flat.
            let factor = bend
                .mul_add(x, slope.try_mul(2)?)?
                .masked_fill(&gate_slope.eq(0)?, 0)?;
            gate_slope.try_mul(factor)
        }
        Unary::Sigmoid => y.mul_add(-2, 1),
        Unary::Silu => {
            let gate = x.sigmoid()?;
            sigmoid_slope(&gate)?.try_mul(gate.mul_add(-2, 1)?.mul_add(x, 2)?)
        }
        Unary::Hardswish => x.detach().abs()?.lt(3)?.to_dtype(x.dtype())?.try_div(3),
        Unary::Softplus(beta, threshold) => {
            let scaled = x.try_mul(beta)?;
            sigmoid_slope(&scaled.sigmoid()?)?
                .try_mul(beta)?
                .masked_fill(&scaled.ge(threshold)?, 0)
        }
        Unary::Tanh => y.try_mul(-2),
        Unary::Huber(delta) => x.detach().abs()?.lt(delta)?.to_dtype(x.dtype()),
    }
}

/// The sigmoid's slope where its value is `gate`.
fn sigmoid_slope(gate: &Tensor) -> Result<Tensor> {
    gate.try_mul(gate.mul_add(-1, 1)?)
}
