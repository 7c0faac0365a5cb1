//! Patchesᵀ × the output's gradient, by tiles. A partial sum has a row per value of a patch.

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Lhs, Matrix, Offsets, Output, Rhs, matmul_depthwise, matmul_tiles, pack, sum_rows,
};

use super::{Band, Terms};
use crate::conv::Conv;

/// The rows and columns of a partial sum that make one task.
fn cell_size<T: Float>(terms: &Terms<'_, T>) -> [usize; 2] {
    let (conv, channels) = (terms.conv, terms.conv.out_channels);
    let tasks = conv.machine.tasks(conv.cycles()).div_ceil(terms.partials);
    let cols = channels.div_ceil(tasks).next_multiple_of(conv.tile_cols());
    let down = tasks.div_ceil(channels.div_ceil(cols));
    [
        (conv.patch_len() + 1).div_ceil(down).next_multiple_of(24),
        cols,
    ]
}

/// The columns that one call of a kernel can cover.
fn group_cols(conv: &Conv) -> usize {
    if conv.is_depthwise() {
        conv.out_channels
    } else {
        conv.group_outputs()
    }
}

pub(super) fn scratch_len<T: Float>(terms: &Terms<'_, T>) -> usize {
    let cols = cell_size(terms)[1].min(group_cols(terms.conv));
    terms.most_pixels() * cols.next_multiple_of(terms.conv.lanes())
}

pub(super) fn sum<T: Float>(
    terms: &Terms<'_, T>,
    patch: Offsets<'_>,
    sums: &mut [T],
    scratch: &mut Scratch<T>,
) {
    let conv = terms.conv;
    let (channels, patch_len, group_cols) = (conv.out_channels, conv.patch_len(), group_cols(conv));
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
            let mut addend = Addend::Zero;
            for Band {
                images,
                starts,
                grads,
            } in terms.bands(index)
            {
                let (grads, pixels) = (&grads[first_col..], starts.count());
                if has_bias {
                    sum_rows(grads, channels, pixels, cell.row(rows - 1));
                }
                let patches = |channel: usize| Lhs {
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
                    if conv.is_depthwise() {
                        let rhs = whole_vectors(conv, grads, packed);
                        matmul_depthwise(&patches(first_col), rhs, addend.into(), sums);
                    } else {
                        let rhs = for_tiles(conv, grads, patch.count(), packed);
                        matmul_tiles(
                            &patches(group * conv.group_inputs()),
                            rhs,
                            addend.into(),
                            sums,
                        );
                    }
                    col = end;
                }
                addend = Addend::Output;
            }
        },
    );
}

/// `grads` with rows that can be read in whole vectors: in place, or else copied to `spare`.
fn whole_vectors<'a, T: Float>(
    conv: &Conv,
    grads: Matrix<'a, T>,
    spare: &'a mut [T],
) -> Rhs<'a, T> {
    let ([rows, cols], stride) = (grads.size, grads.strides[0]);
    let padded = cols.next_multiple_of(conv.lanes());
    if (rows - 1) * stride + padded <= grads.data.len() {
        return Rhs::Rows(grads.data, stride);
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
    Rhs::Rows(spare, padded)
}

/// `grads` as the rhs of a product with `rows` rows, packed if that is enough to repay it.
fn for_tiles<'a, T: Float>(
    conv: &Conv,
    grads: Matrix<'a, T>,
    rows: usize,
    spare: &'a mut [T],
) -> Rhs<'a, T> {
    if rows <= 48 || grads.strides[0] <= conv.tile_cols() {
        return whole_vectors(conv, grads, spare);
    }
    pack(grads, spare);
    Rhs::Packed(spare)
}
