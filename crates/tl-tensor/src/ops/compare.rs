//! Comparisons, logic, and choosing by a mask.

use std::borrow::Cow;

use tl_simd::internal::Binary;

use super::apply;
use super::in_place::expect_fit;
use super::operand::{IntoSide, Operand, Side};
use crate::dtype::{DType, Element, Value};
use crate::error::{Result, bail};
use crate::shape::broadcast_shape;
use crate::tensor::Tensor;
use tl_kernels::internal::{Comparison, Op};

impl Tensor {
    /// Whether each element equals `other`, as bools. NaN equals nothing.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let guesses = Tensor::from_slice(&[3i64, 1, 4], [3])?;
    /// let labels = Tensor::from_slice(&[3i64, 5, 4], [3])?;
    /// assert_eq!(guesses.eq(&labels)?.sum_all()?.item::<i64>()?, 2);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn eq(&self, other: impl Operand) -> Result<Tensor> {
        compare(
            "eq",
            Comparison::Equal,
            self.beside("eq", other.into_side())?,
        )
    }

    /// Whether each element differs from `other`, as bools.
    pub fn ne(&self, other: impl Operand) -> Result<Tensor> {
        compare(
            "ne",
            Comparison::Unequal,
            self.beside("ne", other.into_side())?,
        )
    }

    /// Whether each element is less than `other`, as bools.
    pub fn lt(&self, other: impl Operand) -> Result<Tensor> {
        compare(
            "lt",
            Comparison::Less,
            self.beside("lt", other.into_side())?,
        )
    }

    /// Whether each element is at most `other`, as bools.
    pub fn le(&self, other: impl Operand) -> Result<Tensor> {
        compare(
            "le",
            Comparison::LessOrEqual,
            self.beside("le", other.into_side())?,
        )
    }

    /// Whether each element is greater than `other`, as bools.
    pub fn gt(&self, other: impl Operand) -> Result<Tensor> {
        let [a, b] = self.beside("gt", other.into_side())?;
        compare("gt", Comparison::Less, [b, a])
    }

    /// Whether each element is at least `other`, as bools.
    pub fn ge(&self, other: impl Operand) -> Result<Tensor> {
        let [a, b] = self.beside("ge", other.into_side())?;
        compare("ge", Comparison::LessOrEqual, [b, a])
    }

    /// Whether each element is NaN, as bools.
    pub fn isnan(&self) -> Result<Tensor> {
        self.ne(self)
    }

    /// Whether each element is infinite, of either sign.
    pub fn isinf(&self) -> Result<Tensor> {
        self.detach().abs()?.eq(f64::INFINITY)
    }

    /// Whether each element is neither infinite nor NaN.
    pub fn isfinite(&self) -> Result<Tensor> {
        self.detach().abs()?.lt(f64::INFINITY)
    }

    /// Whether both elements are true, which for numbers means not zero.
    pub fn logical_and(&self, other: &Tensor) -> Result<Tensor> {
        logical("logical_and", Binary::Min, self, other)
    }

    /// Whether either element is true, which for numbers means not zero.
    pub fn logical_or(&self, other: &Tensor) -> Result<Tensor> {
        logical("logical_or", Binary::Max, self, other)
    }

    /// Whether each element is false, or zero.
    pub fn logical_not(&self) -> Result<Tensor> {
        self.eq(0)
    }

    /// `if_true` where this bool tensor is true and `if_false` elsewhere: `torch.where`.
    ///
    /// All three broadcast. If both choices are numbers, the result is f32, or i64 for two integers.
    /// Two bools give bools.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[-2.0f32, 3.0], [2])?;
    /// assert_eq!(x.gt(0)?.where_cond(&x, 0.5)?.to_vec::<f32>()?, [0.5, 3.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "where")]
    pub fn where_cond(&self, if_true: impl Operand, if_false: impl Operand) -> Result<Tensor> {
        fn is_bool<T: Operand>(_: &T) -> bool {
            T::IS_BOOL
        }
        let bools = is_bool(&if_true) && is_bool(&if_false);
        let mut first = if_true.into_side();
        if bools {
            first = Side::Tensor(first.into_tensor("where_cond", DType::Bool)?);
        }
        choose("where_cond", self, first, if_false.into_side())
    }

    /// A copy with `value` wherever the bool `mask`, which must broadcast to this shape, is true.
    pub fn masked_fill(&self, mask: &Tensor, value: impl Element) -> Result<Tensor> {
        expect_fit("masked_fill", mask.shape(), self.shape())?;
        choose("masked_fill", mask, value.into_side(), self.into_side())
    }

    /// Both sides in one dtype. Integers are widened to meet a number that their dtype can't hold.
    fn beside<'a>(&'a self, op: &str, other: Side<'a>) -> Result<[Cow<'a, Tensor>; 2]> {
        let own = self.dtype();
        let dtype = match other {
            _ if own.is_floating_point() => own,
            Side::Tensor(_) | Side::Number(Value::Int(0 | 1)) => own,
            Side::Number(Value::Float(_)) => DType::F64,
            Side::Number(value) if own == DType::Bool || !value.fits(own) => DType::I64,
            Side::Number(_) => own,
        };
        Ok([
            Cow::Owned(self.detach().to_dtype(dtype)?),
            other.into_tensor(op, dtype)?,
        ])
    }
}

fn logical(name: &str, op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    broadcast_shape(name, a.shape(), b.shape())?;
    apply(
        Op::Binary(op),
        [&a.to_dtype(DType::Bool)?, &b.to_dtype(DType::Bool)?],
    )
}

fn compare(name: &str, comparison: Comparison, [a, b]: [Cow<'_, Tensor>; 2]) -> Result<Tensor> {
    broadcast_shape(name, a.shape(), b.shape())?;
    apply(Op::Compare(comparison), [&a.detach(), &b.detach()])
}

fn choose(op: &'static str, mask: &Tensor, a: Side, b: Side) -> Result<Tensor> {
    if mask.dtype() != DType::Bool {
        bail!(
            DType,
            "{op}: expected a mask of bools, got {}; make one with a comparison",
            mask.dtype()
        );
    }
    let dtype = a.dtype().or(b.dtype()).unwrap_or(match (&a, &b) {
        (Side::Number(Value::Int(_)), Side::Number(Value::Int(_))) => DType::I64,
        _ => DType::F32,
    });
    let (a, b) = (a.into_tensor(op, dtype)?, b.into_tensor(op, dtype)?);
    broadcast_shape(
        op,
        &broadcast_shape(op, a.shape(), b.shape())?,
        mask.shape(),
    )?;
    apply(Op::Where, [&a, &b, mask])
}
