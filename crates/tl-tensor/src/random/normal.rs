//! Normally distributed floats.

use rand_core::Rng as _;
use rand_pcg::Pcg64Mcg;

use super::float::Sample;
use super::twister::Twister;
use super::{BLOCK, Rng, Stream, drawn_as, fill_in_parts};
use crate::create::create;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::internal::with_real;
use crate::tensor::{Tensor, data_mut};

/// PyTorch turns uniforms into normals this many at a time.
const GROUP: usize = 16;

impl Tensor {
    /// Normal floats with mean 0 and standard deviation 1.
    ///
    /// ```
    /// # use tl_tensor::{DType, Rng, Tensor};
    /// let noise = Tensor::randn([3], DType::F32, &mut Rng::torch(0))?;
    /// assert_eq!(noise.to_vec::<f32>()?, [1.5409961, -0.2934289, -2.1787894]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn randn(shape: impl AsRef<[usize]>, dtype: DType, rng: &mut Rng) -> Result<Tensor> {
        normal("randn", shape.as_ref(), 0.0, 1.0, dtype, rng)
    }

    /// [`randn`](Self::randn) with this tensor's shape and dtype.
    pub fn randn_like(&self, rng: &mut Rng) -> Result<Tensor> {
        normal("randn_like", self.shape(), 0.0, 1.0, self.dtype(), rng)
    }

    /// Normal floats with this `mean` and the standard deviation `std`.
    ///
    /// `f16` and `bf16` are drawn in `f32` and rounded.
    pub fn normal(
        shape: impl AsRef<[usize]>,
        mean: f64,
        std: f64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        normal("normal", shape.as_ref(), mean, std, dtype, rng)
    }
}

pub(super) fn normal(
    op: &str,
    shape: &[usize],
    mean: f64,
    std: f64,
    dtype: DType,
    rng: &mut Rng,
) -> Result<Tensor> {
    let drawn = drawn_as(op, dtype)?;
    if !(mean.is_finite() && std.is_finite() && std >= 0.0) {
        bail!(
            InvalidArgument,
            "{op}: expected a finite mean and a finite std of 0 or more, got {mean:?} and {std:?}"
        );
    }
    let mut tensor = create(op, shape, drawn, false)?;
    with_real!(op, drawn, T => {
        let values = data_mut::<T>(&mut tensor)?;
        match &mut rng.0 {
            Stream::Pcg(pcg) => fill_from_pcg(values, mean, std, pcg),
            Stream::Torch(twister) if values.len() < GROUP => {
                values.fill_with(|| (next_normal(twister) * std + mean) as T);
            }
            Stream::Torch(twister) => fill_in_groups(values, mean, std, dtype != drawn, twister),
        }
        Ok(())
    })?;
    tensor.to_dtype(dtype)
}

/// Neighbours form a pair, which takes one word in `f32` and two in `f64`.
fn fill_from_pcg<T: Sample>(values: &mut [T], mean: f64, std: f64, pcg: &mut Pcg64Mcg) {
    let (mean, std) = (T::narrowed(mean), T::narrowed(std));
    let words = |len: usize| len.div_ceil(2) * size_of::<T>() / 4;
    fill_in_parts(pcg, values, words, 2 * size_of::<T>(), |pcg, part| {
        let [mut firsts, mut seconds] = [[T::ZERO; BLOCK / 2]; 2];
        for block in part.chunks_mut(BLOCK) {
            let pairs = block.len().div_ceil(2);
            // Separate loops, since only the second can be vectorised.
            for (first, second) in firsts[..pairs].iter_mut().zip(&mut seconds) {
                let word = pcg.next_u64();
                *first = T::unit(word);
                *second = T::unit(if T::IS_F32 {
                    word >> 32
                } else {
                    pcg.next_u64()
                });
            }
            for (first, second) in firsts[..pairs].iter_mut().zip(&mut seconds) {
                let [a, b] = T::normal_pair(*first, *second);
                (*first, *second) = (a * std + mean, b * std + mean);
            }
            let (whole, odd) = block.as_chunks_mut();
            for (pair, (&first, &second)) in whole.iter_mut().zip(firsts.iter().zip(&seconds)) {
                *pair = [first, second];
            }
            odd.fill(firsts[pairs - 1]);
        }
    });
}

/// PyTorch's rule for short tensors: pairs in `f64`, whose second half waits for the next call.
fn next_normal(twister: &mut Twister) -> f64 {
    twister.spare_normal.take().unwrap_or_else(|| {
        let for_angle = twister.next_unit();
        let [normal, spare] = f64::normal_pair(twister.next_unit(), for_angle);
        twister.spare_normal = Some(spare);
        normal
    })
}

/// PyTorch's rule for a whole group or more. `for_half` says that the values will be narrowed.
fn fill_in_groups<T: Sample>(
    values: &mut [T],
    mean: f64,
    std: f64,
    for_half: bool,
    twister: &mut Twister,
) {
    let (mean, std) = (T::narrowed(mean), T::narrowed(std));
    let draw = |group: &mut [T; GROUP], twister: &mut Twister| {
        group.fill_with(|| twister.next_unit());
        for i in 0..GROUP / 2 {
            let [a, b] = T::normal_pair(group[i], group[i + GROUP / 2]);
            (group[i], group[i + GROUP / 2]) = (a * std + mean, b * std + mean);
        }
    };
    let (groups, tail) = values.as_chunks_mut();
    groups.iter_mut().for_each(|group| draw(group, twister));
    if tail.is_empty() {
        return;
    }
    // PyTorch draws for the tail, except in the half types, and then draws the last 16 anew.
    if !for_half {
        tail.fill_with(|| twister.next_unit());
    }
    if let Some(last) = values.last_chunk_mut() {
        draw(last, twister);
    }
}
