//! The weights' gradient by Winograd's F(4×4, 3×3).
//!
//! Tiles of the input and of the output's gradient are transformed to 6×6 points. At each point, their
//! product is summed over the tiles, and the sums are transformed to 3×3 kernels at the end.

use std::ops::Range;

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{
    Addend, FromPoints, Matrix, Output, Rhs, Tiling, ToPoints, from_points, matmul_tiles, sum_rows,
    to_points, transpose,
};

use crate::conv::Conv;
use crate::conv::winograd::{STRIP, point_stride};
use crate::parallel::{for_each_part, parts};
use crate::{Result, partials};

const POINTS: usize = 36;

/// The tiles that are transformed and multiplied at a time. It fixes the order of the sums.
const BLOCK_TILES: usize = 32;

/// The fewest tiles that are worth a partial sum.
const PARTIAL_TILES: usize = 128;

/// Writes the contiguous gradients of the weight and the bias, from channels-last tensors.
pub(super) fn weight_grad<T: Float>(
    conv: &Conv,
    images: &[T],
    grads: &[T],
    [weight, bias]: [&mut [T]; 2],
) -> Result<()> {
    let (machine, [height, width]) = (&conv.machine, conv.windows.output);
    let tiling = Tiling {
        side: 4,
        rows: 0..height,
        width,
    };
    let tiles = conv.batch * tiling.tiles_per_image();
    // Even a short sum is halved, if nothing else would give a second thread work.
    let is_one_cell = conv.in_channels.max(conv.out_channels) <= STRIP;
    let least_tiles = if is_one_cell {
        (tiles / 2).clamp(BLOCK_TILES, PARTIAL_TILES)
    } else {
        PARTIAL_TILES
    };
    let partials = partials::count(weight.len(), tiles, tiles, least_tiles);

    // A task sums some tiles for a strip of the input's channels and one of the output's.
    let [inputs, outputs] =
        [conv.in_channels, conv.out_channels].map(|channels| machine.strips::<T>(channels, STRIP));
    let [most_inputs, most_outputs] =
        [&inputs, &outputs].map(|strips| strips.clone().map(|strip| strip.1).max().unwrap_or(0));
    let cell_len = ((9 * most_inputs + 1) * most_outputs).next_multiple_of(16);
    let cells = outputs
        .clone()
        .flat_map(|output| inputs.clone().map(move |input| (output, input)));
    let partial_len = cells.clone().count() * cell_len;
    let mut sums = Block::new(partials * partial_len)?;
    let lens = [
        BLOCK_TILES * most_inputs,
        BLOCK_TILES * most_outputs,
        most_inputs * most_outputs,
    ];
    let task = Task {
        conv,
        images,
        grads,
        tiling,
        strides: lens.map(point_stride),
    };
    let mut scratch = Scratch::new(
        machine.threads,
        (POINTS + 1) * task.strides.iter().sum::<usize>(),
    )?;
    let shares =
        (0..partials).map(|partial| partial * tiles / partials..(partial + 1) * tiles / partials);
    let tasks = shares.flat_map(|tiles| cells.clone().map(move |cell| (tiles.clone(), cell)));
    tl_par::for_each_with(
        scratch.parts(),
        tasks.zip(sums.chunks_exact_mut(cell_len)),
        |scratch, ((tiles, cell), sums)| {
            task.sum(tiles, cell, sums, scratch);
        },
    );
    partials::add_up(&mut sums, partial_len);

    let filter_len = conv.patch_len();
    let cells = cells.zip(sums.chunks_exact(cell_len));
    for (((first, outputs), (_, inputs)), cell) in cells.clone() {
        bias[first..][..outputs].copy_from_slice(&cell[9 * outputs * inputs..][..outputs]);
    }
    for_each_part(weight, filter_len, 1, |start, filters| {
        let wanted = start / filter_len..(start + filters.len()) / filter_len;
        for (((first, outputs), (input, inputs)), cell) in cells.clone() {
            for output in wanted.start.max(first)..wanted.end.min(first + outputs) {
                let filter = &mut filters[(output - wanted.start) * filter_len + 9 * input..];
                transpose(
                    &cell[(output - first) * inputs..],
                    outputs * inputs,
                    filter,
                    9,
                    9,
                    inputs,
                );
            }
        }
    });
    Ok(())
}

/// A first channel, and how many there are.
type Strip = (usize, usize);

struct Task<'a, T> {
    conv: &'a Conv,
    images: &'a [T],
    grads: &'a [T],
    tiling: Tiling,
    /// The distances between the points of the input, of the gradient, and of their product.
    strides: [usize; 3],
}

impl<T: Float> Task<'_, T> {
    /// Writes `[tap][output][input]` and then a bias for each output to `sums`.
    fn sum(
        &self,
        tiles: Range<usize>,
        ((first_output, outputs), (first_input, inputs)): (Strip, Strip),
        sums: &mut [T],
        scratch: &mut [T],
    ) {
        let (conv, [input_stride, grad_stride, product_stride]) = (self.conv, self.strides);
        let (input_points, scratch) = scratch.split_at_mut((POINTS + 1) * input_stride);
        let (grad_points, products) = scratch.split_at_mut((POINTS + 1) * grad_stride);
        let (kernels, biases) = sums.split_at_mut(9 * outputs * inputs);
        biases.fill(T::ZERO);
        for (done, count) in parts(tiles.len(), BLOCK_TILES) {
            let input = ToPoints {
                tiling: &self.tiling,
                tiles: tiles.start + done..tiles.start + done + count,
                reads: 6,
                pixels: &self.images[first_input..],
                size: conv.windows.input,
                padding: conv.windows.padding,
                channels: inputs,
                pixel_stride: conv.in_channels,
                point_stride: input_stride,
            };
            to_points(&input, input_points);
            let grad = ToPoints {
                reads: 4,
                pixels: &self.grads[first_output..],
                size: conv.windows.output,
                padding: [0, 0],
                channels: outputs,
                pixel_stride: conv.out_channels,
                point_stride: grad_stride,
                ..input
            };
            to_points(&grad, grad_points);
            sum_rows(
                &grad_points[POINTS * grad_stride..],
                outputs,
                count,
                &mut biases[..outputs],
            );
            let addend = if done == 0 {
                Addend::Zero
            } else {
                Addend::Output
            };
            for point in 0..POINTS {
                let lhs =
                    Matrix::row_major(&grad_points[point * grad_stride..], count, outputs, outputs)
                        .transposed();
                let product = &mut Output::matrix(
                    &mut products[point * product_stride..],
                    outputs,
                    inputs,
                    inputs,
                );
                matmul_tiles(
                    &lhs.into(),
                    Rhs::Rows(&input_points[point * input_stride..], inputs),
                    addend.into(),
                    product,
                );
            }
        }
        // The products are the points of one tile with very many channels.
        let job = FromPoints {
            tiling: &Tiling {
                side: 3,
                rows: 0..3,
                width: 3,
            },
            tiles: 0..1,
            points: products,
            point_stride: product_stride,
            epilogue: Addend::Zero.into(),
        };
        from_points(
            &job,
            &mut Output::matrix(kernels, 9, outputs * inputs, outputs * inputs),
        );
    }
}
