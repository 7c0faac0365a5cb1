//! Arithmetic on two or three operands, with broadcasting.

use std::borrow::Cow;

use tl_simd::internal::{Binary, Ternary, Unary};

use super::operand::{IntoSide, Operand, Side, narrowed};
use super::power::{base_gradient, exponent_gradient};
use crate::autograd::{Backward, BackwardContext, Source, derivative, record_from};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::elementwise::{
    binary, binary_name, binary_owned, combine, ternary, unary_owned,
};
use crate::kernels::reduce::sum_to_shape;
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
    const OP: &str = "mul_add";
    let [a, b, c] = sides.map(|side| side.widened(OP, dtype));
    let operands = [a?, b?, c?];
    let sources = operands.each_ref().map(|x| Source::of(x));
    let factors = [1, 0].map(|other| {
        sources[1 - other]
            .is_some()
            .then(|| operands[other].detach())
    });
    let backward = derivative(OP, move |ctx, grad| {
        for (input, factor) in factors.iter().enumerate() {
            if let Some(factor) = factor {
                ctx.set_broadcast_grad(input, || binary(Binary::Mul, &grad, factor))?;
            }
        }
        ctx.set_broadcast_grad(2, || Ok(grad))
    });
    narrowed(
        record_from(backward, &sources, ternary(OP, Ternary::MulAdd, operands)?)?,
        dtype,
    )
}

/// Both sides are, or become, `dtype`.
pub(super) fn arithmetic(op: Binary, a: Side, b: Side, dtype: DType) -> Result<Tensor> {
    let (a, b) = (
        a.widened(binary_name(op), dtype)?,
        b.widened(binary_name(op), dtype)?,
    );
    let sources = [Source::of(&a), Source::of(&b)];
    let [a_needs, b_needs] = sources.each_ref().map(Source::is_some);
    let (save_a, save_b) = match op {
        Binary::Add | Binary::Sub => (false, false),
        Binary::Mul => (b_needs, a_needs),
        Binary::Div => (b_needs, a_needs || b_needs),
        Binary::Max | Binary::Min | Binary::Pow => (a_needs || b_needs, a_needs || b_needs),
    };
    // Saving comes first: it shares the storage, which keeps the kernel from overwriting it.
    let backward = ArithmeticBackward {
        op,
        a: save_a.then(|| a.detach()),
        b: save_b.then(|| b.detach()),
    };
    narrowed(record_from(backward, &sources, combine(op, a, b)?)?, dtype)
}

/// Holds only the operands that a wanted gradient reads.
struct ArithmeticBackward {
    op: Binary,
    a: Option<Tensor>,
    b: Option<Tensor>,
}

impl ArithmeticBackward {
    fn input_grad(&self, input: usize, grad: Tensor, shape: &[usize]) -> Result<Tensor> {
        let a = || self.a.as_ref().expect("forward saved the left operand");
        let b = || self.b.as_ref().expect("forward saved the right operand");
        let share = |grad, larger, smaller| {
            let operands = [
                Cow::Owned(grad),
                Cow::Borrowed(larger),
                Cow::Borrowed(smaller),
            ];
            ternary(self.name(), Ternary::MaxBackward, operands)
        };
        let grad = match (self.op, input) {
            (Binary::Add | Binary::Sub, _) => grad,
            (Binary::Mul, 0) => binary_owned(Binary::Mul, grad, b())?,
            (Binary::Mul, _) => binary_owned(Binary::Mul, grad, a())?,
            (Binary::Div, 0) => binary_owned(Binary::Div, grad, b())?,
            (Binary::Div, _) => {
                // Dividing twice, since b² can overflow where the gradient doesn't.
                let slope = binary_owned(Binary::Div, binary(Binary::Div, a(), b())?, b())?;
                binary_owned(Binary::Mul, slope, &grad)?
            }
            (Binary::Max, 0) | (Binary::Min, 1) => share(grad, a(), b())?,
            (Binary::Max | Binary::Min, _) => share(grad, b(), a())?,
            (Binary::Pow, 0) => base_gradient(&grad, a(), b())?,
            (Binary::Pow, _) => exponent_gradient(&grad, a(), b())?,
        };
        let grad = sum_to_shape(grad, shape)?;
        match (self.op, input) {
            (Binary::Sub | Binary::Div, 1) => unary_owned(Unary::Neg, grad),
            _ => Ok(grad),
        }
    }
}

impl Backward for ArithmeticBackward {
    fn name(&self) -> &'static str {
        binary_name(self.op)
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        // The last to use `grad` may overwrite it.
        let last = usize::from(ctx.needs_grad(1));
        if last == 1 && ctx.needs_grad(0) {
            ctx.set_grad(0, self.input_grad(0, grad.clone(), ctx.input_shape(0))?)?;
        }
        ctx.set_grad(last, self.input_grad(last, grad, ctx.input_shape(last))?)
    }
}
