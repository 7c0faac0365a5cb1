//! One set of vector operations over both float types and every instruction set.

use bytemuck::{Pod, cast};
use pulp::Simd;

use crate::Float;

/// The widest vector, in `f32` lanes.
pub(crate) const MAX_LANES: usize = 16;

/// The bytes in a cache line.
pub(crate) const CACHE_LINE: usize = 64;

/// An instruction set's vectors of `T`. Holding a value proves that the CPU has them.
pub(crate) trait Vectors<T: Float>: Copy {
    /// `LANES` values of `T`.
    type V: Pod;
    /// One truth value per lane.
    type Mask: Copy;
    const LANES: usize;
    /// How many vector registers a tile may plan with.
    const REGISTERS: usize;

    /// Runs `body` in a function of its own, compiled with this instruction set's features.
    fn outline<R>(self, body: impl FnOnce() -> R) -> R;
    /// The proof of AVX2, for shuffles that pulp has no portable form of.
    #[cfg(target_arch = "x86_64")]
    fn avx2(self) -> Option<pulp::x86::V3>;

    fn splat(self, value: T) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;
    /// `a * b + c`, rounded once where the CPU can.
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// `a * b + c`, rounded once everywhere: slow where the CPU can't.
    fn fused_mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    fn sqrt(self, a: Self::V) -> Self::V;
    fn abs(self, a: Self::V) -> Self::V;
    fn and(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor(self, a: Self::V, b: Self::V) -> Self::V;
    /// `if a > b { a } else { b }`, so `b` when either is NaN.
    fn max_or_second(self, a: Self::V, b: Self::V) -> Self::V;
    /// `if a < b { a } else { b }`, so `b` when either is NaN.
    fn min_or_second(self, a: Self::V, b: Self::V) -> Self::V;
    /// Shifts each lane's bits from the exponent's places into the lowest.
    fn shift_out_of_exponent(self, a: Self::V) -> Self::V;
    /// Shifts each lane's bits from the lowest places into the exponent's.
    fn shift_into_exponent(self, a: Self::V) -> Self::V;
    fn reduce_sum(self, a: Self::V) -> T;
    /// Unspecified if a lane is NaN.
    fn reduce_max(self, a: Self::V) -> T;

    /// Comparisons are false for NaN.
    fn less(self, a: Self::V, b: Self::V) -> Self::Mask;
    fn less_or_equal(self, a: Self::V, b: Self::V) -> Self::Mask;
    fn equal(self, a: Self::V, b: Self::V) -> Self::Mask;
    /// Where `a > b`, or `a` is NaN.
    fn greater_or_nan(self, a: Self::V, b: Self::V) -> Self::Mask;
    fn select(self, mask: Self::Mask, if_true: Self::V, if_false: Self::V) -> Self::V;

    /// Reads `count <= LANES` values, and zeros the other lanes.
    ///
    /// # Safety
    ///
    /// `from` must be valid for reading `count` values.
    unsafe fn read_first(self, from: *const T, count: usize) -> Self::V;

    /// Writes the first `count <= LANES` lanes.
    ///
    /// # Safety
    ///
    /// `to` must be valid for writing `count` values.
    unsafe fn write_first(self, to: *mut T, count: usize, value: Self::V);

    /// # Safety
    ///
    /// `from` must be valid for reading `LANES` values.
    #[inline(always)]
    unsafe fn read(self, from: *const T) -> Self::V {
        // SAFETY: the caller's promise; any bits are a valid vector.
        unsafe { from.cast::<Self::V>().read_unaligned() }
    }

    /// # Safety
    ///
    /// `to` must be valid for writing `LANES` values.
    #[inline(always)]
    unsafe fn write(self, to: *mut T, value: Self::V) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::V>().write_unaligned(value) }
    }

    /// The first `LANES` values of `from`; zeros stand in for any that it lacks.
    #[inline(always)]
    fn load(self, from: &[T]) -> Self::V {
        // SAFETY: either way, no more than `from.len()` values are read.
        unsafe {
            if from.len() >= Self::LANES {
                self.read(from.as_ptr())
            } else {
                self.read_first(from.as_ptr(), from.len())
            }
        }
    }

    /// Stores as many lanes as fit at the start of `to`.
    #[inline(always)]
    fn store(self, to: &mut [T], value: Self::V) {
        // SAFETY: either way, no more than `to.len()` values are written.
        unsafe {
            if to.len() >= Self::LANES {
                self.write(to.as_mut_ptr(), value);
            } else {
                self.write_first(to.as_mut_ptr(), to.len(), value);
            }
        }
    }

    #[inline(always)]
    fn zero(self) -> Self::V {
        self.splat(T::ZERO)
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self::V {
        self.splat(T::narrowed(value))
    }

    #[inline(always)]
    fn neg(self, a: Self::V) -> Self::V {
        self.xor(a, self.constant(-0.0))
    }

    /// True in the first `count` lanes.
    #[inline(always)]
    fn first_lanes(self, count: usize) -> Self::Mask {
        let numbers: [T; MAX_LANES] = std::array::from_fn(|lane| T::narrowed(lane as f64));
        self.less(self.load(&numbers), self.constant(f64::from(count as i32)))
    }

    /// A bit for each lane, from the lowest on, that is set unless the lane is zero.
    #[inline(always)]
    fn nonzero_lanes(self, a: Self::V) -> u64 {
        let vector = [a];
        #[cfg(target_arch = "x86_64")]
        if let Some(pulp::x86::V3 { avx, .. }) = self.avx2() {
            use std::arch::x86_64::{__m256, _CMP_NEQ_UQ};
            let mut bits = 0;
            for &half in bytemuck::cast_slice::<_, [f32; 8]>(&vector).iter().rev() {
                let half: __m256 = cast(half);
                let half_bits = if T::IS_F32 {
                    avx._mm256_movemask_ps(
                        avx._mm256_cmp_ps::<_CMP_NEQ_UQ>(half, avx._mm256_setzero_ps()),
                    )
                } else {
                    avx._mm256_movemask_pd(
                        avx._mm256_cmp_pd::<_CMP_NEQ_UQ>(cast(half), avx._mm256_setzero_pd()),
                    )
                };
                bits = bits << (32 / size_of::<T>()) | half_bits as u64;
            }
            return bits;
        }
        let lanes = bytemuck::cast_slice::<_, T>(&vector).iter().rev();
        lanes.fold(0, |bits, &lane| bits << 1 | u64::from(lane != T::ZERO))
    }

    /// The larger of each pair of lanes, or NaN if either is.
    #[inline(always)]
    fn max(self, a: Self::V, b: Self::V) -> Self::V {
        self.select(self.equal(a, a), self.max_or_second(a, b), a)
    }

    /// The smaller of each pair of lanes, or NaN if either is.
    #[inline(always)]
    fn min(self, a: Self::V, b: Self::V) -> Self::V {
        self.select(self.equal(a, a), self.min_or_second(a, b), a)
    }

    /// `max(a, 0)`, keeping NaN.
    #[inline(always)]
    fn relu(self, a: Self::V) -> Self::V {
        self.max_or_second(self.zero(), a)
    }

    /// `grad` where a ReLU that gave `output` lets it through, which includes NaN.
    #[inline(always)]
    fn relu_backward(self, grad: Self::V, output: Self::V) -> Self::V {
        self.select(self.less_or_equal(output, self.zero()), self.zero(), grad)
    }
}

/// Asks for `len` values to be brought into the cache. Any address will do, valid or not.
#[inline(always)]
pub(crate) fn prefetch<T>(start: *const T, len: usize) {
    for line in 0..(len * size_of::<T>()).div_ceil(CACHE_LINE) {
        let _address = start.cast::<i8>().wrapping_add(CACHE_LINE * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has this instruction, and it never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}

/// What differs between pulp's instruction sets.
pub(crate) trait Traits: Simd {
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

    #[inline(always)]
    fn is_x86(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.avx2().is_some();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}

impl Traits for pulp::Scalar128b {
    const PLAIN: bool = true;
}

impl Traits for pulp::Scalar256b {
    const PLAIN: bool = true;
}

impl Traits for pulp::Scalar512b {
    const PLAIN: bool = true;
}

#[cfg(target_arch = "aarch64")]
impl Traits for pulp::aarch64::Neon {}
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
impl Traits for pulp::wasm::Simd128 {}

#[cfg(target_arch = "x86_64")]
impl Traits for pulp::x86::V3 {
    #[inline(always)]
    fn avx2(self) -> Option<pulp::x86::V3> {
        Some(self)
    }
}

#[cfg(target_arch = "x86_64")]
impl Traits for pulp::x86::V4 {
    const FAST_MASKED_STORE: bool = true;

    #[inline(always)]
    fn avx2(self) -> Option<pulp::x86::V3> {
        Some(*self)
    }
}

/// A pulp instruction set with `REGISTERS` vector registers. `FUSED` says whether it multiplies and
/// adds in one instruction: on pulp's emulated vectors even `mul_add_e` is a library call per lane.
#[derive(Clone, Copy)]
pub(crate) struct Unit<S, const REGISTERS: usize, const FUSED: bool>(pub S);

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
    ($($name:ident($($arg:ident),*) -> $output:ty = $pulp:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: Self::V),*) -> $output {
            operation!(self.0.$pulp($($arg),*))
        }
    )*};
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
            type V = S::$vector;
            type Mask = S::$mask;
            const LANES: usize = S::$lanes;
            const REGISTERS: usize = REGISTERS;

            forward_to_pulp!($($plain)*);

            #[inline(never)]
            fn outline<R>(self, body: impl FnOnce() -> R) -> R {
                self.0.vectorize(body)
            }

            #[cfg(target_arch = "x86_64")]
            #[inline(always)]
            fn avx2(self) -> Option<pulp::x86::V3> {
                self.0.avx2()
            }

            #[inline(always)]
            fn splat(self, value: $float) -> Self::V {
                operation!(self.0.$splat(value))
            }

            #[inline(always)]
            fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
                if FUSED {
                    self.0.$mul_add_e(a, b, c)
                } else {
                    Vectors::<$float>::add(self, Vectors::<$float>::mul(self, a, b), c)
                }
            }

            #[inline(always)]
            fn max_or_second(self, a: Self::V, b: Self::V) -> Self::V {
                if self.0.is_x86() {
                    self.0.$max(a, b)
                } else {
                    Vectors::<$float>::select(self, Vectors::<$float>::less(self, b, a), a, b)
                }
            }

            #[inline(always)]
            fn min_or_second(self, a: Self::V, b: Self::V) -> Self::V {
                if self.0.is_x86() {
                    self.0.$min(a, b)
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
                operation!(self.0.$select(mask, if_true, if_false))
            }

            #[inline(always)]
            unsafe fn read_first(self, from: *const $float, count: usize) -> Self::V {
                operation!({
                    // `.mask().into()` drops pulp's jump table, whose call would spill every register.
                    let mask = self.0.$between(0, count as $bits).mask().into();
                    // SAFETY: the mask covers only the `count` values that the caller vouches for.
                    unsafe { self.0.$mask_load(mask, from) }
                })
            }

            #[inline(always)]
            unsafe fn write_first(self, to: *mut $float, count: usize, value: Self::V) {
                // SAFETY: both branches write only the `count` values that the caller vouches for.
                unsafe {
                    if S::FAST_MASKED_STORE {
                        let mask = self.0.$between(0, count as $bits).mask().into();
                        self.0.$mask_store(mask, to, value);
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
unsafe fn write_in_pieces<T: Float, V: Pod>(to: *mut T, count: usize, value: V) {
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
    add(a, b) -> Self::V = add_f32s;
    sub(a, b) -> Self::V = sub_f32s;
    mul(a, b) -> Self::V = mul_f32s;
    div(a, b) -> Self::V = div_f32s;
    fused_mul_add(a, b, c) -> Self::V = mul_add_f32s;
    sqrt(a) -> Self::V = sqrt_f32s;
    abs(a) -> Self::V = abs_f32s;
    and(a, b) -> Self::V = and_f32s;
    xor(a, b) -> Self::V = xor_f32s;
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
    add(a, b) -> Self::V = add_f64s;
    sub(a, b) -> Self::V = sub_f64s;
    mul(a, b) -> Self::V = mul_f64s;
    div(a, b) -> Self::V = div_f64s;
    fused_mul_add(a, b, c) -> Self::V = mul_add_f64s;
    sqrt(a) -> Self::V = sqrt_f64s;
    abs(a) -> Self::V = abs_f64s;
    and(a, b) -> Self::V = and_f64s;
    xor(a, b) -> Self::V = xor_f64s;
    reduce_max(a) -> f64 = reduce_max_f64s;
    reduce_sum(a) -> f64 = reduce_sum_f64s;
    less(a, b) -> Self::Mask = less_than_f64s;
    less_or_equal(a, b) -> Self::Mask = less_than_or_equal_f64s;
    equal(a, b) -> Self::Mask = equal_f64s;
);
