//! `+`, `-`, `*` and `/`: shorthand for the named methods that panics at the caller's line.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use tl_simd::internal::Binary;

use super::arithmetic::arithmetic;
use super::operand::{IntoSide, Operand};
use super::unary::negate;
use crate::error::Result;
use crate::tensor::Tensor;

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Nothing implements this. An operator on `f32` that requires it is never a candidate for `2.0 * x`,
/// and lets the compiler advise on `0.5f32 * x`.
///
/// ```compile_fail,E0277
/// # fn halve(x: &tl_tensor::Tensor) -> tl_tensor::Tensor {
/// 0.5f32 * x
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "a number on the left of a tensor must be an `f64`",
    label = "the left side is an `f32`",
    note = "write `f64::from(number) * &x`, or put the number on the right: `&x * number`",
    note = "either way, the result has the tensor's dtype"
)]
pub trait TakesF32OnTheLeft {}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        operator!($trait, $method, Tensor);
        operator!($trait, $method, &Tensor);
    };
    ($trait:ident, $method:ident, $tensor:ty) => {
        impl<R: Operand> $trait<R> for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: R) -> Tensor {
                let dtype = self.dtype();
                or_panic(arithmetic(
                    Binary::$trait,
                    self.into_side(),
                    other.into_side(),
                    dtype,
                ))
            }
        }

        // Only `f64` may stand on the left: with a second type, `(2.0 * x).relu()` wouldn't infer.
        impl $trait<$tensor> for f64 {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: $tensor) -> Tensor {
                let dtype = other.dtype();
                or_panic(arithmetic(
                    Binary::$trait,
                    self.into_side(),
                    other.into_side(),
                    dtype,
                ))
            }
        }

        #[doc(hidden)]
        impl $trait<$tensor> for f32
        where
            for<'a> &'a Tensor: TakesF32OnTheLeft,
        {
            type Output = Tensor;

            fn $method(self, other: $tensor) -> Tensor {
                <f64 as $trait<$tensor>>::$method(self.into(), other)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

macro_rules! assignment {
    ($($trait:ident $method:ident $named:ident),+) => {$(
        impl<R: Operand> $trait<R> for Tensor {
            #[track_caller]
            fn $method(&mut self, other: R) {
                or_panic(self.$named(other));
            }
        }
    )+};
}

assignment!(AddAssign add_assign add_, SubAssign sub_assign sub_, MulAssign mul_assign mul_, DivAssign div_assign div_);

impl Neg for Tensor {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        or_panic(negate(self))
    }
}

impl Neg for &Tensor {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        or_panic(self.try_neg())
    }
}
