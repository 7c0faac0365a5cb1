//! Arguments that may be a tensor or a number.

use std::borrow::Cow;

use crate::create::filled;
use crate::dtype::{DType, Element, Value};
use crate::error::{Result, bail};
use crate::kernels::broadcast::expect_same_dtype;
use crate::kernels::cast::is_half;
use crate::tensor::Tensor;

/// An operand of an element-wise op: a `Tensor`, a `&Tensor` or a number. This trait is sealed.
///
/// Tensors broadcast as in PyTorch, and must have the same dtype. A number takes their dtype, and
/// must be whole and in range if that is an integer. A tensor passed by value may give its storage
/// to the result.
pub trait Operand: IntoSide {}

impl Operand for Tensor {}
impl Operand for &Tensor {}
impl<T: Element> Operand for T {}

/// The private half of [`Operand`].
pub trait IntoSide {
    /// Whether this is a `bool`, which a [`Side`] holds as an integer.
    const IS_BOOL: bool = false;

    /// The operand without its static type.
    fn into_side<'a>(self) -> Side<'a>
    where
        Self: 'a;
}

/// Any [`Operand`].
pub enum Side<'a> {
    /// A tensor.
    Tensor(Cow<'a, Tensor>),
    /// A number.
    Number(Value),
}

impl IntoSide for Tensor {
    fn into_side<'a>(self) -> Side<'a> {
        Side::Tensor(Cow::Owned(self))
    }
}

impl IntoSide for &Tensor {
    fn into_side<'a>(self) -> Side<'a>
    where
        Self: 'a,
    {
        Side::Tensor(Cow::Borrowed(self))
    }
}

impl<T: Element> IntoSide for T {
    const IS_BOOL: bool = matches!(T::DTYPE, DType::Bool);

    fn into_side<'a>(self) -> Side<'a> {
        Side::Number(self.into_value())
    }
}

impl<'a> Side<'a> {
    pub(super) fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor(tensor) => Some(tensor.dtype()),
            Self::Number(_) => None,
        }
    }

    /// A tensor of `dtype`: a number is converted, and a tensor must have it already.
    pub(super) fn into_tensor(self, op: &str, dtype: DType) -> Result<Cow<'a, Tensor>> {
        match self {
            Self::Tensor(tensor) => expect_same_dtype(op, dtype, tensor.dtype()).map(|()| tensor),
            Self::Number(Value::Float(x)) if !dtype.is_floating_point() && x.fract() != 0.0 => {
                bail!(
                    DType,
                    "{op}: {x:?} isn't a whole number, and the tensor is {dtype}; convert that with `to_dtype`"
                )
            }
            Self::Number(value) => filled(op, &[], value, dtype).map(Cow::Owned),
        }
    }

    /// As [`into_tensor`](Self::into_tensor), but in f32 for a half type. A number isn't rounded first.
    pub(super) fn widened(self, op: &str, dtype: DType) -> Result<Cow<'a, Tensor>> {
        match self {
            _ if !is_half(dtype) => self.into_tensor(op, dtype),
            Self::Number(_) => self.into_tensor(op, DType::F32),
            _ => Ok(Cow::Owned(
                self.into_tensor(op, dtype)?.to_dtype(DType::F32)?,
            )),
        }
    }
}

/// Gives a result that was computed from [widened](Side::widened) operands their `dtype`.
pub(super) fn narrowed(result: Tensor, dtype: DType) -> Result<Tensor> {
    if is_half(dtype) {
        result.to_dtype(dtype)
    } else {
        Ok(result)
    }
}
