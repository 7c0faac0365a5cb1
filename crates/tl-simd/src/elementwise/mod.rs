//! Element-wise maps over slices. Each panics if the lengths disagree.

#[macro_use]
mod map;
mod unary;

pub use map::{Map, MapInput};
pub use unary::{GELU_CUBIC, Unary, unary, unary_backward};

use crate::vectors::Vectors;
use crate::{Float, math};

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`
    Div,
    /// The larger one, or NaN if either is.
    Max,
    /// The smaller one, or NaN if either is.
    Min,
    /// `aᵇ`
    Pow,
    /// The remainder of `a / b`, with the sign of `a`.
    Fmod,
    /// The remainder of `a / b`, with the sign of `b`.
    Remainder,
    /// `a`, times `b` where it isn't positive.
    Prelu,
}

impl Binary {
    /// The name of the op that users call.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Max => "maximum",
            Self::Min => "minimum",
            Self::Pow => "pow",
            Self::Fmod => "fmod",
            Self::Remainder => "remainder",
            Self::Prelu => "prelu",
        }
    }
}

/// A function of three values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ternary {
    /// `a * b + c`, rounded once.
    MulAdd,
    /// From `(grad, a, b)`, the share of `a` in the gradient of their maximum: half if they tie.
    MaxBackward,
    /// From `(grad, a, b)`, the gradient of `a` in [`Binary::Prelu`].
    PreluBackward,
}

dispatch! {
    /// Applies `op` to each pair of values.
    pub fn binary(op: Binary, map: &mut Map<'_, T, 2>) = binary_on;
}

dispatch! {
    /// Applies `op` to each triple of values.
    pub fn ternary(op: Ternary, map: &mut Map<'_, T, 3>) = ternary_on;
}

dispatch! {
    /// `(x - center) * scale + shift`, from operands in that order.
    pub fn recenter(map: &mut Map<'_, T, 4>) = recenter_on;
}

dispatch! {
    /// The result of [`recenter`], plus the product of two more operands.
    pub fn recenter_plus_product(map: &mut Map<'_, T, 6>) = recenter_plus_product_on;
}

#[inline(always)]
fn binary_on<T: Float, V: Vectors<T>>(v: V, op: Binary, job: &mut Map<'_, T, 2>) {
    macro_rules! arithmetic {
        ($name:ident) => {
            if !(const { V::IS_TUNED } && map::run_per_row(v, job, #[inline(always)] |[a, b]| v.$name(a, b))) {
                map!(v, job, $name: |[a, b]| v.$name(a, b))
            }
        };
    }
    match op {
        Binary::Add => arithmetic!(add),
        Binary::Sub => arithmetic!(sub),
        Binary::Mul => arithmetic!(mul),
        Binary::Div => arithmetic!(div),
        Binary::Max => map!(v, job, max: |[a, b]| v.max(a, b)),
        Binary::Min => map!(v, job, min: |[a, b]| v.min(a, b)),
        Binary::Pow => map!(v, job, costly pow: |[a, b]| math::pow(v, a, b)),
        Binary::Fmod => map!(v, job, costly fmod: |[a, b]| math::fmod(v, a, b)),
        Binary::Remainder => map!(v, job, costly remainder: |[a, b]| math::remainder(v, a, b)),
        Binary::Prelu => map!(v, job, prelu: |[a, b]| {
            v.select(v.less(v.zero(), a), a, v.mul(a, b))
        }),
    }
}

#[inline(always)]
fn ternary_on<T: Float, V: Vectors<T>>(v: V, op: Ternary, job: &mut Map<'_, T, 3>) {
    match op {
        Ternary::MulAdd => map!(v, job, mul_add: |[a, b, c]| v.fused_mul_add(a, b, c)),
        Ternary::MaxBackward => map!(v, job, costly max_backward: |[grad, a, b]| {
            let share = v.select(v.equal(a, b), v.mul(grad, v.constant(0.5)), grad);
            v.select(v.less(a, b), v.zero(), share)
        }),
        Ternary::PreluBackward => map!(v, job, costly prelu_backward: |[grad, a, b]| {
            v.select(v.less(v.zero(), a), grad, v.mul(grad, b))
        }),
    }
}

#[inline(always)]
fn recenter_on<T: Float, V: Vectors<T>>(v: V, job: &mut Map<'_, T, 4>) {
    map!(v, job, body: |[x, center, scale, shift]| v.mul_add(
        v.sub(x, center),
        scale,
        shift
    ));
}

#[inline(always)]
fn recenter_plus_product_on<T: Float, V: Vectors<T>>(v: V, job: &mut Map<'_, T, 6>) {
    map!(v, job, body: |[x, center, scale, shift, a, b]| {
        v.mul_add(a, b, v.mul_add(v.sub(x, center), scale, shift))
    });
}
