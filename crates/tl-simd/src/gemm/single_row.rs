//! Products of one row at a time, of which a tile would compute several copies.

use super::{Addend, Matrix, Output};
use crate::Float;
use crate::transpose::span;
use crate::vectors::Vectors;

dispatch! {
    /// `output = addend + lhs × rhs`, where the rows of both are contiguous. Dividing the output
    /// differently never changes a bit. Panics if the sizes disagree or a slice is too short.
    pub fn matmul_rows(lhs: &Matrix<'_, T>, rhs: &Matrix<'_, T>, addend: Addend<'_, T>, output: &mut Output<'_, T>) = matmul_rows_on;
}

#[inline(always)]
fn matmul_rows_on<T: Float, V: Vectors<T>>(
    v: V,
    lhs: &Matrix<'_, T>,
    rhs: &Matrix<'_, T>,
    addend: Addend<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([depth, cols], [stride, col_stride]) = (rhs.size, rhs.strides);
    assert!(lhs.size[1] == depth && output.size() == [lhs.size[0], cols]);
    assert!(col_stride == 1 && span(depth, stride, cols) <= rhs.data.len());
    for index in 0..lhs.size[0] {
        let (row, sums) = (
            &lhs.data[index * lhs.strides[0]..][..depth],
            output.row(index),
        );
        let bias = match addend {
            Addend::ColumnBias(bias) => Some(&bias[..cols]),
            Addend::Output => None,
            Addend::Zero => {
                sums.fill(T::ZERO);
                None
            }
            Addend::RowBias(bias) => {
                sums.fill(bias[index]);
                None
            }
        };
        let mut col = 0;
        while col < cols {
            let first = rhs.data.as_ptr().wrapping_add(col);
            let (bias, sums) = (bias.map(|bias| &bias[col..]), &mut sums[col..]);
            // SAFETY: every row of `rhs` has as many values from `col` on as `sums` has.
            col += unsafe {
                match sums.len() / V::LANES {
                    8.. => add_strip::<T, V, 8>(v, row, first, stride, bias, sums),
                    6.. => add_strip::<T, V, 6>(v, row, first, stride, bias, sums),
                    4.. => add_strip::<T, V, 4>(v, row, first, stride, bias, sums),
                    2.. => add_strip::<T, V, 2>(v, row, first, stride, bias, sums),
                    _ => add_strip::<T, V, 1>(v, row, first, stride, bias, sums),
                }
            };
        }
    }
}

/// Adds to the first `WIDTH` vectors of `sums`, or to a `bias` in their place, and returns how many
/// columns that is. Only a lone vector may be incomplete.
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
    bias: Option<&[T]>,
    sums: &mut [T],
) -> usize {
    let mut totals = [v.zero(); WIDTH];
    for (i, total) in totals.iter_mut().enumerate() {
        *total = v.load(&bias.unwrap_or(sums)[i * V::LANES..]);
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
