//! Sums of slices and of matrix columns.

use std::hint::black_box;

use crate::vectors::Vectors;
use crate::{Float, row};

/// Independent running sums, enough to hide an addition's latency on two ports.
const CHAINS: usize = 8;

/// Longer slices are halved, so that the rounding error grows with the logarithm of the length.
const PAIRWISE_LEAF: usize = 4096;

/// `Σ a[i]`, or `Σ a[i] * b[i]` when `b` is given, which must then be as long as `a`.
pub(crate) fn pairwise_sum<T: Float>(a: &[T], b: Option<&[T]>) -> T {
    if a.len() <= PAIRWISE_LEAF {
        return leaf_sum(a, b);
    }
    let half = (a.len() / 2).next_multiple_of(PAIRWISE_LEAF / 2);
    pairwise_sum(&a[..half], b.map(|b| &b[..half]))
        + pairwise_sum(&a[half..], b.map(|b| &b[half..]))
}

dispatch! {
    fn leaf_sum(a: &[T], b: Option<&[T]>) -> T = leaf_sum_on;
}

#[inline(always)]
fn leaf_sum_on<T: Float, V: Vectors<T>>(v: V, a: &[T], b: Option<&[T]>) -> T {
    let mut sums = [v.zero(); CHAINS];
    let block = CHAINS * V::LANES;
    let whole = a.len() / block * block;
    match b {
        None => {
            for a in a.chunks_exact(block) {
                for (sum, a) in sums.iter_mut().zip(a.chunks_exact(V::LANES)) {
                    *sum = v.add(*sum, v.load(a));
                }
            }
            for a in a[whole..].chunks(V::LANES) {
                sums[0] = v.add(sums[0], v.load(a));
            }
        }
        Some(b) => {
            for (a, b) in a.chunks_exact(block).zip(b.chunks_exact(block)) {
                for (i, sum) in sums.iter_mut().enumerate() {
                    let at = i * V::LANES;
                    *sum = v.mul_add(v.load(&a[at..]), v.load(&b[at..]), *sum);
                }
            }
            for (a, b) in a[whole..].chunks(V::LANES).zip(b[whole..].chunks(V::LANES)) {
                sums[0] = v.mul_add(v.load(a), v.load(b), sums[0]);
            }
        }
    }
    for width in [4, 2, 1] {
        for i in 0..width {
            sums[i] = v.add(sums[i], sums[i + width]);
        }
    }
    v.reduce_sum(sums[0])
}

dispatch! {
    /// Writes the sum of each run of `len` values, which are too few to need adding pairwise.
    pub fn sum_runs(values: &[T], len: usize, sums: &mut [T]) = sum_runs_on;
}

#[inline(always)]
fn sum_runs_on<T: Float, V: Vectors<T>>(v: V, values: &[T], len: usize, sums: &mut [T]) {
    for (sum, run) in sums.iter_mut().zip(values.chunks_exact(len)) {
        let mut lanes = v.zero();
        row::for_each_vector(
            v,
            len,
            #[inline(always)]
            |at| lanes = v.add(lanes, v.load(&run[at])),
        );
        *sum = v.reduce_sum(lanes);
    }
}

dispatch! {
    /// Adds to `sums[c]` the sum of `matrix[r * stride + c]` over `rows` rows.
    pub fn sum_rows(matrix: &[T], stride: usize, rows: usize, sums: &mut [T]) = sum_rows_on;
}

#[inline(always)]
fn sum_rows_on<T: Float, V: Vectors<T>>(
    v: V,
    matrix: &[T],
    stride: usize,
    rows: usize,
    sums: &mut [T],
) {
    // Few enough rows that they stay in cache from one strip of columns to the next. Long ones are
    // streams of their own, of which the prefetcher follows only so many.
    let band = if stride * size_of::<T>() < 1024 {
        64
    } else {
        8
    };
    for first in (0..rows).step_by(band) {
        let (matrix, rows) = (&matrix[first * stride..], band.min(rows - first));
        let mut wide = sums.chunks_exact_mut(4 * V::LANES);
        let mut column = 0;
        for sums in &mut wide {
            add_strip::<T, V, 4>(v, &matrix[column..], stride, rows, sums);
            column += sums.len();
        }
        for sums in wide.into_remainder().chunks_mut(V::LANES) {
            add_strip::<T, V, 1>(v, &matrix[column..], stride, rows, sums);
            column += sums.len();
        }
    }
}

/// Sums `N` vectors of columns, in the same order for any `N`.
#[inline(always)]
fn add_strip<T: Float, V: Vectors<T>, const N: usize>(
    v: V,
    matrix: &[T],
    stride: usize,
    rows: usize,
    sums: &mut [T],
) {
    let (mut even, mut odd) = ([v.zero(); N], [v.zero(); N]);
    for row in 0..rows {
        let values = &matrix[row * stride..][..sums.len()];
        for (i, sum) in even.iter_mut().enumerate() {
            *sum = v.add(*sum, v.load(&values[i * V::LANES..]));
        }
        (even, odd) = (odd, even);
    }
    for i in 0..N {
        let sums = &mut sums[i * V::LANES..];
        v.store(sums, v.add(v.load(sums), v.add(even[i], odd[i])));
    }
}

dispatch! {
    /// Does nothing but multiply and add in registers, so that a benchmark can time the CPU's
    /// peak. Returns the number of floating-point operations done.
    pub fn multiply_add_burst(rounds: usize) -> usize = multiply_add_burst_on;
}

#[inline(always)]
fn multiply_add_burst_on<T: Float, V: Vectors<T>>(v: V, rounds: usize) -> usize {
    // As many chains as the matrix tile has.
    let mut chains = black_box([v.constant(1.0); 12]);
    let (factor, term) = black_box((v.constant(0.5), v.constant(1.0)));
    for _ in 0..rounds {
        for chain in &mut chains {
            *chain = v.mul_add(*chain, factor, term);
        }
    }
    let mut total = v.zero();
    for chain in chains {
        total = v.add(total, chain);
    }
    black_box(total);
    2 * rounds * chains.len() * V::LANES
}
