//! Laying out an rhs in the order that the tile reads it.

use super::Matrix;
use crate::Float;
use crate::transpose::transpose;
use crate::vectors::Vectors;

/// How many vectors wide the next panel is, when `remaining` vectors of columns are left.
#[inline(always)]
pub fn panel_vectors(registers: usize, remaining: usize) -> usize {
    // A lone vector needs a load for every multiply-add, so none is left over if it can be helped.
    match (registers, remaining) {
        (16, 3) | (32, 5) => 3,
        (registers, _) => remaining.min(registers / 8),
    }
}

dispatch! {
    /// Copies `matrix` into panels of columns, each stored row by row, and pads the last with zeros
    /// to a whole number of vectors. Panics if `packed` is too short for that.
    pub fn pack(matrix: Matrix<'_, T>, packed: &mut [T]) = pack_on;
}

#[inline(always)]
fn pack_on<T: Float, V: Vectors<T>>(v: V, matrix: Matrix<'_, T>, packed: &mut [T]) {
    let Matrix {
        data,
        size: [depth, cols],
        strides: [row_stride, col_stride],
    } = matrix;
    // Contiguous rows are copied a few at a time, so that the source is read in long runs.
    let band = if col_stride == 1 { 8 } else { depth.max(1) };
    for first in (0..depth).step_by(band) {
        let rows = first..depth.min(first + band);
        let mut col = 0;
        while col < cols {
            let width = panel_vectors(V::REGISTERS, (cols - col).div_ceil(V::LANES)) * V::LANES;
            let filled = width.min(cols - col);
            let panel = &mut packed[col * depth..][rows.start * width..rows.end * width];
            let source = &data[first * row_stride + col * col_stride..];
            if col_stride == 1 {
                for (k, to) in panel.chunks_exact_mut(width).enumerate() {
                    let from = &source[k * row_stride..][..filled];
                    for (i, to) in to.chunks_exact_mut(V::LANES).enumerate() {
                        v.store(to, v.load(&from[i * V::LANES..]));
                    }
                }
            } else {
                if filled < width {
                    panel.fill(T::ZERO);
                }
                if row_stride == 1 {
                    transpose(source, col_stride, panel, width, filled, depth);
                } else {
                    for (k, to) in panel.chunks_exact_mut(width).enumerate() {
                        for (c, to) in to[..filled].iter_mut().enumerate() {
                            *to = source[k * row_stride + c * col_stride];
                        }
                    }
                }
            }
            col += width;
        }
    }
}
