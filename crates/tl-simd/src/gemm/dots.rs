//! Products as dot products of rows, for outputs too thin to repay packing a factor.

use std::cell::Cell;

use super::{Addend, Matrix, Output, TileEpilogue};
use crate::Float;
use crate::transpose::span;
use crate::vectors::Vectors;

dispatch! {
    /// `output = epilogue(a × bᵀ)`, where the rows of both are contiguous. Dividing the output
    /// differently never changes a bit. Panics if the sizes disagree or a slice is too short.
    pub fn matmul_dots(
        a: Matrix<'_, T>,
        b: Matrix<'_, T>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) = matmul_dots_on;
}

#[inline(always)]
fn matmul_dots_on<T: Float, V: Vectors<T>>(
    v: V,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), a.size[1]);
    assert!(a.size[0] == rows && b.size == [cols, depth]);
    for Matrix {
        data,
        size,
        strides,
    } in [a, b]
    {
        assert!((strides[1] == 1 || depth <= 1) && span(size[0], strides[0], depth) <= data.len());
    }
    // SAFETY: both factors have just been checked.
    unsafe {
        match (rows, cols) {
            (1, _) => tiles::<T, V, 1, 8>(v, a, b, epilogue, output),
            (_, 1) => tiles::<T, V, 8, 1>(v, a, b, epilogue, output),
            (2 | 4, _) => tiles::<T, V, 2, 4>(v, a, b, epilogue, output),
            (_, 2) => tiles::<T, V, 4, 2>(v, a, b, epilogue, output),
            _ => tiles::<T, V, 3, 4>(v, a, b, epilogue, output),
        }
    }
}

/// A matrix from this size on doesn't stay in the first-level cache.
const LARGE_BYTES: usize = 32 << 10;

/// Alternates between calls for the same `address`, barring hash collisions. Repeated passes over a
/// matrix then change direction, and each starts with the rows that are still in cache.
fn flip_direction(address: usize) -> bool {
    thread_local!(static TURNS: Cell<u64> = const { Cell::new(0) });
    let bit = 1 << ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58);
    TURNS.replace(TURNS.get() ^ bit) & bit != 0
}

/// Pointers to `N` rows from `first` on. Past the end they repeat the last row.
#[inline(always)]
fn row_pointers<T, const N: usize>(matrix: &Matrix<'_, T>, first: usize) -> [*const T; N] {
    let mut pointers = [matrix.data.as_ptr(); N];
    for (i, pointer) in pointers.iter_mut().enumerate() {
        *pointer = pointer.wrapping_add((first + i).min(matrix.size[0] - 1) * matrix.strides[0]);
    }
    pointers
}

/// # Safety
///
/// Every row of `a` and `b` must be readable for `a.size[1]` values.
#[inline(always)]
unsafe fn tiles<T: Float, V: Vectors<T>, const HEIGHT: usize, const WIDTH: usize>(
    v: V,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), a.size[1]);
    // One form for every epilogue spares each sum the branches. Without a bias, the output is the addend.
    let zero = [T::ZERO];
    let (bias, steps) = match epilogue.addend {
        Addend::Zero => (Some(zero.as_ptr()), [0, 0]),
        Addend::ColumnBias(bias) => (Some(bias[..cols].as_ptr()), [0, 1]),
        Addend::RowBias(bias) => (Some(bias[..rows].as_ptr()), [1, 0]),
        Addend::Output => (None, [0, 0]),
    };
    let [low, high] = epilogue
        .bounds
        .unwrap_or([f64::NEG_INFINITY, f64::INFINITY].map(T::narrowed));
    let strips = cols.div_ceil(WIDTH);
    let backwards = size_of_val(b.data) >= LARGE_BYTES && flip_direction(b.data.as_ptr().addr());
    for strip in 0..strips {
        let col = WIDTH * if backwards { strips - 1 - strip } else { strip };
        let b_rows = row_pointers::<T, WIDTH>(&b, col);
        for row in (0..rows).step_by(HEIGHT) {
            let a_rows = row_pointers::<T, HEIGHT>(&a, row);
            let mut sums = [[v.zero(); WIDTH]; HEIGHT];
            macro_rules! step {
                (|$from:ident| $read:expr) => {
                    // SAFETY: the caller's promise; each use stays within the depth.
                    unsafe {
                        let mut lhs = [v.zero(); HEIGHT];
                        for (lhs, $from) in lhs.iter_mut().zip(a_rows) {
                            *lhs = $read;
                        }
                        for (c, $from) in b_rows.into_iter().enumerate() {
                            let rhs = $read;
                            for (sums, lhs) in sums.iter_mut().zip(lhs) {
                                sums[c] = v.mul_add(lhs, rhs, sums[c]);
                            }
                        }
                    }
                };
            }
            let rest = depth % V::LANES;
            for k in 0..depth / V::LANES {
                step!(|from| v.read(from.add(k * V::LANES)));
            }
            if rest > 0 {
                step!(|from| v.read_first(from.add(depth - rest), rest));
            }

            for (r, sums) in (row..).zip(sums) {
                if r == rows {
                    break;
                }
                let to = output.data.wrapping_add(output.rows.get(r));
                for (c, sum) in (col..).zip(sums) {
                    if c < cols {
                        // SAFETY: the row and the column are the output's, and the bias has been checked.
                        unsafe {
                            let addend = bias.map_or(to.add(c).cast_const(), |bias| {
                                bias.add(r * steps[0] + c * steps[1])
                            });
                            let sum = v.reduce_sum(sum) + *addend;
                            let raised = if low > sum { low } else { sum };
                            *to.add(c) = if high < raised { high } else { raised };
                        }
                    }
                }
            }
        }
    }
}
