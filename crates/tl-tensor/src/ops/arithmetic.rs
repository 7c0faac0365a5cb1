//! Addition, subtraction, multiplication and division, with broadcasting.

use std::borrow::Cow;

use tl_simd::internal::{Binary, Unary};

use crate::autograd::{Backward, BackwardContext, Source, record_from};
use crate::create::filled;
use crate::dtype::{DType, Element, not_real};
use crate::error::Result;
use crate::kernels::elementwise::{binary, binary_owned, combine, unary_owned};
use crate::kernels::reduce::sum_to_shape;
use crate::tensor::Tensor;

/// The right-hand side of arithmetic: a `Tensor`, a `&Tensor` or a number. This trait is sealed.
///
/// Tensors broadcast as in PyTorch, and must both be `f32` or both be `f64`. A number takes the
/// other side's dtype. A tensor passed by value may give its storage to the result.
pub trait Operand: IntoTensor {}

impl Operand for Tensor {}
impl Operand for &Tensor {}
impl<T: Element> Operand for T {}

/// The private half of [`Operand`].
pub trait IntoTensor {
    fn into_tensor<'a>(self, op: &str, dtype: DType) -> Result<Cow<'a, Tensor>>
    where
        Self: 'a;
}

impl IntoTensor for Tensor {
    fn into_tensor<'a>(self, _: &str, _: DType) -> Result<Cow<'a, Tensor>> {
        Ok(Cow::Owned(self))
    }
}

impl IntoTensor for &Tensor {
    fn into_tensor<'a>(self, _: &str, _: DType) -> Result<Cow<'a, Tensor>>
    where
        Self: 'a,
    {
        Ok(Cow::Borrowed(self))
    }
}

impl<T: Element> IntoTensor for T {
    fn into_tensor<'a>(self, op: &str, dtype: DType) -> Result<Cow<'a, Tensor>> {
        if !dtype.is_floating_point() {
            return Err(not_real(op, dtype));
        }
        filled(op, &[], self.into_value(), dtype).map(Cow::Owned)
    }
}

impl Tensor {
    /// `self + other`, returning the error at which the operator would panic.
    pub fn try_add(&self, other: impl Operand) -> Result<Tensor> {
        Arithmetic::Add.apply(self, other, self.dtype())
    }

    /// `self - other`, returning the error at which the operator would panic.
    pub fn try_sub(&self, other: impl Operand) -> Result<Tensor> {
        Arithmetic::Sub.apply(self, other, self.dtype())
    }

    /// `self * other`, element by element, returning the error at which the operator would panic.
    pub fn try_mul(&self, other: impl Operand) -> Result<Tensor> {
        Arithmetic::Mul.apply(self, other, self.dtype())
    }

    /// `self / other`, returning the error at which the operator would panic.
    pub fn try_div(&self, other: impl Operand) -> Result<Tensor> {
        Arithmetic::Div.apply(self, other, self.dtype())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

impl Arithmetic {
    /// Numbers among the operands become `dtype`.
    pub fn apply(self, a: impl Operand, b: impl Operand, dtype: DType) -> Result<Tensor> {
        self.on_tensors(
            a.into_tensor(self.name(), dtype)?,
            b.into_tensor(self.name(), dtype)?,
        )
    }

    fn on_tensors(self, a: Cow<Tensor>, b: Cow<Tensor>) -> Result<Tensor> {
        let sources = [Source::of(&a), Source::of(&b)];
        let [a_needs, b_needs] = sources.each_ref().map(Source::is_some);
        let (kernel, save_a, save_b) = match self {
            Self::Add => (Binary::Add, false, false),
            Self::Sub => (Binary::Sub, false, false),
            Self::Mul => (Binary::Mul, b_needs, a_needs),
            Self::Div => (Binary::Div, b_needs, a_needs || b_needs),
        };
        // Saving comes first: it shares the storage, which keeps the kernel from overwriting it.
        let op = ArithmeticBackward {
            op: self,
            a: save_a.then(|| a.detach()),
            b: save_b.then(|| b.detach()),
        };
        record_from(op, &sources, combine(kernel, a, b)?)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
        }
    }
}

/// Holds only the operands that a wanted gradient reads.
struct ArithmeticBackward {
    op: Arithmetic,
    a: Option<Tensor>,
    b: Option<Tensor>,
}

impl ArithmeticBackward {
    fn input_grad(&self, input: usize, grad: Tensor, shape: &[usize]) -> Result<Tensor> {
        let a = || self.a.as_ref().expect("forward saved the left operand");
        let b = || self.b.as_ref().expect("forward saved the right operand");
        let (grad, negative) = match (self.op, input) {
            (Arithmetic::Add, _) => (grad, false),
            (Arithmetic::Sub, _) => (grad, input == 1),
            (Arithmetic::Mul, _) => (
                binary_owned(Binary::Mul, grad, if input == 0 { b() } else { a() })?,
                false,
            ),
            (Arithmetic::Div, 0) => (binary_owned(Binary::Div, grad, b())?, false),
            (Arithmetic::Div, _) => {
                // Dividing twice, since b² can overflow where the gradient doesn't.
                let slope = binary_owned(Binary::Div, binary(Binary::Div, a(), b())?, b())?;
                (binary_owned(Binary::Mul, slope, &grad)?, true)
            }
        };
        let grad = sum_to_shape(grad, shape)?;
        if negative {
            unary_owned(Unary::Neg, grad)
        } else {
            Ok(grad)
        }
    }
}

impl Backward for ArithmeticBackward {
    fn name(&self) -> &'static str {
        self.op.name()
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
