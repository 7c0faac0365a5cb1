//! Conversions that the compiler doesn't vectorise by itself.

use crate::Float;
use crate::dispatch::vectorized;

/// Writes `narrow` of each value's whole part. False, with the output unspecified, unless all of
/// them fit an i32.
#[inline]
pub fn truncate_small<T: Float, D>(
    values: &[T],
    output: &mut [D],
    narrow: impl Fn(i32) -> D,
) -> bool {
    let limit = T::narrowed(-f64::from(i32::MIN));
    vectorized(
        #[inline(always)]
        || {
            let mut all_fit = true;
            for (slot, &x) in output.iter_mut().zip(values) {
                let fits = (x < limit) & (x > -limit);
                all_fit &= fits;
                let x = if fits { x } else { T::ZERO }.widened();
                // SAFETY: `x` is within the range of an i32, and is an f32 exactly if `T` is one.
                *slot = narrow(unsafe {
                    match T::IS_F32 {
                        true => (x as f32).to_int_unchecked(),
                        false => x.to_int_unchecked(),
                    }
                });
            }
            all_fit
        },
    )
}

/// Converts the bits of f16 values, as far as this CPU can do so with vectors, and returns how far.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn widen_halves(halves: &[u16], output: &mut [f32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if f16c::is_present() {
        // SAFETY: the CPU has the features.
        return unsafe { f16c::widen(halves, output) };
    }
    0
}

/// The reverse of [`widen_halves`], to the nearest.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn narrow_to_halves(values: &[f32], output: &mut [u16]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if f16c::is_present() {
        // SAFETY: the CPU has the features.
        return unsafe { f16c::narrow(values, output) };
    }
    0
}

#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;

    pub fn is_present() -> bool {
        is_x86_feature_detected!("avx") && is_x86_feature_detected!("f16c")
    }

    #[target_feature(enable = "avx,f16c")]
    pub fn widen(halves: &[u16], output: &mut [f32]) -> usize {
        for (to, from) in output
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip(halves.as_chunks::<8>().0)
        {
            *to = cast(_mm256_cvtph_ps(cast(*from)));
        }
        halves.len().min(output.len()) / 8 * 8
    }

    #[target_feature(enable = "avx,f16c")]
    pub fn narrow(values: &[f32], output: &mut [u16]) -> usize {
        for (to, from) in output
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip(values.as_chunks::<8>().0)
        {
            *to = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(*from)));
        }
        values.len().min(output.len()) / 8 * 8
    }
}
