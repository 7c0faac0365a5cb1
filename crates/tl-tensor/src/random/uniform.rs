//! Evenly distributed floats and integers.

use half::{bf16, f16};
use rand_core::Rng as _;

use super::float::Sample;
use super::{BLOCK, Rng, Stream, drawn_as, fill_in_parts};
use crate::create::create;
use crate::dtype::{DType, Element, Value, with_element};
use crate::error::{Result, bail};
use crate::internal::with_real;
use crate::tensor::{Tensor, data, data_mut};

impl Tensor {
    /// Uniform floats from 0 up to, but not including, 1.
    pub fn rand(shape: impl AsRef<[usize]>, dtype: DType, rng: &mut Rng) -> Result<Tensor> {
        uniform("rand", shape.as_ref(), 0.0, 1.0, dtype, rng)
    }

    /// [`rand`](Self::rand) with this tensor's shape and dtype.
    pub fn rand_like(&self, rng: &mut Rng) -> Result<Tensor> {
        uniform("rand_like", self.shape(), 0.0, 1.0, self.dtype(), rng)
    }

    /// Uniform floats from `low` up to, but not including, `high`.
    ///
    /// `f16` and `bf16` are drawn in `f32` and rounded, and still never reach `high`.
    pub fn uniform(
        shape: impl AsRef<[usize]>,
        low: f64,
        high: f64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        uniform("uniform", shape.as_ref(), low, high, dtype, rng)
    }

    /// Uniform whole numbers from `low` up to, but not including, `high`.
    ///
    /// Any `dtype` will do that holds every one of them exactly.
    ///
    /// ```
    /// # use tl_tensor::{DType, Rng, Tensor};
    /// let dice = Tensor::randint([5], 1, 7, DType::I64, &mut Rng::torch(0))?;
    /// assert_eq!(dice.to_vec::<i64>()?, [3, 4, 6, 1, 2]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn randint(
        shape: impl AsRef<[usize]>,
        low: i64,
        high: i64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        randint(shape.as_ref(), low, high, dtype, rng)
    }
}

pub(super) fn uniform(
    op: &str,
    shape: &[usize],
    low: f64,
    high: f64,
    dtype: DType,
    rng: &mut Rng,
) -> Result<Tensor> {
    let drawn = drawn_as(op, dtype)?;
    let (start, end) = (low as f32, high as f32);
    let finite = match dtype {
        DType::F64 => (high - low).is_finite(),
        DType::F16 => [start, end].iter().all(|&x| f16::from_f32(x).is_finite()),
        DType::BF16
            if [start, end]
                .iter()
                .any(|&x| bf16::from_f32(x).is_infinite()) =>
        {
            false
        }
        _ => (end - start).is_finite(),
    };
    if !(low <= high && finite) {
        bail!(
            InvalidArgument,
            "{op}: expected low <= high, a finite distance apart in {dtype}, got {low:?} and {high:?}"
        );
    }
    let mut tensor = create(op, shape, drawn, false)?;
    with_real!(op, drawn, T => data_mut::<T>(&mut tensor).map(|values| fill(values, low, high, rng)))?;
    match dtype {
        DType::F16 => rounded(op, &tensor, [start, end], f16::from_f32),
        DType::BF16 => rounded(op, &tensor, [start, end], bf16::from_f32),
        _ => Ok(tensor),
    }
}

fn fill<T: Sample>(values: &mut [T], low: f64, high: f64, rng: &mut Rng) {
    let bounds = [low, high].map(T::narrowed);
    match &mut rng.0 {
        Stream::Pcg(pcg) => fill_in_parts(
            pcg,
            values,
            |len| len,
            5,
            |pcg, part| {
                stretch(part, bounds, || T::unit(pcg.next_u64()));
            },
        ),
        Stream::Torch(twister) => stretch(values, bounds, || twister.next_unit()),
    }
}

#[inline]
fn stretch<T: Sample>(values: &mut [T], [start, end]: [T; 2], mut unit: impl FnMut() -> T) {
    let [mut units, spans, starts] = [T::ZERO, end - start, start].map(|x| [x; BLOCK]);
    for block in values.chunks_mut(BLOCK) {
        let len = block.len();
        units[..len].fill_with(&mut unit);
        // PyTorch fuses this multiply-add, and wraps a value that was rounded up to the end.
        tl_simd::fma(&units[..len], &spans[..len], &starts[..len], block)
            .expect("the lengths are equal");
        for value in block {
            *value = if *value == end { start } else { *value };
        }
    }
}

/// Narrows `f32` draws to a half type, wrapping those that are rounded up to the end.
fn rounded<H: Element>(
    op: &str,
    drawn: &Tensor,
    bounds: [f32; 2],
    round: impl Fn(f32) -> H,
) -> Result<Tensor> {
    let [start, end] = bounds.map(&round);
    let mut tensor = create(op, drawn.shape(), H::DTYPE, false)?;
    for (slot, &value) in data_mut(&mut tensor)?.iter_mut().zip(data::<f32>(drawn)?) {
        let value = round(value);
        *slot = if value == end { start } else { value };
    }
    Ok(tensor)
}

fn randint(shape: &[usize], low: i64, high: i64, dtype: DType, rng: &mut Rng) -> Result<Tensor> {
    if low >= high {
        bail!(
            InvalidArgument,
            "randint: expected low < high, got {low} and {high}"
        );
    }
    let gapless = |digits: u32| (-1 << digits, 1 << digits);
    let (least, most) = match dtype {
        DType::Bool => (0, 1),
        DType::U8 => (0, u8::MAX.into()),
        DType::U32 => (0, u32::MAX.into()),
        DType::I32 => (i32::MIN.into(), i32::MAX.into()),
        DType::I64 => (i64::MIN, i64::MAX),
        DType::F16 => gapless(f16::MANTISSA_DIGITS),
        DType::BF16 => gapless(bf16::MANTISSA_DIGITS),
        DType::F32 => gapless(f32::MANTISSA_DIGITS),
        _ => gapless(f64::MANTISSA_DIGITS),
    };
    if low < least || high - 1 > most {
        bail!(
            InvalidArgument,
            "randint: {dtype} holds every whole number from {least} to {most}, but {low} to {} were asked for",
            high - 1
        );
    }
    let mut tensor = create("randint", shape, dtype, false)?;
    with_element!(dtype, T => fill_whole::<T>(data_mut(&mut tensor)?, low, high.abs_diff(low), rng));
    Ok(tensor)
}

fn fill_whole<T: Element>(values: &mut [T], low: i64, count: u64, rng: &mut Rng) {
    let value = |offset| T::from_value(Value::Int(low.wrapping_add_unsigned(offset)));
    match &mut rng.0 {
        // The high half of a product spares a division.
        Stream::Pcg(pcg) => fill_in_parts(
            pcg,
            values,
            |len| len,
            5,
            |pcg, part| {
                part.fill_with(|| {
                    value(((u128::from(pcg.next_u64()) * u128::from(count)) >> 64) as u64)
                });
            },
        ),
        Stream::Torch(twister) if count < super::TWO_WORDS_FROM as u64 => {
            values.fill_with(|| value((twister.next_word() % count as u32).into()));
        }
        Stream::Torch(twister) => values.fill_with(|| value(twister.next_two_words() % count)),
    }
}
