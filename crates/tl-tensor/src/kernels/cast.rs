//! Conversion between dtypes.

use bytemuck::checked::{cast_slice, cast_slice_mut};

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tl_simd::internal::{narrow_to_halves, truncate_small, vectorized, widen_halves};

use crate::dtype::{DType, Element, Real, Value, with_element};
use crate::error::Result;
use crate::tensor::Tensor;
use tl_kernels::internal::{GRAIN, Layout, task_count};

/// The values as `dtype`, untracked.
pub(crate) fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.detach());
    }
    let input = tensor.dense()?;
    let mut output =
        Tensor::to_overwrite(Layout::dense(input.shape(), &input.layout.order()), dtype)?;
    let (src, dst) = (input.dense_bytes(), output.dense_bytes_mut());
    // Bools are read and written as bytes, which need no check.
    let from = if input.dtype() == DType::Bool {
        DType::U8
    } else {
        input.dtype()
    };
    match (from, dtype) {
        (from, DType::Bool) => {
            with_element!(from, S => in_parts(src, dst, each(|x: S| u8::from(convert::<S, bool>(x)))))
        }
        (DType::F16, DType::F32) => in_parts(src, dst, |src: &[f16], dst| {
            let done = widen_halves(src.reinterpret_cast(), dst);
            src[done..].convert_to_f32_slice(&mut dst[done..]);
        }),
        (DType::F32, DType::F16) => in_parts(src, dst, |src, dst: &mut [f16]| {
            let done = narrow_to_halves(src, dst.reinterpret_cast_mut());
            dst[done..].convert_from_f32_slice(&src[done..]);
        }),
        (DType::BF16, DType::F32) => in_parts(
            src,
            dst,
            each(|x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16)),
        ),
        (DType::F32, DType::BF16) => in_parts(src, dst, each(to_bf16)),
        (DType::F32, DType::U8) => in_parts(src, dst, truncate::<f32, u8>),
        (DType::F32, DType::I32) => in_parts(src, dst, truncate::<f32, i32>),
        (DType::F32, DType::I64) => in_parts(src, dst, truncate::<f32, i64>),
        (DType::F64, DType::I32) => in_parts(src, dst, truncate::<f64, i32>),
        (from, to) => with_element!(from, S => with_element!(to, D => {
            in_parts(src, dst, each(convert::<S, D>))
        })),
    }
    Ok(output)
}

/// Half types as `f32`, in which they are computed, and any other as it is.
pub fn widened(tensor: &Tensor) -> Result<Tensor> {
    match tensor.dtype() {
        DType::F16 | DType::BF16 => cast(tensor, DType::F32),
        _ => Ok(tensor.detach()),
    }
}

/// Whether `dtype` is f16 or bf16.
#[inline]
pub fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// `half`'s own conversion has branches.
#[inline(always)]
fn to_bf16(x: f32) -> bf16 {
    let bits = x.to_bits();
    let to_nearest_even = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    let quiet_nan = bits | 1 << 22;
    bf16::from_bits(
        (std::hint::select_unpredictable(x.is_nan(), quiet_nan, to_nearest_even) >> 16) as u16,
    )
}

/// The detour through `Value` folds away.
#[inline(always)]
fn convert<S: Element, D: Element>(x: S) -> D {
    D::from_value(x.into_value())
}

fn truncate<S: Real, D: Element>(src: &[S], dst: &mut [D]) {
    if !truncate_small(src, dst, |whole| D::from_value(Value::Int(whole.into()))) {
        each(convert::<S, D>)(src, dst);
    }
}

fn each<S: Copy, D>(convert: impl Fn(S) -> D + Copy) -> impl Fn(&[S], &mut [D]) {
    move |src, dst| {
        vectorized(
            #[inline(always)]
            || {
                dst.iter_mut()
                    .zip(src)
                    .for_each(|(slot, &x)| *slot = convert(x))
            },
        );
    }
}

fn in_parts<S: Element, D: Element>(
    src: &[u8],
    dst: &mut [u8],
    convert: impl Fn(&[S], &mut [D]) + Sync,
) {
    // On bytes, so that the parallel loop is compiled once and not for each pair of types.
    fn run(dst: &mut [u8], size: usize, convert: &(dyn Fn(usize, &mut [u8]) + Sync)) {
        let len = dst.len() / size;
        let share = len.div_ceil(task_count(len)).max(1).next_multiple_of(GRAIN);
        tl_par::for_each(dst.chunks_mut(share * size).enumerate(), |(i, part)| {
            convert(i * share, part)
        });
    }
    run(dst, size_of::<D>(), &|start, part| {
        let part = cast_slice_mut(part);
        convert(
            cast_slice(&src[start * size_of::<S>()..][..part.len() * size_of::<S>()]),
            part,
        );
    });
}
