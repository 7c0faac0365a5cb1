//! The element types that kernels compute in.

use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

mod sealed {
    pub trait Sealed: bytemuck::Pod {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// `f32` or `f64`. This trait is sealed, and its hidden items are not part of the API.
pub trait Float:
    sealed::Sealed
    + Copy
    + Debug
    + Display
    + Default
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + 'static
{
    #[doc(hidden)]
    const ZERO: Self;
    #[doc(hidden)]
    const ONE: Self;
    #[doc(hidden)]
    const IS_F32: bool;

    #[doc(hidden)]
    fn narrowed(value: f64) -> Self;
    #[doc(hidden)]
    fn widened(self) -> f64;
    /// Carries an index in a float's bits, so that it can share a vector's lanes and masks.
    #[doc(hidden)]
    fn from_index_bits(index: u32) -> Self;
    #[doc(hidden)]
    fn to_index_bits(self) -> u32;
}

macro_rules! impl_float {
    ($float:ty, $bits:ty) => {
        impl Float for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const IS_F32: bool = size_of::<$float>() == 4;

            #[inline(always)]
            fn narrowed(value: f64) -> Self {
                value as $float
            }
            #[inline(always)]
            fn widened(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn from_index_bits(index: u32) -> Self {
                <$float>::from_bits(index as $bits)
            }
            #[inline(always)]
            fn to_index_bits(self) -> u32 {
                self.to_bits() as u32
            }
        }
    };
}

impl_float!(f32, u32);
impl_float!(f64, u64);
