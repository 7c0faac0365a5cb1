//! Long sums, in parts that threads can fill independently.

use tl_simd::Float;
use tl_simd::internal::{Binary, Map, MapInput, binary};

use crate::parallel::for_each_part;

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
pub(crate) fn count(len: usize, pieces: usize, terms: usize, least_terms: usize) -> usize {
    let most = PARTIALS.max((terms / MOST_TERMS).min(MOST_VALUES / len));
    1 << (terms / least_terms).min(pieces).clamp(1, most).ilog2()
}

/// Adds the later partial sums of `len` values each to the first, in a fixed order.
pub(crate) fn add_up<T: Float>(mut partials: &mut [T], len: usize) {
    while partials.len() > PARTIALS * len {
        let half = partials.len() / 2;
        partials = fold(partials, half);
    }
    fold(partials, len);
}

/// Adds each later run of `len` values to the first, and returns that.
fn fold<T: Float>(values: &mut [T], len: usize) -> &mut [T] {
    let (total, later) = values.split_at_mut(len);
    if later.is_empty() {
        return total;
    }
    for_each_part(total, 1, (later.len() / len).div_ceil(4), |start, total| {
        for partial in later.chunks_exact(len) {
            let part = &partial[start..][..total.len()];
            binary(
                Binary::Add,
                &mut Map::flat([MapInput::Output, MapInput::Slice(part)], total),
            );
        }
    });
    total
}
