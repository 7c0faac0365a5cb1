//! Lets a `&Param` stand wherever a `&Tensor` does in arithmetic.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tl_tensor::internal::{IntoSide, Side, TakesF32OnTheLeft};
use tl_tensor::{Operand, Tensor};

use crate::Param;

impl Operand for &Param {}

impl IntoSide for &Param {
    fn into_side<'a>(self) -> Side<'a>
    where
        Self: 'a,
    {
        (&**self).into_side()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<R: Operand> $trait<R> for &Param {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: R) -> Tensor {
                <&Tensor>::$method(self, other)
            }
        }

        impl $trait<&Param> for f64 {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: &Param) -> Tensor {
                self.$method(&**other)
            }
        }

        #[doc(hidden)]
        impl $trait<&Param> for f32
        where
            for<'a> &'a Tensor: TakesF32OnTheLeft,
        {
            type Output = Tensor;

            fn $method(self, other: &Param) -> Tensor {
                f64::from(self).$method(other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Param {
    type Output = Tensor;

    #[track_caller]
    fn neg(self) -> Tensor {
        -&**self
    }
}
