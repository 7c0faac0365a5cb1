//! Weighted sums of neighbouring rows: interpolation along one axis, and its gradient.

use crate::vectors::Vectors;
use crate::{Float, row};

/// Matrices whose rows are to be blended, and a banded matrix that says how.
#[derive(Clone, Copy, Debug)]
pub struct Blend<'a, T> {
    /// The matrices, one after another.
    pub input: &'a [T],
    /// The rows and columns of each.
    pub shape: [usize; 2],
    /// For each row of a result, its first row of the input, and where its weights start and end.
    pub bands: &'a [[usize; 3]],
    /// The factors of consecutive rows.
    pub weights: &'a [T],
    /// Whether each band is one row with the factor 1.
    pub only_copies: bool,
}

dispatch! {
    /// Fills `output` with the results' rows from row `first` on, counted through all matrices.
    pub fn blend_rows(blend: &Blend<'_, T>, first: usize, output: &mut [T]) = blend_rows_on;
}

#[inline(always)]
fn blend_rows_on<T: Float, V: Vectors<T>>(
    v: V,
    blend: &Blend<'_, T>,
    first: usize,
    mut output: &mut [T],
) {
    let &Blend {
        shape: [rows, cols],
        bands,
        ..
    } = blend;
    let mut skipped = first % bands.len();
    for matrix in blend.input[first / bands.len() * rows * cols..].chunks_exact(rows * cols) {
        let bands = &bands[std::mem::take(&mut skipped)..];
        let Some(results) = output
            .split_off_mut(..output.len().min(bands.len() * cols))
            .filter(|part| !part.is_empty())
        else {
            return;
        };
        if cols == 1 && blend.only_copies {
            for (result, &[row, ..]) in results.iter_mut().zip(bands) {
                *result = matrix[row];
            }
            continue;
        }
        if cols == 1 {
            for (result, &[row, start, end]) in results.iter_mut().zip(bands) {
                *result = match blend.weights[start..end] {
                    [a] => a * matrix[row],
                    [a, b] => a * matrix[row] + b * matrix[row + 1],
                    ref weights => weights
                        .iter()
                        .zip(&matrix[row..])
                        .fold(T::ZERO, |sum, (&weight, &x)| sum + weight * x),
                };
            }
            continue;
        }
        for (result, &[row, start, end]) in results.chunks_exact_mut(cols).zip(bands) {
            let (weights, rows) = (&blend.weights[start..end], &matrix[row * cols..]);
            macro_rules! fill {
                (|$at:ident| $value:expr) => {
                    row::for_each_vector(
                        v,
                        cols,
                        #[inline(always)]
                        |$at| {
                            let value = $value;
                            v.store(&mut result[$at], value);
                        },
                    )
                };
            }
            match *weights {
                [_] if blend.only_copies && cols >= 256 => result.copy_from_slice(&rows[..cols]),
                [a] => fill!(|at| v.mul(v.splat(a), v.load(&rows[..cols][at.clone()]))),
                [a, b] => fill!(|at| {
                    let second = v.mul(v.splat(b), v.load(&rows[cols..][..cols][at.clone()]));
                    v.mul_add(v.splat(a), v.load(&rows[..cols][at.clone()]), second)
                }),
                // The gradient of doubling the size.
                [a, b, c, d] if const { V::IS_TUNED } => fill!(|at| {
                    let mut sum = v.zero();
                    for (i, weight) in [a, b, c, d].into_iter().enumerate() {
                        sum = v.mul_add(
                            v.splat(weight),
                            v.load(&rows[i * cols..][..cols][at.clone()]),
                            sum,
                        );
                    }
                    sum
                }),
                _ => fill!(|at| {
                    let mut sum = v.zero();
                    for (i, &weight) in weights.iter().enumerate() {
                        sum = v.mul_add(v.splat(weight), v.load(&rows[i * cols + at.start..]), sum);
                    }
                    sum
                }),
            }
        }
    }
}
