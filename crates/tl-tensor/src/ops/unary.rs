//! Functions of one element.

use std::borrow::Cow;

use tl_kernels::internal::{Binary, Op, Unary};

use super::cast::in_f32;
use super::operand::{IntoSide, Side};
use super::{TENSOR_OPS, apply};
use crate::dtype::{DType, Element, Value, not_float};
use crate::error::{Result, bail};
use crate::kernels::plain::{integer_abs, integer_clamp};
use crate::tensor::Tensor;
use crate::trace::is_traced;

impl Tensor {
    /// Negates each element. The operator `-` does the same, but panics on an error.
    #[doc(alias = "neg")]
    pub fn try_neg(&self) -> Result<Tensor> {
        negate(self.clone())
    }

    /// The magnitude of each element. The gradient at 0 is 0.
    pub fn abs(&self) -> Result<Tensor> {
        match self.dtype() {
            DType::Bool | DType::U8 | DType::U32 => Ok(self.detach()),
            DType::I32 | DType::I64 if is_traced(self) => self.maximum(self.try_neg()?),
            DType::I32 | DType::I64 => integer_abs(self),
            _ => apply_unary(Unary::Abs, self),
        }
    }

    /// −1, 0 or 1 for each element, and 0 for NaN.
    #[doc(alias = "signum")]
    pub fn sign(&self) -> Result<Tensor> {
        match self.dtype() {
            DType::Bool | DType::U8 | DType::U32 => self.minimum(1),
            DType::I32 | DType::I64 => self.clamp(-1, 1),
            _ => apply_unary(Unary::Sign, self),
        }
    }

    /// Rounds each element down.
    pub fn floor(&self) -> Result<Tensor> {
        rounded(Unary::Floor, self)
    }

    /// Rounds each element up.
    pub fn ceil(&self) -> Result<Tensor> {
        rounded(Unary::Ceil, self)
    }

    /// Rounds each element to the nearest whole number. As in PyTorch, a half goes to the even one.
    pub fn round(&self) -> Result<Tensor> {
        rounded(Unary::Round, self)
    }

    /// Rounds each element towards zero.
    pub fn trunc(&self) -> Result<Tensor> {
        rounded(Unary::Trunc, self)
    }

    /// `1 / x` of each element.
    pub fn reciprocal(&self) -> Result<Tensor> {
        in_f32("reciprocal", self, |x| apply_unary(Unary::Powi(-1), x))
    }

    /// The square root of each element.
    pub fn sqrt(&self) -> Result<Tensor> {
        apply_unary(Unary::Sqrt, self)
    }

    /// `1 / √x` of each element.
    pub fn rsqrt(&self) -> Result<Tensor> {
        apply_unary(Unary::Rsqrt, self)
    }

    /// eˣ of each element.
    pub fn exp(&self) -> Result<Tensor> {
        apply_unary(Unary::Exp, self)
    }

    /// The natural logarithm of each element.
    #[doc(alias = "ln")]
    pub fn log(&self) -> Result<Tensor> {
        apply_unary(Unary::Log, self)
    }

    /// `eˣ − 1` of each element, which stays accurate near zero.
    pub fn expm1(&self) -> Result<Tensor> {
        apply_unary(Unary::Expm1, self)
    }

    /// `ln(1 + x)` of each element, which stays accurate near zero.
    pub fn log1p(&self) -> Result<Tensor> {
        apply_unary(Unary::Log1p, self)
    }

    /// The error function of each element.
    pub fn erf(&self) -> Result<Tensor> {
        apply_unary(Unary::Erf, self)
    }

    /// The sine of each element.
    pub fn sin(&self) -> Result<Tensor> {
        apply_unary(Unary::Sin, self)
    }

    /// The cosine of each element.
    pub fn cos(&self) -> Result<Tensor> {
        apply_unary(Unary::Cos, self)
    }

    /// Limits each element to the range from `min` to `max`. The gradient passes strictly inside it.
    ///
    /// NaN stays NaN. For bounds that are tensors, use [`maximum`](Self::maximum) and
    /// [`minimum`](Self::minimum).
    #[doc(alias = "clip")]
    pub fn clamp(&self, min: impl Element, max: impl Element) -> Result<Tensor> {
        clamp(self, Some(min.into_value()), Some(max.into_value()))
    }

    /// [`clamp`](Self::clamp) with no upper bound.
    pub fn clamp_min(&self, min: impl Element) -> Result<Tensor> {
        clamp(self, Some(min.into_value()), None)
    }

    /// [`clamp`](Self::clamp) with no lower bound.
    pub fn clamp_max(&self, max: impl Element) -> Result<Tensor> {
        clamp(self, None, Some(max.into_value()))
    }
}

/// Integers are whole already.
fn rounded(f: Unary, x: &Tensor) -> Result<Tensor> {
    match x.dtype().is_floating_point() {
        true => apply_unary(f, x),
        false => Ok(x.clone()),
    }
}

fn clamp(x: &Tensor, min: Option<Value>, max: Option<Value>) -> Result<Tensor> {
    if x.dtype().is_floating_point() {
        let low = min.map_or(f64::NEG_INFINITY, Value::to_f64);
        let high = max.map_or(f64::INFINITY, Value::to_f64);
        if low.is_nan() || high.is_nan() {
            bail!(
                InvalidArgument,
                "clamp: expected bounds that aren't NaN, got {low} and {high}"
            );
        }
        return apply_unary(Unary::Clamp(low, high), x);
    }
    let bound = |value| Side::Number(value).into_tensor("clamp", x.dtype());
    match (min.map(bound).transpose()?, max.map(bound).transpose()?) {
        (Some(low), Some(high)) if is_traced(x) => x.maximum(&*low)?.minimum(&*high),
        (Some(low), Some(high)) => integer_clamp(x, &low, &high),
        (Some(low), None) => x.maximum(&*low),
        (None, Some(high)) => x.minimum(&*high),
        (None, None) => Ok(x.detach()),
    }
}

/// Applies `f` to each element of a floating-point tensor.
pub(super) fn apply_unary(f: Unary, x: &Tensor) -> Result<Tensor> {
    if !x.dtype().is_floating_point() {
        return Err(not_float(f.name(), x.dtype()));
    }
    apply(Op::Unary(f), [x])
}

pub(super) fn negate(x: Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::Bool => bail!(DType, "neg: expected numbers, got bool; use `logical_not`"),
        dtype if dtype.is_floating_point() => {
            TENSOR_OPS.apply_owned(Op::Unary(Unary::Neg), [Cow::Owned(x)])
        }
        dtype => apply(
            Op::Binary(Binary::Sub),
            [&*0.into_side().into_tensor("neg", dtype)?, &x],
        ),
    }
}
