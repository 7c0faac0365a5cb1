//! Powers.

use tl_simd::internal::{Binary, Unary};

use super::operand::{Operand, Side};
use super::unary::apply;
use crate::autograd::{derivative, record};
use crate::dtype::{Value, not_float};
use crate::error::Result;
use crate::kernels::elementwise::{binary, binary_owned};
use crate::tensor::Tensor;

/// Whole exponents up to this are multiplied out, which is quicker, and exact where that is possible.
const MAX_MULTIPLIED: f64 = 16.0;

impl Tensor {
    /// Raises each floating-point element to a power, which may be a number or a tensor.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[4.0f32, 9.0], [2])?;
    /// assert_eq!(x.pow(2)?.to_vec::<f32>()?, [16.0, 81.0]);
    /// assert_eq!(x.pow(0.5)?.to_vec::<f32>()?, [2.0, 3.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn pow(&self, exponent: impl Operand) -> Result<Tensor> {
        power(self, exponent.into_side())
    }

    /// `self * self`, for integers too.
    pub fn square(&self) -> Result<Tensor> {
        match self.dtype().is_floating_point() {
            true => apply(Unary::Square, self),
            false => self.try_mul(self).map_err(|error| error.within("square")),
        }
    }
}

fn power(base: &Tensor, exponent: Side) -> Result<Tensor> {
    if !base.dtype().is_floating_point() {
        return Err(not_float("pow", base.dtype()));
    }
    let number = match exponent {
        Side::Number(Value::Int(n)) => n as f64,
        Side::Number(Value::Float(x)) => x,
        Side::Tensor(_) => f64::NAN,
    };
    match number {
        0.0 => {
            let flat = derivative("pow", |ctx, grad| ctx.set_grad(0, grad.zeros_like()?));
            record(flat, &[base], base.ones_like()?)
        }
        2.0 => apply(Unary::Square, base),
        0.5 => apply(Unary::Sqrt, base),
        -0.5 => apply(Unary::Rsqrt, base),
        n if n.fract() == 0.0 && n.abs() <= MAX_MULTIPLIED => apply(Unary::Powi(n as i32), base),
        _ => base.with(Binary::Pow, exponent),
    }
}

/// x⁰ is flat, even at x = 0.
pub(super) fn base_gradient(grad: &Tensor, base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let lowered = exponent.try_sub(1)?.masked_fill(&exponent.eq(0)?, 0)?;
    let slope = binary_owned(Binary::Mul, binary(Binary::Pow, base, &lowered)?, exponent)?;
    binary_owned(Binary::Mul, slope, grad)
}

/// As in PyTorch, 0ʸ is flat for y of 0 or more.
pub(super) fn exponent_gradient(grad: &Tensor, base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let slope = binary_owned(
        Binary::Mul,
        binary(Binary::Pow, base, exponent)?,
        &base.log()?,
    )?;
    let flat = base.eq(0)?.logical_and(&exponent.ge(0)?)?;
    binary_owned(Binary::Mul, slope.masked_fill(&flat, 0)?, grad)
}
