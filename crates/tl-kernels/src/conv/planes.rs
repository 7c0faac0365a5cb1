//! A piece of the forward pass with pixels in the lanes, for a convolution whose channels would waste them.
//!
//! A block of the input is transposed into a padded plane for each channel, and for each phase of the
//! stride. Every tap is then the same plane, shifted. The results are transposed back.

use std::ops::Range;

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Matrix, Offsets, Output, PlanarRhs, TileEpilogue, Windows, matmul_planes, transpose,
    transpose_into,
};

use super::Conv;
use crate::Result;
use crate::parallel::{even_part, parts};
use crate::pieces::Piece;

/// The depth that is summed at a time, which keeps the rounding error small.
const KC: usize = 512;

/// Long rows, as of audio, are cut into blocks of about this many pixels.
const BLOCK_COLS: usize = 512;

/// How the taps along one axis fall into phases.
#[derive(Clone, Copy)]
struct Axis {
    input: usize,
    output: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
    /// Tap `t` reads phase `t % phases`,
    phases: usize,
    /// shifted by `t / phases` times this.
    shift: usize,
}

impl Axis {
    /// Down and across.
    fn both(windows: &Windows) -> [Self; 2] {
        let windows = &as_one_row(windows).unwrap_or(*windows);
        [0, 1].map(|axis| {
            let (kernel, stride, dilation) = (
                windows.kernel[axis],
                windows.stride[axis],
                windows.dilation[axis],
            );
            let phases = (1..kernel)
                .find(|taps| (taps * dilation).is_multiple_of(stride))
                .unwrap_or(kernel);
            Self {
                input: windows.input[axis],
                output: windows.output[axis],
                kernel,
                stride,
                padding: windows.padding[axis],
                dilation,
                phases,
                shift: phases.saturating_mul(dilation) / stride,
            }
        })
    }

    /// How much longer a plane is than its block of the output.
    fn halo(&self) -> usize {
        (self.kernel - 1) / self.phases * self.shift
    }

    /// The positions in a phase's plane under `outputs` that aren't padding, and the first one's in the input.
    fn inside(&self, outputs: &Range<usize>, phase: usize) -> (Range<usize>, usize) {
        let origin = outputs.start * self.stride + phase * self.dilation;
        let before = |end: usize| {
            end.saturating_sub(origin)
                .div_ceil(self.stride)
                .min(outputs.len() + self.halo())
        };
        let positions = before(self.padding)..before(self.padding + self.input);
        let first = (origin + positions.start * self.stride).saturating_sub(self.padding);
        (positions, first)
    }
}

/// The same windows over the image as one long row, if it is a column or they are single pixels.
fn as_one_row(windows: &Windows) -> Option<Windows> {
    let is_column = [windows.input[1], windows.kernel[1], windows.padding[1]] == [1, 1, 0];
    let is_pointwise =
        (windows.kernel, windows.stride, windows.padding) == ([1; 2], [1; 2], [0; 2]);
    (is_column || is_pointwise).then(|| Windows {
        input: [1, windows.input[0] * windows.input[1]],
        output: [1, windows.output[0] * windows.output[1]],
        kernel: [1, windows.kernel[0]],
        stride: [1, windows.stride[0]],
        padding: [0, windows.padding[0]],
        dilation: [1, windows.dilation[0]],
    })
}

/// The planes of any piece.
pub(super) struct Planes {
    axes: [Axis; 2],
    /// The output's columns in a block.
    cols: usize,
    /// The rows of one sample in a plane, and their length.
    size: [usize; 2],
    plane_len: usize,
    input_planes: usize,
    /// Where the vectors that cover the output's pixels start.
    starts: Block<usize>,
    /// Where each weight of a filter finds its input.
    depth: Block<usize>,
    pub scratch_len: usize,
}

impl Conv {
    /// Roughly the cycles that one image takes as planes.
    pub(super) fn planes_cycles(&self) -> f32 {
        /// To set up the transposing of a row.
        const PER_ROW: f32 = 70.0;
        let ([down, across], lanes) = (Axis::both(&self.windows), self.lanes() as f32);
        let [height, width] = [down, across].map(|axis| axis.output as f32 + axis.halo() as f32);
        let vectors =
            down.output as f32 * (width / lanes).min((across.output as f32 / lanes).ceil());
        // Fewer outputs than four share a vector's unaligned load.
        let outputs = self.group_outputs();
        let per_tap = (outputs / 4 * 2) as f32 + [0.0, 1.1, 1.3, 2.0][outputs % 4];
        let sums = self.groups as f32 * (per_tap * self.patch_len() as f32 + 2.0 * outputs as f32);
        let row = |pixels: f32, channels: usize| {
            let each = if channels < 4 {
                1.0
            } else {
                self.machine.costs.transpose
            };
            PER_ROW + pixels * channels as f32 * each
        };
        vectors.max(2.0) * sums
            + (down.phases * across.phases) as f32 * height * row(width, self.in_channels)
            + down.output as f32 * row(across.output as f32, self.out_channels)
    }
}

impl Planes {
    /// For pieces of at most `[samples, rows]`. With `flipped`, the kernel is flipped by 180°.
    pub fn new(conv: &Conv, [samples, rows]: [usize; 2], flipped: bool) -> Result<Self> {
        let (axes @ [down, across], lanes) = (Axis::both(&conv.windows), conv.lanes());
        let [rows, cols] = match as_one_row(&conv.windows) {
            Some(_) => [1, rows * conv.windows.output[1]],
            None => [rows, across.output],
        };
        let cols = even_part(cols, BLOCK_COLS.max(4 * across.halo()), lanes);
        let size @ [height, width] = [rows + down.halo(), cols + across.halo()];
        // An odd number of cache lines, so that the planes fall in different sets of the cache.
        let line = 64 / conv.value_bytes;
        let plane_len = ((samples * height * width + lanes).div_ceil(line) | 1) * line;

        let vector_starts = || {
            let all_rows = (0..samples).flat_map(|sample| sample * height..sample * height + rows);
            // A vector that runs past the end of a row may cover the start of the next.
            let rows = all_rows.scan(0, |covered, row| {
                let rest = (row * width).max(*covered)..row * width + cols;
                *covered = rest.start + rest.len().next_multiple_of(lanes);
                Some(rest.step_by(lanes))
            });
            rows.flatten()
        };
        let mut starts = Block::new(vector_starts().count())?;
        starts
            .iter_mut()
            .zip(vector_starts())
            .for_each(|(slot, start)| *slot = start);

        let (mut depth, taps) = (Block::new(conv.patch_len())?, conv.taps());
        for tap in 0..taps {
            let source = if flipped { taps - 1 - tap } else { tap };
            let (y, x) = (source / across.kernel, source % across.kernel);
            let phase = y % down.phases * across.phases + x % across.phases;
            let shift = y / down.phases * down.shift * width + x / across.phases * across.shift;
            for (channel, offsets) in depth.chunks_exact_mut(taps).enumerate() {
                offsets[tap] = (phase * conv.in_channels + channel) * plane_len + shift;
            }
        }
        let input_planes = down.phases * across.phases * conv.in_channels;
        Ok(Self {
            axes,
            cols,
            size,
            plane_len,
            input_planes,
            starts,
            depth,
            scratch_len: (input_planes + conv.out_channels).saturating_mul(plane_len),
        })
    }

    /// Writes all channels of a piece. The `filters` are contiguous.
    pub fn run<T: Float>(
        &self,
        (conv, images): (&Conv, &[T]),
        filters: &[T],
        epilogue: TileEpilogue<'_, T>,
        piece: &Piece,
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let ([height, width], channels) = (self.size, conv.out_channels);
        let (inputs, sums) =
            scratch[..self.scratch_len].split_at_mut(self.input_planes * self.plane_len);
        let row_len = conv.windows.output[1];
        let [rows, all_cols] = match as_one_row(&conv.windows) {
            Some(_) => [0..1, piece.rows.start * row_len..piece.rows.end * row_len],
            None => [piece.rows.clone(), 0..row_len],
        };
        for (col, cols) in parts(all_cols.len(), self.cols) {
            let block = [
                rows.clone(),
                all_cols.start + col..all_cols.start + col + cols,
            ];
            self.load(
                images,
                conv.in_channels,
                piece.samples.clone(),
                &block,
                inputs,
            );
            let end = ((piece.samples.len() - 1) * height + rows.len() - 1) * width + cols;
            self.multiply(conv, filters, (inputs, end), epilogue.transposed(), sums);
            for sample in 0..piece.samples.len() {
                for row in 0..rows.len() {
                    let pixel = (sample * rows.len() + row) * all_cols.len() + col;
                    let pixels = &mut output.part(pixel..pixel + cols, 0..channels);
                    transpose_into(
                        &sums[(sample * height + row) * width..],
                        self.plane_len,
                        pixels,
                    );
                }
            }
        }
    }

    /// Writes the input that lies under a block of the output.
    fn load<T: Float>(
        &self,
        images: &[T],
        channels: usize,
        samples: Range<usize>,
        [rows, cols]: &[Range<usize>; 2],
        planes: &mut [T],
    ) {
        let ([down, across], [height, width]) = (self.axes, self.size);
        planes.fill(T::ZERO);
        for (phase, planes) in planes
            .chunks_exact_mut(channels * self.plane_len)
            .enumerate()
        {
            let (rows, top) = down.inside(rows, phase / across.phases);
            let (cols, left) = across.inside(cols, phase % across.phases);
            for (index, sample) in samples.clone().enumerate().filter(|_| !cols.is_empty()) {
                for (step, row) in rows.clone().enumerate() {
                    let pixel =
                        (sample * down.input + top + step * down.stride) * across.input + left;
                    transpose(
                        &images[pixel * channels..],
                        across.stride.min(across.input) * channels,
                        &mut planes[(index * height + row) * width + cols.start..],
                        self.plane_len,
                        cols.len(),
                        channels,
                    );
                }
            }
        }
    }

    /// Writes a plane of `sums` for each output channel, as far as `end`.
    fn multiply<T: Float>(
        &self,
        conv: &Conv,
        filters: &[T],
        (inputs, end): (&[T], usize),
        epilogue: TileEpilogue<'_, T>,
        sums: &mut [T],
    ) {
        let (outputs, len) = (conv.group_outputs(), conv.patch_len());
        let starts =
            Offsets::table(&self.starts[..self.starts.partition_point(|&start| start < end)]);
        for (k, depth) in parts(len, even_part(len, KC, 1)) {
            let offsets = Offsets::table(&self.depth[k..k + depth]);
            for group in 0..conv.groups {
                let first = group * outputs;
                let rhs = PlanarRhs {
                    data: &inputs[group * conv.group_inputs() * self.plane_len..],
                    starts,
                    depth: offsets,
                };
                matmul_planes(
                    &Matrix::row_major(&filters[first * len + k..], outputs, depth, len),
                    &rhs,
                    epilogue.at([first, 0]).within(k..k + depth, len),
                    (&mut sums[first * self.plane_len..], self.plane_len),
                );
            }
        }
    }
}
