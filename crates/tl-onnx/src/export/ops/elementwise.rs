//! Functions of one and two values, and the slopes of the former.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use tl_kernels::internal::{Binary, Comparison, Unary};
use tl_nn::{DType, Error, Result};

use crate::error::error;
use crate::export::graph::{Value, float, int};

/// √(2/π)
const GELU_SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f64 = 0.044715;
/// From here on, softplus is the identity to within rounding.
const SOFTPLUS_IS_STRAIGHT: f64 = 20.0;

pub(super) fn activated(activation: Option<Unary>, x: Value) -> Result<Value> {
    activation.map_or(Ok(x), |f| unary(f, x))
}

fn untranslated(f: Unary) -> Error {
    error!(
        InvalidArgument,
        "{} has no translation to ONNX; write it in other tensor ops",
        f.name()
    )
}

/// What opset 18 lacks is spelt as PyTorch does, since runtimes recognise that.
#[allow(
    unreachable_patterns,
    reason = "a new function works before it has a translation"
)]
pub(super) fn unary(f: Unary, x: Value) -> Result<Value> {
    Ok(match f {
        Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc
            if !x.dtype.is_floating_point() =>
        {
            x
        }
        Unary::Neg => x.unary("Neg"),
        Unary::Abs => x.unary("Abs"),
        Unary::Sign => x.unary("Sign"),
        Unary::Floor => x.unary("Floor"),
        Unary::Ceil => x.unary("Ceil"),
        Unary::Round => x.unary("Round"),
        Unary::Trunc => x.unary("Ceil").only_if(x.less(0.0), x.unary("Floor")),
        Unary::Square => x * x,
        Unary::Powi(-1) => x.unary("Reciprocal"),
        Unary::Powi(n) => x.binary("Pow", f64::from(n)),
        Unary::Sqrt => x.unary("Sqrt"),
        Unary::Rsqrt => x.unary("Sqrt").unary("Reciprocal"),
        Unary::Exp => x.unary("Exp"),
        Unary::Log => x.unary("Log"),
        // Near zero, the plain formulas of these two lose their digits.
        Unary::Expm1 => (x * 0.5).unary("Tanh") * (x.unary("Exp") + 1.0),
        Unary::Log1p => {
            let sum = x + 1.0;
            let rounded = sum - 1.0;
            (sum.unary("Log") * (x / rounded).unless(x.equal(rounded), 1.0))
                .unless(rounded.equal(0.0), x)
        }
        Unary::Erf => x.unary("Erf"),
        Unary::Sin => x.unary("Sin"),
        Unary::Cos => x.unary("Cos"),
        Unary::Clamp(low, high) => x.clamp(low, high),
        Unary::Relu => x.unary("Relu"),
        Unary::LeakyRelu(slope) => x.op("LeakyRelu", &[], &[float("alpha", slope)]),
        Unary::Elu(alpha) => x.op("Elu", &[], &[float("alpha", alpha)]),
        Unary::Gelu => x * erf_gate(x) * 0.5,
        Unary::GeluTanh => x * (gelu_tanh(x) + 1.0) * 0.5,
        Unary::Sigmoid => x.unary("Sigmoid"),
        Unary::Silu => x * x.unary("Sigmoid"),
        Unary::Hardsigmoid => x.op("HardSigmoid", &[], &[float("alpha", 1.0 / 6.0)]),
        Unary::Hardswish => x.unary("HardSwish"),
        Unary::Softplus(1.0, SOFTPLUS_IS_STRAIGHT..) => x.unary("Softplus"),
        Unary::Softplus(beta, threshold) => {
            ((x * beta).unary("Softplus") / beta).unless((x * beta).greater(threshold), x)
        }
        Unary::Tanh => x.unary("Tanh"),
        Unary::Huber(delta) => {
            let slope = x.clamp(-delta, delta);
            slope * (x - slope * 0.5)
        }
        _ => return Err(untranslated(f)),
    })
}

fn erf_gate(x: Value) -> Value {
    (x / SQRT_2).unary("Erf") + 1.0
}

fn gelu_tanh(x: Value) -> Value {
    ((x + x.binary("Pow", 3.0) * GELU_CUBIC) * GELU_SCALE).unary("Tanh")
}

/// `saved` is the function's input `x`, or its output `y`.
#[allow(unreachable_patterns, reason = "as for `unary`")]
pub(super) fn unary_backward<'g>(f: Unary, grad: Value<'g>, saved: Value<'g>) -> Result<Value<'g>> {
    let (x, y) = (saved, saved);
    Ok(match f {
        Unary::Neg => grad.unary("Neg"),
        Unary::Abs => grad * x.unary("Sign"),
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => {
            x.graph.full(&[], 0.0, x.dtype).binary("Expand", x.shape())
        }
        Unary::Square => grad * (x + x),
        Unary::Powi(n) => grad * (x.binary("Pow", f64::from(n) - 1.0) * f64::from(n)),
        Unary::Sqrt => grad / (y + y),
        Unary::Rsqrt => grad * -0.5 * (y * y * y),
        Unary::Exp => grad * y,
        Unary::Log => grad / x,
        Unary::Expm1 => grad * x.unary("Exp"),
        Unary::Log1p => grad / (x + 1.0),
        Unary::Erf => grad * ((x * x).unary("Neg").unary("Exp") * FRAC_2_SQRT_PI),
        Unary::Sin => grad * x.unary("Cos"),
        Unary::Cos => grad.unary("Neg") * x.unary("Sin"),
        Unary::Clamp(low, high) => grad.only_if(x.greater(low).binary("And", x.less(high)), 0.0),
        Unary::Relu => grad.only_if(y.greater(0.0), 0.0),
        Unary::LeakyRelu(slope) => grad.only_if(x.greater(0.0), grad * slope),
        Unary::Elu(alpha) => grad.only_if(x.greater(0.0), grad * alpha * x.unary("Exp")),
        Unary::Gelu => grad * ((erf_gate(x) + x * (x * x * -0.5).unary("Exp") * GELU_SCALE) * 0.5),
        Unary::GeluTanh => {
            let (tanh, inner_slope) = (
                gelu_tanh(x),
                (x * x * (3.0 * GELU_CUBIC) + 1.0) * GELU_SCALE,
            );
            grad * ((tanh + 1.0 + (1.0 - tanh * tanh) * x * inner_slope) * 0.5)
        }
        Unary::Sigmoid => grad * (1.0 - y) * y,
        Unary::Silu => {
            let gate = x.unary("Sigmoid");
            grad * gate * (x * (1.0 - gate) + 1.0)
        }
        Unary::Hardsigmoid => (grad / 6.0).only_if(x.unary("Abs").less(3.0), 0.0),
        Unary::Hardswish => (grad * (x / 3.0 + 0.5))
            .only_if(x.less(3.0), grad)
            .only_if(x.greater(-3.0), 0.0),
        Unary::Softplus(beta, threshold) => {
            (grad * (x * beta).unary("Sigmoid")).unless((x * beta).greater(threshold), grad)
        }
        Unary::Tanh => grad * (1.0 - y * y),
        Unary::Huber(delta) => grad * x.clamp(-delta, delta),
        _ => return Err(untranslated(f)),
    })
}

pub(super) fn binary<'g>(f: Binary, a: Value<'g>, b: Value<'g>) -> Value<'g> {
    let fmod = |a: Value<'g>, b| a.op("Mod", &[b], &[int("fmod", 1)]);
    match (f, a.dtype, a.wide(), b.wide()) {
        (Binary::Max, DType::Bool, ..) => a.binary("Or", b),
        (Binary::Min, DType::Bool, ..) => a.binary("And", b),
        (Binary::Add, _, a, b) => a + b,
        (Binary::Sub, _, a, b) => a - b,
        (Binary::Mul, _, a, b) => a * b,
        (Binary::Div, _, a, b) => a / b,
        (Binary::Max, _, a, b) => a.binary("Max", b),
        (Binary::Min, _, a, b) => a.binary("Min", b),
        (Binary::Pow, _, a, b) => a.binary("Pow", b),
        (Binary::Prelu, _, a, b) => a.binary("PRelu", b),
        (Binary::Fmod, _, a, b) => fmod(a, b),
        (Binary::Remainder, dtype, a, b) if !dtype.is_floating_point() => a.binary("Mod", b),
        (Binary::Remainder, _, a, b) => {
            let rest = fmod(a, b);
            rest.unless((rest * b.unary("Sign")).less(0.0), rest + b)
        }
    }
}

pub(super) fn compare<'g>(comparison: Comparison, a: Value<'g>, b: Value<'g>) -> Value<'g> {
    match comparison {
        Comparison::Equal => a.equal(b),
        Comparison::Unequal => a.equal(b).unary("Not"),
        Comparison::Less => a.less(b),
        Comparison::LessOrEqual => a.binary("LessOrEqual", b).typed(DType::Bool),
    }
}
