//! A block of queries of one head, and its scores: what both passes share.

use tl_simd::Float;
use tl_simd::internal::{
    Addend, Binary, Map, MapInput, Matrix, Output, Rhs, binary, matmul_tiles, transpose, vectorized,
};

use super::{Attention, AttentionMask, nth_matrix};

/// Consecutive queries of one head, which become the columns of blocks.
#[derive(Clone, Copy)]
pub(super) struct Queries {
    pub head: usize,
    pub start: usize,
    pub len: usize,
    /// `len`, rounded up to whole vectors: the width of a block.
    pub padded: usize,
}

impl Queries {
    pub fn new(head: usize, start: usize, len: usize, lanes: usize) -> Self {
        Self {
            head,
            start,
            len,
            padded: len.next_multiple_of(lanes),
        }
    }

    pub fn end(&self) -> usize {
        self.start + self.len
    }

    /// These queries' rows of `matrix`.
    pub fn rows<'a, T: Copy>(&self, matrix: Matrix<'a, T>) -> Matrix<'a, T> {
        rows(matrix, (self.start, self.len))
    }

    /// Copies `matrix`, which has a row for each of these queries, into the columns of `block`.
    pub fn load<T: Float>(&self, matrix: Matrix<'_, T>, block: &mut [T]) {
        let Matrix {
            data,
            size: [_, cols],
            strides,
        } = matrix;
        if self.len < self.padded {
            block.fill(T::ZERO);
        }
        if strides[1] == 1 {
            return transpose(data, strides[0], block, self.padded, self.len, cols);
        }
        for (col, row) in block.chunks_exact_mut(self.padded).enumerate() {
            for (query, value) in row[..self.len].iter_mut().enumerate() {
                *value = data[query * strides[0] + col * strides[1]];
            }
        }
    }

    /// `result = addend + lhs × block`, where the result is a block too.
    pub fn multiply<T: Float>(
        &self,
        lhs: Matrix<'_, T>,
        block: &[T],
        addend: Addend<'_, T>,
        result: &mut [T],
    ) {
        matmul_tiles(
            &lhs.into(),
            Rhs::Rows(block, self.padded),
            addend.into(),
            &mut Output::matrix(result, lhs.size[0], self.padded, self.padded),
        );
    }
}

impl<T: Float> Attention<'_, T> {
    /// Writes the masked scores of the `keys` from `first_key` on. `scaled` is the block of queries
    /// times the scale, and `spare` is working space as large as `scores`.
    pub(super) fn scores(
        &self,
        queries: Queries,
        scaled: &[T],
        (first_key, keys): (usize, Matrix<'_, T>),
        scores: &mut [T],
        spare: &mut [T],
    ) {
        let (corner, size) = ([queries.start, first_key], [queries.len, keys.size[0]]);
        let mask = self.mask.map(|mask| match mask {
            AttentionMask::Additive(mask) => nth_matrix(mask, queries.head).part(corner, size),
            AttentionMask::Allowed(mask) => {
                to_additive(nth_matrix(mask, queries.head).part(corner, size), spare)
            }
        });
        let addend = match mask {
            None => Addend::Zero,
            // A padding mask is the same for all queries.
            Some(mask) if mask.strides == [0, 1] => Addend::RowBias(mask.data),
            Some(mask) => {
                queries.load(mask, scores);
                Addend::Output
            }
        };
        queries.multiply(keys, scaled, addend, scores);
        if self.settings.is_causal {
            let seen_by_all = (queries.start + 1).saturating_sub(first_key);
            let rows = (first_key..).zip(scores.chunks_exact_mut(queries.padded));
            for (key, row) in rows.skip(seen_by_all) {
                row[..key - queries.start].fill(T::narrowed(f64::NEG_INFINITY));
            }
        }
    }
}

/// The mask as 0 where it is true and −∞ elsewhere, written to `space`.
pub(super) fn to_additive<'a, T: Float>(
    mask: Matrix<'_, bool>,
    space: &'a mut [T],
) -> Matrix<'a, T> {
    let ([rows, cols], [row_stride, col_stride]) = (mask.size, mask.strides);
    let (distinct, stride) = match row_stride {
        0 => (1, 0),
        _ => (rows, cols),
    };
    let term = |allowed| T::narrowed(if allowed { 0.0 } else { f64::NEG_INFINITY });
    vectorized(
        #[inline(always)]
        || {
            for (row, terms) in space[..distinct * cols].chunks_exact_mut(cols).enumerate() {
                let mask = &mask.data[row * row_stride..];
                if col_stride == 1 {
                    (terms.iter_mut().zip(mask)).for_each(|(to, &allowed)| *to = term(allowed));
                } else {
                    (0..cols).for_each(|col| terms[col] = term(mask[col * col_stride]));
                }
            }
        },
    );
    Matrix::row_major(space, rows, cols, stride)
}

/// `len` rows from `start` on.
pub(super) fn rows<T: Copy>(matrix: Matrix<'_, T>, (start, len): (usize, usize)) -> Matrix<'_, T> {
    matrix.part([start, 0], [len, matrix.size[1]])
}

pub(super) fn scale<T: Float>(values: &mut [T], factor: f64) {
    let inputs = [MapInput::Output, MapInput::Scalar(T::narrowed(factor))];
    binary(Binary::Mul, &mut Map::flat(inputs, values));
}
