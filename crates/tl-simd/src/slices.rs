//! The public whole-slice functions.

use std::fmt;

use crate::Float;
use crate::elementwise::MapInput::{Scalar, Slice};
use crate::elementwise::{Binary, Map, Ternary, binary, ternary};
use crate::reduce::pairwise_sum;

/// Slices that had to be equally long were not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LengthError {
    function: &'static str,
    expected: usize,
    argument: &'static str,
    found: usize,
}

impl fmt::Display for LengthError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: `a` has {} elements but `{}` has {}",
            self.function, self.expected, self.argument, self.found
        )
    }
}

impl std::error::Error for LengthError {}

fn check_lengths<T>(
    function: &'static str,
    a: &[T],
    others: &[(&'static str, &[T])],
) -> Result<(), LengthError> {
    match others.iter().find(|(_, other)| other.len() != a.len()) {
        None => Ok(()),
        Some(&(argument, other)) => Err(LengthError {
            function,
            expected: a.len(),
            argument,
            found: other.len(),
        }),
    }
}

/// The sum of all elements, added pairwise so that long slices stay accurate. Zero if empty.
pub fn sum<T: Float>(a: &[T]) -> T {
    pairwise_sum(a, None)
}

/// `Σ a[i] * b[i]`, added pairwise. Fails if the lengths differ.
pub fn dot<T: Float>(a: &[T], b: &[T]) -> Result<T, LengthError> {
    check_lengths("dot", a, &[("b", b)])?;
    Ok(pairwise_sum(a, Some(b)))
}

/// `out[i] = a[i] + b[i]`. Fails, writing nothing, if the lengths differ.
pub fn add<T: Float>(a: &[T], b: &[T], out: &mut [T]) -> Result<(), LengthError> {
    check_lengths("add", a, &[("b", b), ("out", out)])?;
    binary(Binary::Add, &mut Map::flat([Slice(a), Slice(b)], out));
    Ok(())
}

/// `out[i] = max(a[i], b[i])`, NaN if either is. Fails, writing nothing, if the lengths differ.
#[doc(alias = "max")]
pub fn maximum<T: Float>(a: &[T], b: &[T], out: &mut [T]) -> Result<(), LengthError> {
    check_lengths("maximum", a, &[("b", b), ("out", out)])?;
    binary(Binary::Max, &mut Map::flat([Slice(a), Slice(b)], out));
    Ok(())
}

/// `out[i] = a[i] * factor`. Fails, writing nothing, if the lengths differ.
#[doc(alias = "scale")]
pub fn mul_scalar<T: Float>(a: &[T], factor: T, out: &mut [T]) -> Result<(), LengthError> {
    check_lengths("mul_scalar", a, &[("out", out)])?;
    binary(Binary::Mul, &mut Map::flat([Slice(a), Scalar(factor)], out));
    Ok(())
}

/// `out[i] = a[i] * b[i] + c[i]`, rounded once. Fails, writing nothing, if the lengths differ.
pub fn fma<T: Float>(a: &[T], b: &[T], c: &[T], out: &mut [T]) -> Result<(), LengthError> {
    check_lengths("fma", a, &[("b", b), ("c", c), ("out", out)])?;
    ternary(
        Ternary::MulAdd,
        &mut Map::flat([Slice(a), Slice(b), Slice(c)], out),
    );
    Ok(())
}
