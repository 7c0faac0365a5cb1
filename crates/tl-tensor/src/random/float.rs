//! What sampling needs of `f32` and `f64`.
//!
//! The logarithm, sine and cosine are series in plain arithmetic without branches. So the compiler
//! vectorises loops over them, and they give the same bits everywhere, which the system's don't.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, TAU};

use crate::dtype::Real;

/// What π/2 exceeds its nearest `f64` by.
const FRAC_PI_2_REST: f64 = 6.123233995736766e-17;

pub(super) trait Sample: Real {
    /// A number from 0 up to, but not including, 1, made of the low bits of `word`.
    fn unit(word: u64) -> Self;

    /// The natural logarithm of a positive, normal number.
    fn logarithm(self) -> Self;

    /// The sine and cosine of an angle from 0 to 2π.
    fn sine_cosine(self) -> (Self, Self);

    /// Box and Muller's two independent standard normals, from two [units](Self::unit).
    fn normal_pair(for_radius: Self, for_angle: Self) -> [Self; 2];
}

/// The coefficients 1/first!, -1/(first + 2)!, 1/(first + 4)!, … for a `first` of 0 or 1.
const fn taylor<const N: usize>(first: usize) -> [f64; N] {
    let mut terms = [1.0; N];
    let mut i = 1;
    while i < N {
        let power = first + 2 * i;
        terms[i] = -terms[i - 1] / (power * (power - 1)) as f64;
        i += 1;
    }
    terms
}

/// The coefficients 2, 2/3, 2/5, … of ln((1 + s) / (1 - s)) in odd powers of s.
const fn log_series<const N: usize>() -> [f64; N] {
    let mut terms = [0.0; N];
    let mut i = 0;
    while i < N {
        terms[i] = 2.0 / (2 * i + 1) as f64;
        i += 1;
    }
    terms
}

#[inline(always)]
fn polynomial<T: Real, const N: usize>(x: T, terms: [f64; N]) -> T {
    let lower = terms[..N - 1].iter().rev();
    lower.fold(T::narrowed(terms[N - 1]), |sum, &term| {
        sum * x + T::narrowed(term)
    })
}

/// Each series stops where the next term would be below half of the last place.
macro_rules! impl_sample {
    ($float:ty, $bits:ty, $signed:ty, log_terms: $log:literal, angle_terms: $angle:literal) => {
        impl Sample for $float {
            #[inline(always)]
            fn unit(word: u64) -> Self {
                const STEPS: u64 = 1 << <$float>::MANTISSA_DIGITS;
                // Converting a signed integer is one instruction.
                (word % STEPS) as $signed as Self / STEPS as Self
            }

            #[inline(always)]
            fn logarithm(self) -> Self {
                const FRACTION: u32 = <$float>::MANTISSA_DIGITS - 1;
                const LOW: $bits = (FRAC_1_SQRT_2 as $float).to_bits();
                // Splits the number into 2^exponent · rest, with the rest from √½ to √2.
                let bits = self.to_bits() + (Self::to_bits(1.0) - LOW);
                let exponent = (bits >> FRACTION) as i32 - (Self::MAX_EXP - 1);
                let rest = Self::from_bits(bits % (1 << FRACTION) + LOW);
                let s = (rest - 1.0) / (rest + 1.0);
                exponent as Self * LN_2 as Self
                    + s * polynomial(s * s, const { log_series::<$log>() })
            }

            #[inline(always)]
            fn sine_cosine(self) -> (Self, Self) {
                // Adding this rounds to a whole number, which is left in the lowest bits.
                const ROUND: $float = 1.0 / <$float>::EPSILON;
                // π/2 in two parts, the first so short that its multiples up to 4 are exact.
                const HEAD: $float = <$float>::from_bits((FRAC_PI_2 as $float).to_bits() & !7);
                const TAIL: $float = (FRAC_PI_2 - HEAD as f64 + FRAC_PI_2_REST) as $float;
                let rounded = self * FRAC_2_PI as Self + ROUND;
                let (quarters, quadrant) = (rounded - ROUND, rounded.to_bits());
                let x = self - quarters * HEAD - quarters * TAIL;
                let sine = (x * polynomial(x * x, const { taylor::<$angle>(1) })).to_bits();
                let cosine = polynomial(x * x, const { taylor::<$angle>(0) }).to_bits();
                // Each quarter turn swaps the two, and negates the new cosine.
                let swap = (sine ^ cosine) & (quadrant & 1).wrapping_neg();
                let sign = |quadrant: $bits| (quadrant & 2) << (<$bits>::BITS - 2);
                (
                    Self::from_bits(sine ^ swap ^ sign(quadrant)),
                    Self::from_bits(cosine ^ swap ^ sign(quadrant.wrapping_add(1))),
                )
            }

            #[inline(always)]
            fn normal_pair(for_radius: Self, for_angle: Self) -> [Self; 2] {
                let radius = (-2.0 * (1.0 - for_radius).logarithm()).sqrt();
                let (sine, cosine) = (TAU as Self * for_angle).sine_cosine();
                [radius * cosine, radius * sine]
            }
        }
    };
}

impl_sample!(f32, u32, i32, log_terms: 5, angle_terms: 5);
impl_sample!(f64, u64, i64, log_terms: 10, angle_terms: 9);

#[cfg(test)]
mod tests {
    use super::*;

    fn series_match<T: Sample>(epsilon: f64) {
        let grid = (1..=100_000).map(|i| f64::from(i) / 1e5);
        for x in grid.chain((1..53).map(|i| 0.5f64.powi(i))) {
            let (x, angle) = (T::narrowed(x), T::narrowed(x * TAU));
            let log = x.widened().ln();
            assert!(
                (x.logarithm().widened() - log).abs() <= -3.0 * epsilon * log,
                "{x}"
            );
            let (sine, cosine) = angle.sine_cosine();
            assert!(
                (sine.widened() - angle.widened().sin()).abs() <= epsilon,
                "{angle}"
            );
            assert!(
                (cosine.widened() - angle.widened().cos()).abs() <= epsilon,
                "{angle}"
            );
        }
        let extreme = T::normal_pair(T::unit(u64::MAX), T::unit(0));
        assert!((5.0..9.0).contains(&extreme[0].widened()));
        assert_eq!(T::normal_pair(T::unit(0), T::unit(u64::MAX)), [T::ZERO; 2]);
    }

    #[test]
    fn series_match_the_standard_library() {
        series_match::<f32>(f32::EPSILON.into());
        series_match::<f64>(f64::EPSILON);
    }
}
