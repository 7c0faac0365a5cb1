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
