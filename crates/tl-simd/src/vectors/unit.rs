//! `Vectors` for each of pulp's instruction sets.

use bytemuck::{Pod, cast};
use pulp::Simd;

use super::{MAX_LANES, Vectors};
use crate::{Float, Isa};

/// What differs between pulp's instruction sets.
pub(crate) trait Traits: Simd {
    /// What holds a vector of `f64`. The compiler may keep the two fields of pulp's 128-bit type in a
    /// register each, and a tile's sums then spill.
    #[cfg(any(target_arch = "aarch64", target_arch = "wasm32"))]
    type Doubles: Pod;

    const ISA: Isa;
    /// Whether a masked store is one cheap instruction. AVX2's takes a dozen cycles on AMD.
    const FAST_MASKED_STORE: bool = false;
    /// Whether its operations are loops over the lanes, which need no CPU feature.
    const PLAIN: bool = false;

    /// Runs one operation of a `PLAIN` set. Not forcing this inline has the compiler simplify the
    /// operation once and not at each use, which makes this crate several times quicker to build.
    #[inline]
    fn apart<R>(operation: impl FnOnce() -> R) -> R {
        operation()
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn avx2(self) -> Option<pulp::x86::V3> {
        None
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn avx512(self) -> Option<pulp::x86::V4> {
        None
    }

    #[inline(always)]
    fn is_x86(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.avx2().is_some();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}

macro_rules! impl_plain {
    ($($set:ty),*) => {$(
        impl Traits for $set {
            #[cfg(any(target_arch = "aarch64", target_arch = "wasm32"))]
            type Doubles = Self::f64s;
            const ISA: Isa = Isa::Portable;
            const PLAIN: bool = true;
        }
    )*};
}
impl_plain!(pulp::Scalar128b, pulp::Scalar256b, pulp::Scalar512b);

#[cfg(target_arch = "aarch64")]
impl Traits for pulp::aarch64::Neon {
    type Doubles = std::arch::aarch64::float64x2_t;
    const ISA: Isa = Isa::Neon;
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
impl Traits for pulp::wasm::Simd128 {
    type Doubles = std::arch::wasm32::v128;
    const ISA: Isa = Isa::Simd128;
}

#[cfg(target_arch = "x86_64")]
impl Traits for pulp::x86::V3 {
    const ISA: Isa = Isa::Avx2;

    #[inline(always)]
    fn avx2(self) -> Option<pulp::x86::V3> {
        Some(self)
    }
}

#[cfg(target_arch = "x86_64")]
impl Traits for pulp::x86::V4 {
    const ISA: Isa = Isa::Avx512;
    const FAST_MASKED_STORE: bool = true;

    #[inline(always)]
    fn avx2(self) -> Option<pulp::x86::V3> {
        Some(*self)
    }

    #[inline(always)]
    fn avx512(self) -> Option<pulp::x86::V4> {
        Some(self)
    }
}

/// A pulp instruction set with `REGISTERS` vector registers. `FUSED` says whether it multiplies and
/// adds in one instruction: on pulp's emulated vectors even `mul_add_e` is a library call per lane.
#[derive(Clone, Copy)]
pub(crate) struct Unit<S, const REGISTERS: usize, const FUSED: bool>(pub S);

/// Converts between pulp's vector and the type that holds it.
#[cfg(any(target_arch = "aarch64", target_arch = "wasm32"))]
macro_rules! recast {
    (type f64s) => {
        S::Doubles
    };
    (type $vector:ident) => {
        S::$vector
    };
    ($vector:expr) => {
        cast($vector)
    };
}

#[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
macro_rules! recast {
    (type $vector:ident) => {
        S::$vector
    };
    ($vector:expr) => {
        $vector
    };
}

/// An expression that calls pulp's instruction set `S`.
macro_rules! operation {
    ($body:expr) => {
        if S::PLAIN {
            S::apart(
                #[inline(always)]
                move || $body,
            )
        } else {
            $body
        }
    };
}

macro_rules! forward_to_pulp {
    ($($name:ident($($arg:ident),*) $(-> $output:ty)? = $pulp:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: Self::V),*) -> forward_to_pulp!(@type $($output)?) {
            let result = operation!(self.0.$pulp($(recast!($arg)),*));
            forward_to_pulp!(@value result $($output)?)
        }
    )*};
    (@type) => { Self::V };
    (@type $output:ty) => { $output };
    (@value $result:ident) => { recast!($result) };
    (@value $result:ident $output:ty) => { $result };
}

macro_rules! impl_vectors {
    (
        $float:ty, $bits:ty, $vector:ident, $mask:ident, $lanes:ident,
        $splat:ident $select:ident $max:ident $min:ident $mul_add_e:ident
        $or:ident $not:ident $between:ident $mask_load:ident $mask_store:ident, $($plain:tt)*
    ) => {
        impl<S: Traits, const REGISTERS: usize, const FUSED: bool> Vectors<$float>
            for Unit<S, REGISTERS, FUSED>
        {
            type V = recast!(type $vector);
            type Mask = S::$mask;
            const ISA: Isa = S::ISA;
            const LANES: usize = S::$lanes;
            const REGISTERS: usize = REGISTERS;

            forward_to_pulp!($($plain)*);

            #[inline(always)]
            fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
                self.0.vectorize(body)
            }

            #[cfg(target_arch = "x86_64")]
            #[inline(always)]
            fn avx2(self) -> Option<pulp::x86::V3> {
                self.0.avx2()
            }

            #[cfg(target_arch = "x86_64")]
            #[inline(always)]
            fn avx512(self) -> Option<pulp::x86::V4> {
                self.0.avx512()
            }

            #[inline(always)]
            fn splat(self, value: $float) -> Self::V {
                operation!(recast!(self.0.$splat(value)))
            }

            #[inline(always)]
            fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
                if FUSED {
                    recast!(self.0.$mul_add_e(recast!(a), recast!(b), recast!(c)))
                } else {
                    Vectors::<$float>::add(self, Vectors::<$float>::mul(self, a, b), c)
                }
            }

            #[inline(always)]
            fn max_or_second(self, a: Self::V, b: Self::V) -> Self::V {
                if self.0.is_x86() {
                    recast!(self.0.$max(recast!(a), recast!(b)))
                } else {
                    Vectors::<$float>::select(self, Vectors::<$float>::less(self, b, a), a, b)
                }
            }

            #[inline(always)]
            fn min_or_second(self, a: Self::V, b: Self::V) -> Self::V {
                if self.0.is_x86() {
                    recast!(self.0.$min(recast!(a), recast!(b)))
                } else {
                    Vectors::<$float>::select(self, Vectors::<$float>::less(self, a, b), a, b)
                }
            }

            #[inline(always)]
            fn shift_out_of_exponent(self, a: Self::V) -> Self::V {
                let mut shifted = [a];
                for lane in bytemuck::cast_slice_mut::<Self::V, $bits>(&mut shifted) {
                    *lane >>= <$float>::MANTISSA_DIGITS - 1;
                }
                cast(shifted)
            }

            #[inline(always)]
            fn shift_into_exponent(self, a: Self::V) -> Self::V {
                // pulp has no 64-bit shift; the compiler makes one instruction of this loop.
                let mut shifted = [a];
                for lane in bytemuck::cast_slice_mut::<Self::V, $bits>(&mut shifted) {
                    *lane <<= <$float>::MANTISSA_DIGITS - 1;
                }
                cast(shifted)
            }

            #[inline(always)]
            fn greater_or_nan(self, a: Self::V, b: Self::V) -> Self::Mask {
                let is_number = Vectors::<$float>::equal(self, a, a);
                let is_greater = Vectors::<$float>::less(self, b, a);
                operation!(self.0.$or(is_greater, self.0.$not(is_number)))
            }

            #[inline(always)]
            fn select(self, mask: Self::Mask, if_true: Self::V, if_false: Self::V) -> Self::V {
                operation!(recast!(self.0.$select(mask, recast!(if_true), recast!(if_false))))
            }

            #[inline(always)]
            unsafe fn read_first(self, from: *const $float, count: usize) -> Self::V {
                operation!({
                    // `.mask().into()` drops pulp's jump table, whose call would spill every register.
                    let mask = self.0.$between(0, count as $bits).mask().into();
                    // SAFETY: the mask covers only the `count` values that the caller vouches for.
                    let values = unsafe { self.0.$mask_load(mask, from) };
                    recast!(values)
                })
            }

            #[inline(always)]
            unsafe fn write_first(self, to: *mut $float, count: usize, value: Self::V) {
                // SAFETY: both branches write only the `count` values that the caller vouches for.
                unsafe {
                    if S::FAST_MASKED_STORE {
                        let mask = self.0.$between(0, count as $bits).mask().into();
                        self.0.$mask_store(mask, to, recast!(value));
                    } else {
                        operation!(write_in_pieces(to, count, value));
                    }
                }
            }
        }
    };
}

/// Writes the first `count` lanes with one store per set bit of `count`.
///
/// # Safety
///
/// `to` must be valid for writing `count` values, and `value` must hold at least as many.
#[inline(always)]
pub(super) unsafe fn write_in_pieces<T: Float, V: Pod>(to: *mut T, count: usize, value: V) {
    let from = (&raw const value).cast::<T>();
    let mut done = 0;
    for piece in [MAX_LANES, 8, 4, 2, 1] {
        if piece <= size_of::<V>() / size_of::<T>() && count & piece != 0 {
            // SAFETY: the pieces add up to `count`.
            unsafe { to.add(done).copy_from_nonoverlapping(from.add(done), piece) };
            done += piece;
        }
    }
}

impl_vectors!(
    f32, u32, f32s, m32s, F32_LANES,
    splat_f32s select_f32s max_f32s min_f32s mul_add_e_f32s
    or_m32s not_m32s mask_between_m32s mask_load_ptr_f32s mask_store_ptr_f32s,
    add(a, b) = add_f32s;
    sub(a, b) = sub_f32s;
    mul(a, b) = mul_f32s;
    div(a, b) = div_f32s;
    fused_mul_add(a, b, c) = mul_add_f32s;
    sqrt(a) = sqrt_f32s;
    abs(a) = abs_f32s;
    and(a, b) = and_f32s;
    xor(a, b) = xor_f32s;
    reduce_max(a) -> f32 = reduce_max_f32s;
    reduce_sum(a) -> f32 = reduce_sum_f32s;
    less(a, b) -> Self::Mask = less_than_f32s;
    less_or_equal(a, b) -> Self::Mask = less_than_or_equal_f32s;
    equal(a, b) -> Self::Mask = equal_f32s;
);

impl_vectors!(
    f64, u64, f64s, m64s, F64_LANES,
    splat_f64s select_f64s max_f64s min_f64s mul_add_e_f64s
    or_m64s not_m64s mask_between_m64s mask_load_ptr_f64s mask_store_ptr_f64s,
    add(a, b) = add_f64s;
    sub(a, b) = sub_f64s;
    mul(a, b) = mul_f64s;
    div(a, b) = div_f64s;
    fused_mul_add(a, b, c) = mul_add_f64s;
    sqrt(a) = sqrt_f64s;
    abs(a) = abs_f64s;
    and(a, b) = and_f64s;
    xor(a, b) = xor_f64s;
    reduce_max(a) -> f64 = reduce_max_f64s;
    reduce_sum(a) -> f64 = reduce_sum_f64s;
    less(a, b) -> Self::Mask = less_than_f64s;
    less_or_equal(a, b) -> Self::Mask = less_than_or_equal_f64s;
    equal(a, b) -> Self::Mask = equal_f64s;
);
