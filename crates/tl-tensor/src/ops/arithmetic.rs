//! Arithmetic on two or three operands, with broadcasting.

use tl_kernels::internal::{Binary, Op};

use super::TENSOR_OPS;
use super::operand::{IntoSide, Operand, Side, narrowed};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;

impl Tensor {
    /// `self + other`, returning the error at which the operator would panic. Integers wrap around.
    #[doc(alias = "add")]
    pub fn try_add(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Add, other.into_side())
    }

    /// `self - other`, returning the error at which the operator would panic.
    #[doc(alias = "sub")]
    pub fn try_sub(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Sub, other.into_side())
    }

    /// `self * other`, element by element, returning the error at which the operator would panic.
    #[doc(alias = "mul")]
    pub fn try_mul(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Mul, other.into_side())
    }

    /// `self / other` in floating point, returning the error at which the operator would panic.
    #[doc(alias = "div")]
    pub fn try_div(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Div, other.into_side())
    }

    /// The remainder of `self / other`, with the sign of `other`: Python's `%`.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[-4i64, 4], [2])?;
    /// assert_eq!(x.remainder(3)?.to_vec::<i64>()?, [2, 1]);
    /// assert_eq!(x.fmod(3)?.to_vec::<i64>()?, [-1, 1]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "mod")]
    pub fn remainder(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Remainder, other.into_side())
    }

    /// The remainder of `self / other`, with the sign of `self`: Rust's `%`.
    pub fn fmod(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Fmod, other.into_side())
    }

    /// The larger of each pair of elements, or NaN if either is. A tie splits the gradient.
    pub fn maximum(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Max, other.into_side())
    }

    /// The smaller of each pair of elements, or NaN if either is. A tie splits the gradient.
    pub fn minimum(&self, other: impl Operand) -> Result<Tensor> {
        self.with(Binary::Min, other.into_side())
    }

    /// `self * factor + term` in floating point, in one pass and rounded once.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[1.0f32, 2.0], [2])?;
    /// assert_eq!(x.mul_add(&x, 0.5)?.to_vec::<f32>()?, [1.5, 4.5]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "addcmul", alias = "fma")]
    pub fn mul_add(&self, factor: impl Operand, term: impl Operand) -> Result<Tensor> {
        mul_add(
            [self.into_side(), factor.into_side(), term.into_side()],
            self.dtype(),
        )
    }

    pub(super) fn with(&self, op: Binary, other: Side) -> Result<Tensor> {
        arithmetic(op, self.into_side(), other, self.dtype())
    }
}

fn mul_add(sides: [Side; 3], dtype: DType) -> Result<Tensor> {
    let [a, b, c] = sides.map(|side| side.widened("mul_add", dtype));
    narrowed(TENSOR_OPS.apply_owned(Op::MulAdd, [a?, b?, c?])?, dtype)
}

/// Both sides are, or become, `dtype`.
pub(super) fn arithmetic(op: Binary, a: Side, b: Side, dtype: DType) -> Result<Tensor> {
    let operands = [a.widened(op.name(), dtype)?, b.widened(op.name(), dtype)?];
    narrowed(TENSOR_OPS.apply_owned(Op::Binary(op), operands)?, dtype)
}
