//! Passes over one row of values, a vector at a time.

use std::ops::Range;

use crate::Float;
use crate::vectors::Vectors;

/// Independent running values, which hide an addition's latency.
const CHAINS: usize = 4;

/// Values that are added up lane by lane, before their total moves to an f64.
const RUN: usize = 4096;

/// Calls `f` with the positions of each vector of a row. The last may have fewer.
#[inline(always)]
pub(crate) fn for_each_vector<T: Float, V: Vectors<T>>(
    _: V,
    len: usize,
    mut f: impl FnMut(Range<usize>),
) {
    let mut at = 0;
    while at + V::LANES <= len {
        f(at..at + V::LANES);
        at += V::LANES;
    }
    if at < len {
        f(at..len);
    }
}

/// The sums over a row of each of the `terms` at a vector's positions.
#[inline(always)]
pub(crate) fn sums<T: Float, V: Vectors<T>, const N: usize>(
    v: V,
    len: usize,
    mut terms: impl FnMut(Range<usize>) -> [V::V; N],
) -> [f64; N] {
    let (mut totals, mut at) = ([0.0; N], 0);
    while at < len {
        let end = len.min(at + RUN);
        let mut chains = [[v.zero(); N]; CHAINS];
        while at + CHAINS * V::LANES <= end {
            for chain in &mut chains {
                for (sum, term) in chain.iter_mut().zip(terms(at..at + V::LANES)) {
                    *sum = v.add(*sum, term);
                }
                at += V::LANES;
            }
        }
        while at < end {
            let count = V::LANES.min(end - at);
            for (sum, term) in chains[0].iter_mut().zip(terms(at..at + count)) {
                *sum = v.add(*sum, v.select(v.first_lanes(count), term, v.zero()));
            }
            at += count;
        }
        for (i, total) in totals.iter_mut().enumerate() {
            let pairs = (
                v.add(chains[0][i], chains[1][i]),
                v.add(chains[2][i], chains[3][i]),
            );
            *total += v.reduce_sum(v.add(pairs.0, pairs.1)).widened();
        }
    }
    totals
}

/// Folds a row that isn't empty into one vector, by an `op` to which repeated values don't matter.
#[inline(always)]
pub(crate) fn fold_lanes<T: Float, V: Vectors<T>>(
    v: V,
    row: &[T],
    op: impl Fn(V::V, V::V) -> V::V,
) -> V::V {
    let Some(last) = row.len().checked_sub(V::LANES) else {
        return v.select(v.first_lanes(row.len()), v.load(row), v.splat(row[0]));
    };
    let mut folded = v.load(&row[last..]);
    let blocks = row[..].chunks_exact(CHAINS * V::LANES);
    for values in blocks.remainder().chunks_exact(V::LANES) {
        folded = op(folded, v.load(values));
    }
    for block in blocks {
        let first = op(v.load(block), v.load(&block[V::LANES..]));
        let second = op(
            v.load(&block[2 * V::LANES..]),
            v.load(&block[3 * V::LANES..]),
        );
        folded = op(folded, op(first, second));
    }
    folded
}
