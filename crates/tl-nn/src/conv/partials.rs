//! Sums over the batch, in parts that threads can fill independently.

use tl_simd::internal::{Binary, Map, Operand, binary, transpose};
use tl_tensor::internal::{Real, data_mut, uninit};
use tl_tensor::{Result, Tensor};

use super::ConvShape;

/// Enough to keep 16 cores busy.
const PARTIALS: usize = 16;

/// A longer sum gets more partial sums, to keep its rounding error small, as far as they fit in
/// `MOST_VALUES`.
const MOST_TERMS: usize = 4096;
const MOST_VALUES: usize = 4 << 20;

/// Into how many partial sums of `len` values to cut `pieces` pieces that hold `terms` terms for each
/// value. Each gets at least `least_terms`, so that adding them up stays cheap beside computing them.
///
/// The count depends on the shape alone, which is what makes the bits the same on any machine
/// size. It is a power of two so that it divides evenly among the usual numbers of threads.
pub(super) fn count(len: usize, pieces: usize, terms: usize, least_terms: usize) -> usize {
    let most = PARTIALS.max((terms / MOST_TERMS).min(MOST_VALUES / len));
    1 << (terms / least_terms).min(pieces).clamp(1, most).ilog2()
}

/// Adds the later partial sums of `len` values each to the first, in a fixed order.
pub(super) fn add_up<T: Real>(mut partials: &mut [T], len: usize) {
    while partials.len() > PARTIALS * len {
        let half = partials.len() / 2;
        partials = fold(partials, half);
    }
    fold(partials, len);
}

/// Adds each later run of `len` values to the first, and returns that.
fn fold<T: Real>(values: &mut [T], len: usize) -> &mut [T] {
    let (total, later) = values.split_at_mut(len);
    if later.is_empty() {
        return total;
    }
    let share = len.div_ceil(tl_par::internal::task_count(later.len() / 4));
    tl_par::for_each(total.chunks_mut(share).enumerate(), |(index, total)| {
        for partial in later.chunks_exact(len) {
            let part = &partial[index * share..][..total.len()];
            binary(
                Binary::Add,
                &mut Map::flat([Operand::Output, Operand::Slice(part)], total),
            );
        }
    });
    total
}

/// The weight's gradient as a tensor, from channels-last `filters`.
pub(super) fn to_weight<T: Real>(shape: &ConvShape, filters: &[T]) -> Result<Tensor> {
    let (taps, inputs) = (shape.taps(), shape.group_inputs());
    let mut weight = uninit(&shape.weight(), T::DTYPE)?;
    let (len, values) = (shape.patch_len(), data_mut::<T>(&mut weight)?);
    if taps == 1 || inputs == 1 {
        values.copy_from_slice(filters);
    } else {
        let share = shape
            .out_channels
            .div_ceil(tl_par::internal::task_count(filters.len() / 2))
            * len;
        tl_par::for_each(
            values.chunks_mut(share).zip(filters.chunks(share)),
            |(to, from)| {
                for (to, from) in to.chunks_mut(len).zip(from.chunks(len)) {
                    transpose(from, inputs, to, taps, taps, inputs);
                }
            },
        );
    }
    Ok(weight)
}
