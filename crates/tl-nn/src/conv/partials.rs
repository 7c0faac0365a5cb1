//! Sums over the batch, in parts that threads can fill independently.

use tl_simd::internal::{Binary, Operand, binary};
use tl_tensor::internal::Real;

/// Enough to keep 16 cores busy.
const MOST_PARTIALS: usize = 16;

/// Into how many partial sums to cut `pieces` pieces that hold `terms` terms for each weight.
/// Each gets at least `least_terms`, so that adding them up stays cheap beside computing them.
///
/// The count depends on the shape alone, which is what makes the bits the same on any machine
/// size. It is a power of two so that it divides evenly among the usual numbers of threads.
pub(super) fn count(pieces: usize, terms: usize, least_terms: usize) -> usize {
    1 << (terms / least_terms)
        .min(pieces)
        .clamp(1, MOST_PARTIALS)
        .ilog2()
}

/// Adds the later partial sums of `len` values each to the first, in order.
pub(super) fn add_up<T: Real>(partials: &mut [T], len: usize) {
    let (total, later) = partials.split_at_mut(len);
    if later.is_empty() {
        return;
    }
    let share = len.div_ceil(tl_par::internal::task_count(later.len() / 4));
    tl_par::for_each(total.chunks_mut(share).enumerate(), |(index, total)| {
        for partial in later.chunks_exact(len) {
            let part = &partial[index * share..][..total.len()];
            binary(Binary::Add, Operand::Output, Operand::Slice(part), total);
        }
    });
}
