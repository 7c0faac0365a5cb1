//! `+`, `-`, `*` and `/`: shorthand for the `try_` methods that panics at the caller's line.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::arithmetic::{Arithmetic, Operand};
use super::unary::negate;
use crate::error::Result;
use crate::tensor::Tensor;

#[track_caller]
fn or_panic(result: Result<Tensor>) -> Tensor {
    match result {
        Ok(tensor) => tensor,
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
                or_panic(Arithmetic::$trait.apply(self, other, dtype))
            }
        }

        // Only `f64` may stand on the left: with a second type, `(2.0 * x).relu()` wouldn't infer.
        impl $trait<$tensor> for f64 {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: $tensor) -> Tensor {
                let dtype = other.dtype();
                or_panic(Arithmetic::$trait.apply(self, other, dtype))
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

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
