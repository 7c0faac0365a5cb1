//! Long sums, taken in parts that depend on the length alone.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::sum_rows;

use crate::Result;
use crate::parallel::{for_each_part, parts};

/// Writes the sum of each column of a row-major matrix of `rows` rows.
pub fn column_sums<T: Float>(matrix: &[T], rows: usize, sums: &mut [T]) -> Result<()> {
    // More rows than this are summed a band at a time, and the bands in f64.
    const FEW_ROWS: usize = 256;
    const BAND: usize = 16;
    let cols = sums.len();
    sums.fill(T::ZERO);
    if rows <= FEW_ROWS {
        sum_rows(matrix, cols, rows, sums);
        return Ok(());
    }
    let mut totals = Block::<f64>::zeroed(cols)?;
    for (first, rows) in parts(rows, BAND) {
        sum_rows(&matrix[first * cols..], cols, rows, sums);
        for (total, sum) in totals.iter_mut().zip(&mut *sums) {
            *total += std::mem::take(sum).widened();
        }
    }
    for (sum, &total) in sums.iter_mut().zip(&*totals) {
        *sum = T::narrowed(total);
    }
    Ok(())
}

/// `f` of each run of `len` values, in parallel.
fn map_runs<T: Float>(values: &[T], len: usize, f: fn(&[T]) -> f64) -> Result<Block<f64>> {
    let mut results = Block::new(values.len().div_ceil(len))?;
    for_each_part(
        &mut results,
        1,
        len * size_of::<T>() / 16,
        |first, results| {
            for (result, run) in results.iter_mut().zip(values[first * len..].chunks(len)) {
                *result = f(run);
            }
        },
    );
    Ok(results)
}

fn squares<T: Float>(values: &[T]) -> f64 {
    tl_simd::dot(values, values).map_or(f64::NAN, T::widened)
}

/// `Σ x²`
pub fn sum_of_squares<T: Float>(values: &[T]) -> Result<f64> {
    const RUN: usize = 1 << 16;
    Ok(match values.len() <= RUN {
        true => squares(values),
        false => tl_simd::sum(&map_runs(values, RUN, squares)?),
    })
}

/// `√Σ x²`, even where the squares would overflow or underflow.
pub fn l2_norm<T: Float>(values: &[T]) -> Result<f64> {
    const RUN: usize = 4096;
    Ok(match values.len() <= RUN {
        true => norm(values),
        false => norm(&map_runs(values, RUN, norm)?),
    })
}

fn norm<T: Float>(values: &[T]) -> f64 {
    // Above this sum, the squares that underflow don't count even in f32.
    const SAFE: f64 = 1e-25;
    let squares = squares(values);
    let all_zero = || values.iter().fold(true, |zero, &x| zero & (x == T::ZERO));
    if (SAFE..f64::INFINITY).contains(&squares) || squares.is_nan() || all_zero() {
        return squares.sqrt();
    }
    // The squares left the type's range, so measure in units of the largest value.
    let sizes = values.iter().map(|value| value.widened().abs());
    let largest = sizes.clone().fold(0.0, f64::max);
    if largest.is_infinite() {
        return largest;
    }
    largest
        * sizes
            .map(|size| (size / largest).powi(2))
            .sum::<f64>()
            .sqrt()
}
