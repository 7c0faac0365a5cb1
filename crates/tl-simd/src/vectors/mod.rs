//! One set of vector operations over both float types and every instruction set.

#[cfg(target_arch = "x86_64")]
mod sse2;
mod unit;

use bytemuck::Pod;

use crate::{Float, Isa};
pub(crate) use unit::Unit;

/// The unit for a CPU that has none of the others.
#[cfg(target_arch = "x86_64")]
pub(crate) const PORTABLE_UNIT: sse2::Sse2 = sse2::Sse2;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) const PORTABLE_UNIT: Unit<pulp::Scalar128b, 16, false> = Unit(pulp::Scalar128b);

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
    const ISA: Isa;
    const LANES: usize;
    /// Whether special cases get code of their own. On the portable unit they gain too little to repay compiling them.
    const IS_TUNED: bool = !matches!(Self::ISA, Isa::Portable);
    /// How many vector registers a tile may plan with.
    const REGISTERS: usize;

    /// Runs `body` with this instruction set's features.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;
    /// The proof of AVX2, for shuffles that pulp has no portable form of.
    #[cfg(target_arch = "x86_64")]
    fn avx2(self) -> Option<pulp::x86::V3>;
    /// The proof of AVX-512, likewise.
    #[cfg(target_arch = "x86_64")]
    fn avx512(self) -> Option<pulp::x86::V4>;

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

            use bytemuck::cast;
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

/// As [`prefetch`], for one cache line that isn't needed soon enough to take room in L1.
#[inline(always)]
pub(crate) fn prefetch_to_l2(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has this instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}
