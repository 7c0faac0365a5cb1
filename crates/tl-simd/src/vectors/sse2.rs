//! The portable unit on x86-64, every one of which has SSE2.
//!
//! pulp's lowest real instruction set needs more than that, and its emulated one takes twice as long to compile.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Vectors;
use crate::Isa;

#[derive(Clone, Copy)]
pub(crate) struct Sse2;

/// Methods that are one intrinsic each.
macro_rules! forward {
    ($($name:ident($($arg:ident),*) = $intrinsic:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: Self::V),*) -> Self::V {
            // SAFETY: every x86-64 has SSE2.
            unsafe { $intrinsic($($arg),*) }
        }
    )*};
}

macro_rules! impl_vectors {
    (
        $float:ty, $lanes:literal, $vector:ty,
        $splat:ident $shift_left:ident $shift_right:ident $and_not:ident $or:ident $is_unordered:ident,
        $($forwarded:tt)*
    ) => {
        impl Vectors<$float> for Sse2 {
            type V = $vector;
            type Mask = $vector;
            const ISA: Isa = Isa::Portable;
            const LANES: usize = $lanes;
            const REGISTERS: usize = 16;

            forward!($($forwarded)*);

            #[inline(always)]
            fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
                body()
            }

            #[inline(always)]
            fn avx2(self) -> Option<pulp::x86::V3> {
                None
            }

            #[inline(always)]
            fn avx512(self) -> Option<pulp::x86::V4> {
                None
            }

            #[inline(always)]
            fn splat(self, value: $float) -> Self::V {
                // SAFETY: every x86-64 has SSE2.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
                Vectors::<$float>::add(self, Vectors::<$float>::mul(self, a, b), c)
            }

            #[inline(never)]
            fn fused_mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
                let [a, b, c]: [[$float; $lanes]; 3] = cast([a, b, c]);
                cast(std::array::from_fn::<_, $lanes, _>(|lane| a[lane].mul_add(b[lane], c[lane])))
            }

            #[inline(always)]
            fn abs(self, a: Self::V) -> Self::V {
                // SAFETY: every x86-64 has SSE2.
                unsafe { $and_not($splat(-0.0), a) }
            }

            #[inline(always)]
            fn shift_out_of_exponent(self, a: Self::V) -> Self::V {
                // SAFETY: every x86-64 has SSE2.
                cast(unsafe { $shift_right::<{ <$float>::MANTISSA_DIGITS as i32 - 1 }>(cast(a)) })
            }

            #[inline(always)]
            fn shift_into_exponent(self, a: Self::V) -> Self::V {
                // SAFETY: every x86-64 has SSE2.
                cast(unsafe { $shift_left::<{ <$float>::MANTISSA_DIGITS as i32 - 1 }>(cast(a)) })
            }

            #[inline]
            fn reduce_sum(self, a: Self::V) -> $float {
                cast::<_, [$float; $lanes]>(a).into_iter().sum()
            }

            #[inline]
            fn reduce_max(self, a: Self::V) -> $float {
                cast::<_, [$float; $lanes]>(a).into_iter().fold(<$float>::NEG_INFINITY, <$float>::max)
            }

            #[inline(always)]
            fn greater_or_nan(self, a: Self::V, b: Self::V) -> Self::V {
                // SAFETY: every x86-64 has SSE2.
                unsafe { $or(Vectors::<$float>::less(self, b, a), $is_unordered(a, a)) }
            }

            #[inline(always)]
            fn select(self, mask: Self::V, if_true: Self::V, if_false: Self::V) -> Self::V {
                // SAFETY: every x86-64 has SSE2.
                unsafe { $or(Vectors::<$float>::and(self, mask, if_true), $and_not(mask, if_false)) }
            }

            #[inline(never)]
            unsafe fn read_first(self, from: *const $float, count: usize) -> Self::V {
                // SAFETY: only the `count` values that the caller vouches for are read.
                let lane = |lane| if lane < count { unsafe { *from.add(lane) } } else { 0.0 };
                cast(std::array::from_fn::<_, $lanes, _>(lane))
            }

            #[inline(never)]
            unsafe fn write_first(self, to: *mut $float, count: usize, value: Self::V) {
                // SAFETY: the caller's promise.
                unsafe { super::unit::write_in_pieces(to, count, value) }
            }
        }
    };
}

impl_vectors!(
    f32, 4, __m128,
    _mm_set1_ps _mm_slli_epi32 _mm_srli_epi32 _mm_andnot_ps _mm_or_ps _mm_cmpunord_ps,
    add(a, b) = _mm_add_ps;
    sub(a, b) = _mm_sub_ps;
    mul(a, b) = _mm_mul_ps;
    div(a, b) = _mm_div_ps;
    sqrt(a) = _mm_sqrt_ps;
    and(a, b) = _mm_and_ps;
    xor(a, b) = _mm_xor_ps;
    max_or_second(a, b) = _mm_max_ps;
    min_or_second(a, b) = _mm_min_ps;
    less(a, b) = _mm_cmplt_ps;
    less_or_equal(a, b) = _mm_cmple_ps;
    equal(a, b) = _mm_cmpeq_ps;
);

impl_vectors!(
    f64, 2, __m128d,
    _mm_set1_pd _mm_slli_epi64 _mm_srli_epi64 _mm_andnot_pd _mm_or_pd _mm_cmpunord_pd,
    add(a, b) = _mm_add_pd;
    sub(a, b) = _mm_sub_pd;
    mul(a, b) = _mm_mul_pd;
    div(a, b) = _mm_div_pd;
    sqrt(a) = _mm_sqrt_pd;
    and(a, b) = _mm_and_pd;
    xor(a, b) = _mm_xor_pd;
    max_or_second(a, b) = _mm_max_pd;
    min_or_second(a, b) = _mm_min_pd;
    less(a, b) = _mm_cmplt_pd;
    less_or_equal(a, b) = _mm_cmple_pd;
    equal(a, b) = _mm_cmpeq_pd;
);
