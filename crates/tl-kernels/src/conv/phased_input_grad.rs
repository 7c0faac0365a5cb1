//! The input's gradient under a stride, by polyphase decomposition. An input pixel's phase is its
//! position modulo the stride, and each phase is a stride-1 convolution with only some of the taps.

use std::ops::Range;

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Lhs, Offsets, Output, Rhs, Windows, matmul_depthwise, matmul_tiles,
};

use super::Conv;
use crate::Result;
use crate::pieces::Pieces;
use crate::view::View;

/// The phases are listed, so their number is bounded. Larger strides are scattered.
const MOST_PHASES: usize = 64;

/// One axis of the convolution.
#[derive(Clone, Copy)]
struct Axis {
    kernel: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
    /// How many outputs before the nearest one an input can still reach.
    reach: usize,
    /// The zeros needed on each side of the output's gradient.
    border: usize,
}

impl Axis {
    fn new(windows: &Windows, axis: usize) -> Self {
        let (stride, padding) = (windows.stride[axis], windows.padding[axis]);
        let (kernel, dilation) = (windows.kernel[axis], windows.dilation[axis]);
        let reach = (kernel - 1) * dilation / stride;
        let last = (windows.input[axis] - 1 + padding) / stride;
        let after = last.saturating_sub(windows.output[axis] - 1);
        let border = reach.saturating_sub(padding / stride).max(after);
        Self {
            kernel,
            stride,
            padding,
            dilation,
            reach,
            border,
        }
    }

    /// An input's phase, and the first position in the padded gradient that contributes to it.
    fn locate(&self, input: usize) -> (usize, usize) {
        let at = input + self.padding;
        (
            at % self.stride,
            at / self.stride + self.border - self.reach,
        )
    }

    /// The taps of a phase, each with how far beyond that first position its gradient lies.
    fn taps(self, phase: usize) -> impl Iterator<Item = (usize, usize)> {
        let taps = (0..self.kernel).filter(move |tap| tap * self.dilation % self.stride == phase);
        taps.map(move |tap| (tap, self.reach - tap * self.dilation / self.stride))
    }
}

/// How many products one row of a phase takes, and their depth per tap and their columns.
fn products(conv: &Conv) -> [usize; 3] {
    match conv.is_depthwise() {
        true => [1, 1, conv.in_channels],
        false => [conv.groups, conv.group_outputs(), conv.group_inputs()],
    }
}

/// Roughly the cycles that [`gather`] takes, if it can be used.
pub(super) fn cycles(conv: &Conv) -> Option<usize> {
    let Windows {
        input: [height, width],
        stride,
        ..
    } = conv.windows;
    let ([groups, depth, cols], phases) = (products(conv), stride[0] * stride[1]);
    // Tiles are up to eight pixels tall, and each call takes about a hundred cycles.
    let pixels = width.div_ceil(stride[1]).next_multiple_of(8);
    let per_vector = (depth * conv.taps()).div_ceil(phases) * 5 / 8 + 2;
    let per_call = (pixels * cols.div_ceil(conv.lanes()))
        .saturating_mul(per_vector)
        .saturating_add(100);
    (phases <= MOST_PHASES).then(|| {
        per_call
            .saturating_mul(conv.batch * height * groups)
            .saturating_mul(stride[1])
    })
}

pub(super) fn gather<T: Float>(
    conv: &Conv,
    weight: View<'_, T>,
    output_grad: View<'_, T>,
    grad: &mut [T],
) -> Result<()> {
    let [down, across] = [0, 1].map(|axis| Axis::new(&conv.windows, axis));
    let (grads, layout) = conv.padded_output_grad(output_grad, [down.border, across.border])?;
    let ([groups, depth, cols], lanes) = (products(conv), conv.lanes());

    // The taps are sorted by phase. Each has `depth` offsets, and as many rows of weights per group.
    let (len, padded_cols) = (conv.taps() * depth, cols.next_multiple_of(lanes));
    let mut offsets = Block::new(len)?;
    let mut weights = Block::<T>::zeroed(groups * len * padded_cols)?;
    let mut phases: [Range<usize>; MOST_PHASES] = std::array::from_fn(|_| 0..0);
    let (filters, mut row) = (weight.dense(&[0, 1, 2, 3])?, 0);
    for (index, phase) in phases[..down.stride * across.stride].iter_mut().enumerate() {
        phase.start = row;
        for (tap_y, y) in down.taps(index / across.stride) {
            for (tap_x, x) in across.taps(index % across.stride) {
                for channel in 0..depth {
                    offsets[row] = y * layout.row_stride + x * layout.pixel_stride + channel;
                    for group in 0..groups {
                        let first = (group * depth + channel) * cols * conv.taps()
                            + tap_y * across.kernel
                            + tap_x;
                        let to = &mut weights[(group * len + row) * padded_cols..][..cols];
                        for (to, &from) in to
                            .iter_mut()
                            .zip(filters[first..].iter().step_by(conv.taps()))
                        {
                            *to = from;
                        }
                    }
                    row += 1;
                }
            }
        }
        phase.end = row;
    }
    let offsets = Offsets::table(&offsets);
    let phases = phases.map(|rows| (rows.start, offsets.part(rows).1));

    let ([height, width], channels) = (conv.windows.input, conv.in_channels);
    let pieces = Pieces::for_threads(conv.batch, height, usize::MAX, cycles(conv).unwrap_or(0));
    let kernel = if conv.is_depthwise() {
        matmul_depthwise
    } else {
        matmul_tiles
    };
    let write_row = |sample: usize, y: usize, row: &mut [T]| {
        let (phase_y, top) = down.locate(y);
        for x in 0..width.min(across.stride) {
            let (phase_x, left) = across.locate(x);
            let (first_row, taps) = phases[phase_y * across.stride + phase_x];
            let pixels = (width - x).div_ceil(across.stride);
            let first =
                sample * layout.image_len + top * layout.row_stride + left * layout.pixel_stride;
            let mut output = Output::matrix(
                &mut row[x * channels..],
                pixels,
                channels,
                across.stride * channels,
            );
            for group in 0..groups {
                let lhs = Lhs {
                    data: &grads[first + group * depth..],
                    rows: Offsets::spaced(pixels, layout.pixel_stride),
                    depth: taps,
                };
                let rhs = Rhs::Rows(
                    &weights[(group * len + first_row) * padded_cols..],
                    padded_cols,
                );
                // Whole vectors are quicker to store, and the next groups overwrite the excess.
                let cols = group * cols..channels.min(group * cols + padded_cols);
                kernel(
                    &lhs,
                    rhs,
                    Addend::Zero.into(),
                    &mut output.part(0..pixels, cols),
                );
            }
        }
    };
    tl_par::for_each(pieces.split(grad, width * channels), |(piece, part)| {
        let rows = piece
            .samples
            .flat_map(|sample| piece.rows.clone().map(move |y| (sample, y)));
        for ((sample, y), row) in rows.zip(part.chunks_exact_mut(width * channels)) {
            write_row(sample, y, row);
        }
    });
    Ok(())
}
