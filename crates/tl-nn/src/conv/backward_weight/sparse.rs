//! The output's gradient, transposed, × patches, skipping its zeros. A partial sum has a row per
//! output channel. The convolution has one group.

use tl_mem::Scratch;
use tl_par::internal::task_count;
use tl_simd::internal::{
    Offsets, Output, SPARSE_ROWS, Sparse, Start, Unpacked, lanes, multiply_sparse, sum_rows,
    transpose,
};
use tl_tensor::internal::Real;

use super::{Stretch, Terms};

/// The rows and columns of a partial sum that make one task.
fn cell_size<T: Real>(terms: &Terms<'_, T>) -> [usize; 2] {
    let (shape, channels) = (terms.shape, terms.shape.out_channels);
    let tasks = task_count(shape.cycles(lanes::<T>()) / 2).div_ceil(terms.partials);
    let cols = shape.runs().div_ceil(tasks) * shape.run_len();
    // Fewer channels couldn't repay the copying of patches into panels.
    let down = tasks
        .div_ceil(shape.patch_len().div_ceil(cols))
        .min(channels.div_ceil(48));
    [channels.div_ceil(down).min(SPARSE_ROWS), cols]
}

/// The distance between rows of the transposed gradient: an odd number of cache lines in f32, which
/// spreads them over the cache's sets.
fn turned_stride<T>(terms: &Terms<'_, T>) -> usize {
    terms.most_pixels().next_multiple_of(32) + 16
}

pub(super) fn scratch_len<T: Real>(terms: &Terms<'_, T>) -> usize {
    cell_size(terms)[0] * turned_stride(terms)
}

pub(super) fn sum<T: Real>(terms: &Terms<'_, T>, sums: &mut [T], scratch: &mut Scratch<T>) {
    let shape = terms.shape;
    let (channels, patch_len, run_len) = (shape.out_channels, shape.patch_len(), shape.run_len());
    let ([cell_rows, cell_cols], stride) = (cell_size(terms), turned_stride(terms));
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
        |turned, (index, [first_row, first_col], mut cell, biases)| {
            let [rows, cols] = cell.size();
            biases.fill(T::ZERO);
            let mut start = Start::Zero;
            for Stretch {
                images,
                starts,
                grads,
            } in terms.stretches(index)
            {
                let (grads, pixels) = (&grads[first_row..], starts.count());
                sum_rows(grads, channels, pixels, biases);
                transpose(grads, channels, turned, stride, pixels, rows);
                let left = Sparse {
                    data: turned,
                    rows: Offsets::spaced(rows, stride),
                    depth: pixels,
                };
                for col in (0..cols).step_by(run_len) {
                    let run = terms.canvas.run((first_col + col) / run_len);
                    let sums = &mut cell.part(0..rows, col..col + run_len);
                    multiply_sparse(
                        &left,
                        Unpacked::Rows(&images[run..], starts),
                        start.into(),
                        sums,
                    );
                }
                start = Start::Output;
            }
        },
    );
}
