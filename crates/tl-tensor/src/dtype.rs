//! Element types, at compile time.

use std::fmt::{Debug, Display};

use bytemuck::{CheckedBitPattern, NoUninit};
use half::{bf16, f16};
pub use tl_kernels::DType;

use crate::error::{Error, Result, bail, error};

/// A Rust type that a tensor can hold: one for each [`DType`]. This trait is sealed.
pub trait Element: Copy + Debug + Display + PartialOrd + Send + Sync + 'static + Stored {
    /// The dtype of a tensor of this type.
    const DTYPE: DType;
}

/// The element types that have tuned kernels.
pub trait Real: Element + tl_simd::Float {}

impl Real for f32 {}
impl Real for f64 {}

/// Any element, held exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Int(i64),
    Float(f64),
}

impl Value {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// False if an integer `dtype` would turn the value into an unrelated one.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let range = match dtype {
            DType::U8 => 0..=u8::MAX.into(),
            DType::U32 => 0..=u32::MAX.into(),
            DType::I32 => i32::MIN.into()..=i32::MAX.into(),
            DType::I64 => i128::from(i64::MIN)..=i64::MAX.into(),
            _ => return true,
        };
        match self {
            Self::Int(value) => range.contains(&value.into()),
            Self::Float(value) => !value.is_nan() && range.contains(&(value as i128)),
        }
    }

    /// Refuses a value that doesn't [fit](Self::fits).
    pub(crate) fn check_fits(self, op: &str, dtype: DType) -> Result<()> {
        match self {
            _ if self.fits(dtype) => Ok(()),
            Self::Int(value) => bail!(InvalidArgument, "{op}: {value} doesn't fit in {dtype}"),
            Self::Float(value) => bail!(InvalidArgument, "{op}: {value:?} doesn't fit in {dtype}"),
        }
    }
}

/// The private half of [`Element`]. Unnameable outside this crate, which seals it.
pub trait Stored: NoUninit + CheckedBitPattern {
    fn into_value(self) -> Value;

    /// Converts as PyTorch's casts do.
    fn from_value(value: Value) -> Self;

    /// `None` for `bool`, for which not every byte is valid.
    fn writable_bytes(elements: &mut [Self]) -> Option<&mut [u8]>;
}

macro_rules! element {
    ($type:ty, $dtype:ident, $variant:ident, |$int:ident| $from_int:expr, |$float:ident| $from_float:expr, $bytes:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $type {
            #[inline]
            fn into_value(self) -> Value {
                Value::$variant(self.into())
            }

            #[inline]
            fn from_value(value: Value) -> Self {
                match value {
                    Value::Int($int) => $from_int,
                    Value::Float($float) => $from_float,
                }
            }

            fn writable_bytes(elements: &mut [Self]) -> Option<&mut [u8]> {
                $bytes(elements)
            }
        }
    };
}

fn bytes_of<T: bytemuck::Pod>(elements: &mut [T]) -> Option<&mut [u8]> {
    Some(bytemuck::cast_slice_mut(elements))
}

/// Narrows so that rounding again, to a half type, gives what rounding `x` once would.
///
/// `half`'s own conversions from `f64` lose low bits first, and can miss by one place.
#[inline]
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(towards_zero | 1)
}

element! { bool, Bool, Int, |i| i != 0, |x| x != 0.0, |_| None }
element! { u8, U8, Int, |i| i as u8, |x| x as i64 as u8, bytes_of }
element! { u32, U32, Int, |i| i as u32, |x| x as i64 as u32, bytes_of }
element! { i32, I32, Int, |i| i as i32, |x| x as i32, bytes_of }
element! { i64, I64, Int, |i| i, |x| x as i64, bytes_of }
element! { f16, F16, Float, |i| f16::from_f32(i as f32), |x| f16::from_f32(round_to_odd(x)), bytes_of }
element! { bf16, BF16, Float, |i| bf16::from_f32(i as f32), |x| bf16::from_f32(round_to_odd(x)), bytes_of }
element! { f32, F32, Float, |i| i as f32, |x| x as f32, bytes_of }
element! { f64, F64, Float, |i| i as f64, |x| x, bytes_of }

/// Evaluates `$body` with `$T` naming the element type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_element!(@arms $dtype, $T, $body,
            Bool bool, U8 u8, U32 u32, I32 i32, I64 i64, F16 half::f16, BF16 half::bf16, F32 f32, F64 f64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })+
            other => unreachable!("{other} has no element type"),
        }
    };
}

pub(crate) use with_element;

/// Evaluates `$body`, a `Result`, with `$T` naming `f32` or `f64`. Any other dtype is an error.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_real {
    ($op:expr, $dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::DType::F64 => {
                type $T = f64;
                $body
            }
            other => Err($crate::internal::not_real($op, other)),
        }
    };
}

/// The error for a dtype that has no kernels.
#[cold]
pub fn not_real(op: &str, dtype: DType) -> Error {
    error!(
        DType,
        "{op}: expected f32 or f64, got {dtype}; convert with `to_dtype`"
    )
}

/// The error for integers or bools where any floating-point dtype would do.
#[cold]
pub fn not_float(op: &str, dtype: DType) -> Error {
    error!(
        DType,
        "{op}: expected a floating-point dtype, got {dtype}; convert with `to_dtype`"
    )
}
