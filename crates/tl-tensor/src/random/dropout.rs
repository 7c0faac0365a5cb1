//! The random mask of dropout.

use rand_core::Rng as _;

use super::{BLOCK, Rng, Stream, fill_in_parts};
use crate::create::{create, filled};
use crate::dtype::{DType, Real, Value};
use crate::error::{Result, bail};
use crate::internal::with_real;
use crate::tensor::{Tensor, data_mut};

/// A contiguous `f32` or `f64` tensor whose elements are `scale` with probability `keep`, else 0.
///
/// As in PyTorch's dropout, a `keep` of 0 or 1 draws nothing.
pub fn dropout_mask(
    shape: &[usize],
    keep: f64,
    scale: f64,
    dtype: DType,
    rng: &mut Rng,
) -> Result<Tensor> {
    if !(0.0..=1.0).contains(&keep) {
        bail!(
            InvalidArgument,
            "dropout: expected a probability of keeping from 0 to 1, got {keep:?}"
        );
    }
    with_real!("dropout", dtype, T => {
        if keep == 0.0 || keep == 1.0 {
            let value = if keep == 0.0 { 0.0 } else { scale };
            return filled("dropout", shape, Value::Float(value), dtype);
        }
        let mut mask = create("dropout", shape, dtype, false)?;
        fill::<T>(data_mut(&mut mask)?, keep, scale, rng);
        Ok(mask)
    })
}

fn fill<T: Real>(mask: &mut [T], keep: f64, scale: f64, rng: &mut Rng) {
    let scale = T::narrowed(scale);
    match &mut rng.0 {
        Stream::Pcg(pcg) => {
            let limit = (keep * (1u64 << 32) as f64) as u32;
            fill_in_parts(
                pcg,
                mask,
                |len| len.div_ceil(2),
                3,
                |pcg, part| {
                    let mut halves = [[0u32; 2]; BLOCK / 2];
                    for block in part.chunks_mut(BLOCK) {
                        halves[..block.len().div_ceil(2)].fill_with(|| {
                            let word = pcg.next_u64();
                            [word as u32, (word >> 32) as u32]
                        });
                        // A loop of its own is vectorised, and so has no branch to mispredict.
                        for (slot, &half) in block.iter_mut().zip(halves.as_flattened()) {
                            *slot = if half < limit { scale } else { T::ZERO };
                        }
                    }
                },
            );
        }
        Stream::Torch(twister) => {
            mask.fill_with(|| [T::ZERO, scale][usize::from(twister.next_unit::<f64>() < keep)]);
        }
    }
}
