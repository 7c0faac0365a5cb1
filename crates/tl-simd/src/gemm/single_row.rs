//! The product of one row and a matrix, of which a tile would compute several copies.

use super::Matrix;
use crate::Float;
use crate::transpose::span;
use crate::vectors::Vectors;

dispatch! {
    /// `sums += row × rhs`, where the rows of `rhs` are contiguous. Dividing the columns differently
    /// never changes a bit. Panics if the sizes disagree or `rhs` is too short.
    pub fn add_row_product(row: &[T], rhs: Matrix<'_, T>, sums: &mut [T]) = add_row_product_on;
}

#[inline(always)]
fn add_row_product_on<T: Float, V: Vectors<T>>(
    v: V,
    row: &[T],
    rhs: Matrix<'_, T>,
    sums: &mut [T],
) {
    let ([depth, cols], [stride, col_stride]) = (rhs.size, rhs.strides);
    assert!(row.len() == depth && sums.len() == cols);
    assert!(col_stride == 1 && span(depth, stride, cols) <= rhs.data.len());
    let mut col = 0;
    while col < cols {
        let (first, sums) = (rhs.data.as_ptr().wrapping_add(col), &mut sums[col..]);
        // SAFETY: every row of `rhs` has as many values from `col` on as `sums` has.
        col += unsafe {
            match sums.len() / V::LANES {
                8.. => add_strip::<T, V, 8>(v, row, first, stride, sums),
                4.. => add_strip::<T, V, 4>(v, row, first, stride, sums),
                2.. => add_strip::<T, V, 2>(v, row, first, stride, sums),
                _ => add_strip::<T, V, 1>(v, row, first, stride, sums),
            }
        };
    }
}

/// Adds to the first `WIDTH` vectors of `sums`, and returns how many columns that is. Only a lone
/// vector may be incomplete.
///
/// # Safety
///
/// `rhs` must have `row.len()` rows, `stride` apart, that are readable for those columns.
#[inline(always)]
unsafe fn add_strip<T: Float, V: Vectors<T>, const WIDTH: usize>(
    v: V,
    row: &[T],
    mut rhs: *const T,
    stride: usize,
    sums: &mut [T],
) -> usize {
    let mut totals = [v.zero(); WIDTH];
    for (i, total) in totals.iter_mut().enumerate() {
        *total = v.load(&sums[i * V::LANES..]);
    }
    for &factor in row {
        for (i, total) in totals.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            let values = unsafe {
                match WIDTH == 1 && sums.len() < V::LANES {
                    true => v.read_first(rhs, sums.len()),
                    false => v.read(rhs.add(i * V::LANES)),
                }
            };
            *total = v.mul_add(v.splat(factor), values, *total);
        }
        rhs = rhs.wrapping_add(stride);
    }
    for (i, total) in totals.into_iter().enumerate() {
        v.store(&mut sums[i * V::LANES..], total);
    }
    WIDTH * V::LANES
}
