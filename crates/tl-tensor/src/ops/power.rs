//! Powers.

use tl_kernels::internal::{Binary, Unary};

use super::operand::{Operand, Side};
use super::unary::apply_unary;
use crate::dtype::{Value, not_float};
use crate::error::Result;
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
            true => apply_unary(Unary::Square, self),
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
        2.0 => apply_unary(Unary::Square, base),
        0.5 => apply_unary(Unary::Sqrt, base),
        -0.5 => apply_unary(Unary::Rsqrt, base),
        n if n.fract() == 0.0 && n.abs() <= MAX_MULTIPLIED => {
            apply_unary(Unary::Powi(n as i32), base)
        }
        _ => base.with(Binary::Pow, exponent),
    }
}
