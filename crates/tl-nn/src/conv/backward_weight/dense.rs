//! Patchesᵀ × the output's gradient, by tiles. A partial sum has a row per value of a patch.

use tl_mem::Scratch;
use tl_par::internal::task_count;
use tl_simd::internal::{
    Left, Matrix, Offsets, Output, Right, Start, lanes, multiply, multiply_lanewise, pack,
    panel_width, sum_rows,
};
use tl_tensor::internal::Real;

use super::{Stretch, Terms};
use crate::conv::ConvShape;

/// The rows and columns of a partial sum that make one task.
fn cell_size<T: Real>(terms: &Terms<'_, T>) -> [usize; 2] {
    let (shape, channels) = (terms.shape, terms.shape.out_channels);
    let tasks = task_count(shape.cycles(lanes::<T>())).div_ceil(terms.partials);
    let cols = channels
        .div_ceil(tasks)
        .next_multiple_of(panel_width::<T>());
    let down = tasks.div_ceil(channels.div_ceil(cols));
    [
        (shape.patch_len() + 1).div_ceil(down).next_multiple_of(24),
        cols,
    ]
}

/// The columns that one call of a kernel can cover.
fn group_cols(shape: &ConvShape) -> usize {
    if shape.is_depthwise() {
        shape.out_channels
    } else {
        shape.group_outputs()
    }
}

pub(super) fn scratch_len<T: Real>(terms: &Terms<'_, T>) -> usize {
    let cols = cell_size(terms)[1].min(group_cols(terms.shape));
    terms.most_pixels() * cols.next_multiple_of(lanes::<T>())
}

pub(super) fn sum<T: Real>(
    terms: &Terms<'_, T>,
    patch: Offsets<'_>,
    sums: &mut [T],
    scratch: &mut Scratch<T>,
) {
    let shape = terms.shape;
    let (channels, patch_len, group_cols) =
        (shape.out_channels, shape.patch_len(), group_cols(shape));
    let [cell_rows, cell_cols] = cell_size(terms);
    let cells = sums
        .chunks_exact_mut(terms.partial_len())
        .enumerate()
        .flat_map(|(index, partial)| {
            let cells = Output::matrix(partial, patch_len + 1, channels, channels)
                .grid(cell_rows, cell_cols);
            cells.map(move |cell| (index, cell))
        });
    tl_par::for_each_with(
        scratch.parts(),
        cells,
        |packed, (index, ([first_row, first_col], mut cell))| {
            let [rows, cols] = cell.size();
            let has_bias = first_row + rows > patch_len;
            let patch = patch.part(first_row..patch_len.min(first_row + rows)).1;
            if has_bias {
                cell.row(rows - 1).fill(T::ZERO);
            }
            let mut start = Start::Zero;
            for Stretch {
                images,
                starts,
                grads,
            } in terms.stretches(index)
            {
                let (grads, pixels) = (&grads[first_col..], starts.count());
                if has_bias {
                    sum_rows(grads, channels, pixels, cell.row(rows - 1));
                }
                let left = |channel: usize| Left {
                    data: &images[channel..],
                    rows: patch,
                    depth: starts,
                };
                let mut col = 0;
                while col < cols {
                    let group = (first_col + col) / group_cols;
                    let end = cols.min((group + 1) * group_cols - first_col);
                    let grads = Matrix::row_major(&grads[col..], pixels, end - col, channels);
                    let sums = &mut cell.part(0..patch.count(), col..end);
                    if shape.is_depthwise() {
                        let right = whole_vectors(grads, packed);
                        multiply_lanewise(&left(first_col), right, start.into(), sums);
                    } else {
                        let right = for_tiles(grads, patch.count(), packed);
                        multiply(
                            &left(group * shape.group_inputs()),
                            right,
                            start.into(),
                            sums,
                        );
                    }
                    col = end;
                }
                start = Start::Output;
            }
        },
    );
}

/// `grads` with rows that can be read in whole vectors: in place, or else copied to `spare`.
fn whole_vectors<'a, T: Real>(grads: Matrix<'a, T>, spare: &'a mut [T]) -> Right<'a, T> {
    let ([rows, cols], stride) = (grads.size, grads.strides[0]);
    let padded = cols.next_multiple_of(lanes::<T>());
    if (rows - 1) * stride + padded <= grads.data.len() {
        return Right::Rows(grads.data, stride);
    }
    for (from, to) in grads
        .data
        .chunks(stride)
        .zip(spare.chunks_exact_mut(padded))
        .take(rows)
    {
        to[..cols].copy_from_slice(&from[..cols]);
        to[cols..].fill(T::ZERO);
    }
    Right::Rows(spare, padded)
}

/// `grads` as the right factor of a product with `rows` rows, packed if that is enough to repay it.
fn for_tiles<'a, T: Real>(grads: Matrix<'a, T>, rows: usize, spare: &'a mut [T]) -> Right<'a, T> {
    if rows <= 48 || grads.strides[0] <= panel_width::<T>() {
        return whole_vectors(grads, spare);
    }
    pack(grads, spare);
    Right::Packed(spare)
}
