//! What attention does to a block of scores between its matrix products.
//!
//! A block has a row for each key and a column for each query, so no reduction crosses lanes. Its
//! width is a whole number of vectors, and is the length of each slice that has a value per query.

use crate::vectors::Vectors;
use crate::{Float, math};

dispatch! {
    /// One step of the online softmax: replaces `scores` with exp(score − maximum), and brings each
    /// column's `maxima` and `sums` up to date. `totals`, which were weighted under the old maxima, are
    /// rescaled to the new ones. Maxima must start finite, so that a column of −∞ gives zeros.
    pub fn online_softmax(scores: &mut [T], maxima: &mut [T], sums: &mut [T], totals: &mut [T]) =
        online_softmax_on;
}

dispatch! {
    /// Turns `scores` into attention weights, given each column's final maximum and 1 / sum, and the
    /// weights' `grads` into those of the scores. `means` are the columns' sums of weight × gradient.
    pub fn softmax_block_backward(
        scores: &mut [T],
        grads: &mut [T],
        maxima: &[T],
        inverse_sums: &[T],
        means: &[T],
    ) = backward_on;
}

dispatch! {
    /// Multiplies each column by its factor.
    pub fn scale_columns(block: &mut [T], factors: &[T]) = scale_columns_on;
}

dispatch! {
    /// The dot product of each column of `a` with that of `b`.
    pub fn column_dots(a: &[T], b: &[T], dots: &mut [T]) = column_dots_on;
}

dispatch! {
    /// Multiplies each value by `factor`, or by 0 if the hash of its row's and its column's seed is
    /// below `threshold`. Any block of the mask can so be made again, and none need be kept.
    pub fn hashed_dropout(block: &mut [T], row_seeds: &[u32], column_seeds: &[u32], threshold: u32, factor: T) =
        hashed_dropout_on;
}

#[inline(always)]
fn online_softmax_on<T: Float, V: Vectors<T>>(
    v: V,
    scores: &mut [T],
    maxima: &mut [T],
    sums: &mut [T],
    totals: &mut [T],
) {
    let width = maxima.len();
    for col in (0..width).step_by(V::LANES) {
        let at = col..col + V::LANES;
        let old_max = v.load(&maxima[at.clone()]);
        // Two chains hide the latency. A NaN that the maximum drops still reaches the sum.
        let (mut even, mut odd) = (old_max, old_max);
        for row in scores.chunks_exact(width) {
            (even, odd) = (odd, v.max_or_second(v.load(&row[at.clone()]), even));
        }
        let (max, mut sum) = (v.max_or_second(even, odd), v.zero());
        for row in scores.chunks_exact_mut(width) {
            let row = &mut row[at.clone()];
            let exp = math::exp_of_weight(v, v.sub(v.load(row), max));
            v.store(row, exp);
            sum = v.add(sum, exp);
        }
        let correction = math::exp_of_weight(v, v.sub(old_max, max));
        for row in totals.chunks_exact_mut(width) {
            let row = &mut row[at.clone()];
            v.store(row, v.mul(v.load(row), correction));
        }
        let sum = v.mul_add(v.load(&sums[at.clone()]), correction, sum);
        v.store(&mut sums[at.clone()], sum);
        v.store(&mut maxima[at], max);
    }
}

#[inline(always)]
fn backward_on<T: Float, V: Vectors<T>>(
    v: V,
    scores: &mut [T],
    grads: &mut [T],
    maxima: &[T],
    inverse_sums: &[T],
    means: &[T],
) {
    let width = maxima.len();
    for col in (0..width).step_by(V::LANES) {
        let at = col..col + V::LANES;
        let (max, mean) = (v.load(&maxima[at.clone()]), v.load(&means[at.clone()]));
        let inverse_sum = v.load(&inverse_sums[at.clone()]);
        for (scores, grads) in scores
            .chunks_exact_mut(width)
            .zip(grads.chunks_exact_mut(width))
        {
            let (scores, grads) = (&mut scores[at.clone()], &mut grads[at.clone()]);
            let exp = math::exp_of_weight(v, v.sub(v.load(scores), max));
            let weight = v.mul(exp, inverse_sum);
            v.store(scores, weight);
            v.store(grads, v.mul(weight, v.sub(v.load(grads), mean)));
        }
    }
}

#[inline(always)]
fn scale_columns_on<T: Float, V: Vectors<T>>(v: V, block: &mut [T], factors: &[T]) {
    for col in (0..factors.len()).step_by(V::LANES) {
        let at = col..col + V::LANES;
        let factor = v.load(&factors[at.clone()]);
        for row in block.chunks_exact_mut(factors.len()) {
            let row = &mut row[at.clone()];
            v.store(row, v.mul(v.load(row), factor));
        }
    }
}

#[inline(always)]
fn column_dots_on<T: Float, V: Vectors<T>>(v: V, a: &[T], b: &[T], dots: &mut [T]) {
    let width = dots.len();
    for col in (0..width).step_by(V::LANES) {
        let (at, mut dot) = (col..col + V::LANES, v.zero());
        for (a, b) in a.chunks_exact(width).zip(b.chunks_exact(width)) {
            dot = v.mul_add(v.load(&a[at.clone()]), v.load(&b[at.clone()]), dot);
        }
        v.store(&mut dots[at], dot);
    }
}

#[inline(always)]
fn hashed_dropout_on<T: Float, V: Vectors<T>>(
    _: V,
    block: &mut [T],
    row_seeds: &[u32],
    column_seeds: &[u32],
    threshold: u32,
    factor: T,
) {
    // Fixed chunks, or the compiler unrolls by more than a block's width and runs its scalar tail.
    const CHUNK: usize = 16;
    #[inline(always)]
    fn apply<T: Float>(values: &mut [T], seeds: &[u32], row_seed: u32, threshold: u32, factor: T) {
        for (value, &seed) in values.iter_mut().zip(seeds) {
            // The seeds are random already, so two multiplications mix them well enough.
            let hash = (row_seed ^ seed).wrapping_mul(0x85eb_ca6b);
            let hash = (hash ^ hash >> 15).wrapping_mul(0xc2b2_ae35);
            *value *= if hash < threshold { T::ZERO } else { factor };
        }
    }
    let (seeds, last_seeds) = column_seeds.as_chunks::<CHUNK>();
    for (row, &row_seed) in block.chunks_exact_mut(column_seeds.len()).zip(row_seeds) {
        let (values, last_values) = row.as_chunks_mut::<CHUNK>();
        for (values, seeds) in values.iter_mut().zip(seeds) {
            apply(values, seeds, row_seed, threshold, factor);
        }
        apply(last_values, last_seeds, row_seed, threshold, factor);
    }
}
