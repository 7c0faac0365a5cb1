//! The output's gradient, transposed, × patches, skipping its zeros. A partial sum has a row per
//! output channel. The convolution has one group.

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Offsets, Output, SPARSE_ROWS, SparseLhs, UnpackedRhs, matmul_sparse, sum_rows,
    transpose,
};

use super::{Band, Terms};

/// The rows and columns of a partial sum that make one task.
fn cell_size<T: Float>(terms: &Terms<'_, T>) -> [usize; 2] {
    let (conv, channels) = (terms.conv, terms.conv.out_channels);
    let tasks = conv
        .machine
        .tasks(conv.cycles() / 2)
        .div_ceil(terms.partials);
    let cols = conv.runs().div_ceil(tasks) * conv.run_len();
    // Fewer channels couldn't repay the copying of patches into panels.
    let down = tasks
        .div_ceil(conv.patch_len().div_ceil(cols))
        .min(channels.div_ceil(48));
    [channels.div_ceil(down).min(SPARSE_ROWS), cols]
}

/// The distance between rows of the transposed gradient: an odd number of cache lines in f32, which
/// spreads them over the cache's sets.
fn transposed_stride<T>(terms: &Terms<'_, T>) -> usize {
    terms.most_pixels().next_multiple_of(32) + 16
}

pub(super) fn scratch_len<T: Float>(terms: &Terms<'_, T>) -> usize {
    cell_size(terms)[0] * transposed_stride(terms)
}

pub(super) fn sum<T: Float>(terms: &Terms<'_, T>, sums: &mut [T], scratch: &mut Scratch<T>) {
    let conv = terms.conv;
    let (channels, patch_len, run_len) = (conv.out_channels, conv.patch_len(), conv.run_len());
    let ([cell_rows, cell_cols], stride) = (cell_size(terms), transposed_stride(terms));
    let cells = sums
        .chunks_exact_mut(terms.partial_len())
        .enumerate()
        .flat_map(|(index, partial)| {
            let (filters, biases) = partial.split_at_mut(channels * patch_len);
            let mut biases = biases.chunks_mut(cell_rows);
            let cells =
                Output::matrix(filters, channels, patch_len, patch_len).grid(cell_rows, cell_cols);
            cells.map(move |([row, col], cell)| {
                let biases = if col == 0 { biases.next() } else { None };
                (index, [row, col], cell, biases.unwrap_or_default())
            })
        });
    tl_par::for_each_with(
        scratch.parts(),
        cells,
        |transposed, (index, [first_row, first_col], mut cell, biases)| {
            let [rows, cols] = cell.size();
            biases.fill(T::ZERO);
            let mut addend = Addend::Zero;
            for Band {
                images,
                starts,
                grads,
            } in terms.bands(index)
            {
                let (grads, pixels) = (&grads[first_row..], starts.count());
                sum_rows(grads, channels, pixels, biases);
                transpose(grads, channels, transposed, stride, pixels, rows);
                let lhs = SparseLhs {
                    data: transposed,
                    rows: Offsets::spaced(rows, stride),
                    depth: pixels,
                };
                for col in (0..cols).step_by(run_len) {
                    let run = terms.layout.run((first_col + col) / run_len);
                    let sums = &mut cell.part(0..rows, col..col + run_len);
                    matmul_sparse(
                        &lhs,
                        UnpackedRhs::Rows(&images[run..], starts),
                        addend.into(),
                        sums,
                    );
                }
                addend = Addend::Output;
            }
        },
    );
}
