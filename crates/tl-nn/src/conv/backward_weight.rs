//! The gradient of the weights: patchesᵀ × the output's gradient, summed over all pixels.

use tl_mem::Scratch;
use tl_par::internal::task_count;
use tl_simd::internal::{
    Left, Matrix, Offsets, Output, Right, Start, lanes, multiply, multiply_lanewise, pack,
    panel_width, sum_rows,
};
use tl_tensor::internal::{Real, data, data_mut, in_order, uninit};
use tl_tensor::{Result, Tensor};

use super::canvas::Padded;
use super::{ConvShape, partials};
use crate::geometry::CHANNELS_LAST;
use crate::grad_write::ParamGrads;
use crate::pieces::Pieces;

/// The pixels summed at a time, so that a panel of their gradient stays in the first-level cache.
const PIECE_PIXELS: usize = 256;

/// The fewest pixels that are worth a partial sum.
const PARTIAL_PIXELS: usize = 1024;

pub(super) fn grad_params<T: Real>(
    shape: &ConvShape,
    input: &Padded,
    grad_output: &Tensor,
) -> Result<ParamGrads> {
    let [height, width] = shape.windows.output;
    let (channels, patch_len, lanes) = (shape.out_channels, shape.patch_len(), lanes::<T>());
    let depthwise = shape.is_depthwise();
    let input = if depthwise {
        &input.with_overrun::<T>(shape.batch)?
    } else {
        input
    };
    let grad_output = in_order(grad_output, &CHANNELS_LAST)?;
    let (images, grads) = (input.values::<T>()?, data::<T>(&grad_output)?);

    let pieces = Pieces::new(shape.batch, height, PIECE_PIXELS / width);
    let starts = input.canvas.patch_starts(pieces.samples_each)?;
    let patch = input.canvas.patch(0..shape.taps(), shape.group_inputs())?;
    let (starts, patch) = (Offsets::table(&starts), Offsets::table(&patch));

    // Each partial sum has a row per value of a patch, then one for the bias.
    let count = partials::count(pieces.count(), shape.batch * shape.pixels(), PARTIAL_PIXELS);
    let len = (patch_len + 1) * channels;
    let mut sums = match shape.batch {
        0 => Tensor::zeros([len], T::DTYPE)?,
        _ => uninit(&[count * len], T::DTYPE)?,
    };
    let tasks = task_count(shape.cycles(lanes)).div_ceil(count);
    let cell_cols = channels
        .div_ceil(tasks)
        .next_multiple_of(panel_width::<T>());
    let across = channels.div_ceil(cell_cols);
    let cell_rows = (patch_len + 1)
        .div_ceil(tasks.div_ceil(across))
        .next_multiple_of(24);
    let cells = data_mut::<T>(&mut sums)?
        .chunks_exact_mut(len)
        .enumerate()
        .flat_map(|(index, partial)| {
            let cells = Output::matrix(partial, patch_len + 1, channels, channels)
                .grid(cell_rows, cell_cols);
            cells.map(move |cell| (index, cell))
        });

    let group_cols = if depthwise {
        channels
    } else {
        shape.group_outputs()
    };
    let piece_pixels = pieces.samples_each * pieces.rows_each * width;
    let threads = tl_par::num_threads().min(count * tasks);
    let mut scratch = Scratch::<T>::new(
        threads,
        piece_pixels * cell_cols.min(group_cols).next_multiple_of(lanes),
    )?;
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
            for piece in pieces.share(index, count) {
                let (first, pixels) = (piece.rows.start * width, piece.row_count() * width);
                let depth = starts.part(first..first + pixels).1;
                let images = &images[piece.samples.start * input.canvas.image_len..];
                let grads =
                    &grads[(piece.samples.start * shape.pixels() + first) * channels + first_col..];
                if has_bias {
                    sum_rows(grads, channels, pixels, cell.row(rows - 1));
                }
                let mut col = 0;
                while col < cols {
                    let group = (first_col + col) / group_cols;
                    let end = cols.min((group + 1) * group_cols - first_col);
                    let grads = Matrix::row_major(&grads[col..], pixels, end - col, channels);
                    let mut sums = cell.part(0..patch.count(), col..end);
                    if depthwise {
                        let left = Left {
                            data: &images[first_col..],
                            rows: patch,
                            depth,
                        };
                        multiply_lanewise(
                            &left,
                            whole_vectors(grads, packed),
                            start.into(),
                            &mut sums,
                        );
                    } else {
                        let left = Left {
                            data: &images[group * shape.group_inputs()..],
                            rows: patch,
                            depth,
                        };
                        multiply(
                            &left,
                            for_tiles(grads, patch.count(), packed),
                            start.into(),
                            &mut sums,
                        );
                    }
                    col = end;
                }
                start = Start::Output;
            }
        },
    );
    partials::add_up(data_mut::<T>(&mut sums)?, len);

    let [_, inputs, kernel_height, kernel_width] = shape.weight();
    let weight = sums.narrow(0, 0, patch_len * channels)?.reshape([
        kernel_height,
        kernel_width,
        inputs,
        channels,
    ])?;
    let mut bias = uninit(&[channels], T::DTYPE)?;
    data_mut::<T>(&mut bias)?.copy_from_slice(&data::<T>(&sums)?[len - channels..len]);
    Ok(ParamGrads {
        weight: in_order(&weight.permute([3, 2, 0, 1])?, &[0, 1, 2, 3])?,
        bias,
    })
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
