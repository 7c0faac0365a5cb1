//! Element-wise arithmetic and functions.

use tl_nn::{BackwardContext, CustomOp, DType, ForwardContext, Result, Tensor};

use super::call::Call;
use super::operator::{Kernel, MANY, Operator, binary, kernel, op, unary};
use super::spec::Spec;

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("Abs", 1..=1, |_| unary(Tensor::abs)),
    op("Acos", 1..=1, |_| unary(|x| in_f64(x, acos))),
    op("Acosh", 1..=1, |_| unary(|x| in_f64(x, acosh))),
    op("Add", 2..=2, |_| binary(|a, b| a.try_add(b))),
    op("Asin", 1..=1, |_| unary(|x| in_f64(x, asin))),
    op("Asinh", 1..=1, |_| unary(|x| in_f64(x, asinh))),
    op("Atan", 1..=1, |_| unary(|x| in_f64(x, |x| Atan.apply(&[x])))),
    op("Atanh", 1..=1, |_| unary(|x| x.log1p()?.try_sub(x.try_neg()?.log1p()?)?.try_mul(0.5))),
    op("Ceil", 1..=1, |_| unary(Tensor::ceil)),
    op("Clip", 1..=3, clip),
    op("Cos", 1..=1, |_| unary(Tensor::cos)),
    op("Cosh", 1..=1, |_| unary(|x| in_f64(x, |x| x.exp()?.try_add(x.try_neg()?.exp()?)?.try_mul(0.5)))),
    op("Div", 2..=2, |_| binary(divide)),
    op("Erf", 1..=1, |_| unary(Tensor::erf)),
    op("Exp", 1..=1, |_| unary(Tensor::exp)),
    op("Floor", 1..=1, |_| unary(Tensor::floor)),
    op("Log", 1..=1, |_| unary(Tensor::log)),
    op("Max", 1..=MANY, |_| kernel(|call| fold(call, |a, b| a.maximum(b)))),
    op("Mean", 1..=MANY, |_| kernel(|call| sum(call)?.try_div(call.inputs.len() as f64))),
    op("Min", 1..=MANY, |_| kernel(|call| fold(call, |a, b| a.minimum(b)))),
    op("Mod", 2..=2, modulo),
    op("Mul", 2..=2, |_| binary(|a, b| a.try_mul(b))),
    op("Neg", 1..=1, |_| unary(Tensor::try_neg)),
    op("Pow", 2..=2, |_| kernel(pow)),
    op("Reciprocal", 1..=1, |_| unary(Tensor::reciprocal)),
    op("Round", 1..=1, |_| unary(Tensor::round)),
    op("Sign", 1..=1, |_| unary(Tensor::sign)),
    op("Sin", 1..=1, |_| unary(Tensor::sin)),
    op("Sinh", 1..=1, |_| unary(|x| in_f64(x, |x| x.expm1()?.try_sub(x.try_neg()?.expm1()?)?.try_mul(0.5)))),
    op("Sqrt", 1..=1, |_| unary(Tensor::sqrt)),
    op("Sub", 2..=2, |_| binary(|a, b| a.try_sub(b))),
    op("Sum", 1..=MANY, |_| kernel(sum)),
    op("Tan", 1..=1, |_| unary(|x| x.sin()?.try_div(x.cos()?))),
];

fn fold(call: &Call, f: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    call.all()
        .skip(1)
        .try_fold(call.input(0).clone(), |a, b| f(&a, b))
}

fn sum(call: &mut Call) -> Result<Tensor> {
    fold(call, |a, b| a.try_add(b))
}

/// Integers round towards zero.
pub(super) fn divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    /// The largest f64 that an i64 can hold.
    const LARGEST: f64 = (i64::MAX - 1023) as f64;
    if a.dtype().is_floating_point() {
        return a.try_div(b);
    }
    let divisor = b.to_dtype(DType::F64)?;
    let quotient = |multiple: &Tensor| {
        let rounded = multiple.to_dtype(DType::F64)?.try_div(&divisor)?.round()?;
        rounded.clamp_max(LARGEST)?.to_dtype(a.dtype())
    };
    // Tensors divide only as floats. A second round makes up for the bits that an f64 lacks.
    let multiple = a.try_sub(a.fmod(b)?)?;
    let estimate = quotient(&multiple)?;
    quotient(&multiple.try_sub(estimate.try_mul(b)?)?)?.try_add(estimate)
}

fn modulo(spec: &mut Spec) -> Kernel {
    match spec.get_or("fmod", false) {
        true => binary(|a, b| a.fmod(b)),
        false => binary(|a, b| a.remainder(b)),
    }
}

fn pow(call: &mut Call) -> Result<Tensor> {
    let (base, exponent) = (call.input(0), call.input(1));
    if !base.dtype().is_floating_point() {
        // The margin keeps a whole result that is a few ulps short from being rounded down.
        let power = |base: &Tensor| base.pow(exponent.to_dtype(DType::F64)?);
        return in_f64(base, |base| power(base)?.try_mul(1.0 + 4.0 * f64::EPSILON));
    }
    match call.static_number(1)? {
        Some(number) if exponent.ndim() <= base.ndim() => base.pow(number),
        _ => base.pow(exponent.to_dtype(base.dtype())?),
    }
}

fn clip(spec: &mut Spec) -> Kernel {
    let defaults = [
        spec.get_or("min", f64::NEG_INFINITY),
        spec.get_or("max", f64::INFINITY),
    ];
    kernel(move |call| {
        let mut x = call.input(0).clone();
        let bound = |i: usize| match call.optional(i + 1) {
            Some(_) => call.static_number(i + 1),
            None => Ok(Some(defaults[i])),
        };
        if let (Some(low), Some(high), true) = (bound(0)?, bound(1)?, x.dtype().is_floating_point())
        {
            return if low == 0.0 && high == f64::INFINITY {
                x.relu()
            } else {
                x.clamp(low.min(high), high)
            };
        }
        if let Some(low) = call.optional(1) {
            x = x.maximum(low)?;
        }
        call.optional(2)
            .map_or(Ok(x.clone()), |high| x.minimum(high))
    })
}

/// For formulas that would lose digits, or overflow, in the tensor's own type.
pub(super) fn in_f64(x: &Tensor, f: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    f(&x.to_dtype(DType::F64)?)?.to_dtype(x.dtype())
}

fn asin(x: &Tensor) -> Result<Tensor> {
    Atan.apply(&[&x.try_div(x.square()?.mul_add(-1, 1)?.sqrt()?)?])
}

fn acos(x: &Tensor) -> Result<Tensor> {
    asin(x)?.mul_add(-1, std::f64::consts::FRAC_PI_2)
}

fn asinh(x: &Tensor) -> Result<Tensor> {
    // Of the magnitude, since the sum cancels for a negative number.
    let sign = x.lt(0)?.to_dtype(x.dtype())?.mul_add(-2, 1)?;
    let root = x.square()?.try_add(1)?.sqrt()?;
    let excess = x.square()?.try_div(root.try_add(1)?)?;
    x.mul_add(&sign, excess)?.log1p()?.try_mul(sign)
}

fn acosh(x: &Tensor) -> Result<Tensor> {
    x.square()?.try_sub(1)?.sqrt()?.try_add(x)?.log()
}

/// The arc tangent of f64s.
struct Atan;

impl CustomOp for Atan {
    fn name(&self) -> &'static str {
        "atan"
    }

    fn forward(&mut self, ctx: &mut ForwardContext<'_>, inputs: &[&Tensor]) -> Result<Tensor> {
        ctx.save(inputs[0])?;
        inputs[0].map(f64::atan)
    }

    fn backward(&self, ctx: &mut BackwardContext<'_>, grad: Tensor) -> Result<()> {
        ctx.set_grad(0, grad.try_div(ctx.saved(0)?.square()?.try_add(1)?)?)
    }
}
