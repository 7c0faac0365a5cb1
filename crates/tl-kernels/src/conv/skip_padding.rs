//! A piece of the forward pass where much of each patch is padding: small images, or wide dilations.
//!
//! The output is cut into rectangles, in each of which the same taps fall inside the image. Only those
//! taps are multiplied, and the image is read where it is.

use std::ops::Range;

use tl_simd::Float;
use tl_simd::internal::{Lhs, Offsets, Output, Rhs, TileEpilogue, matmul_tiles, panel_vectors};

use super::Conv;
use super::weights::PackedWeights;
use crate::parallel::parts;
use crate::pieces::Piece;

/// The pixels of a rectangle whose positions are listed at a time. A multiple of every tile's height.
const PIXELS_AT_ONCE: usize = 96;

/// Along one axis, some outputs, and the taps that fall inside the image for each of them.
struct Span {
    outputs: Range<usize>,
    taps: Range<usize>,
}

impl Conv {
    /// The share of all taps of all patches that fall inside the image.
    pub(super) fn share_inside(&self) -> f32 {
        let w = &self.windows;
        let share = |axis: usize| {
            let outputs_inside = |tap: usize| {
                let before = |col: usize| {
                    col.saturating_sub(tap * w.dilation[axis])
                        .div_ceil(w.stride[axis])
                        .min(w.output[axis])
                };
                (before(w.padding[axis] + w.input[axis]) - before(w.padding[axis])) as f32
            };
            (0..w.kernel[axis]).map(outputs_inside).sum::<f32>()
                / (w.output[axis] as f32 * w.kernel[axis] as f32)
        };
        share(0) * share(1)
    }

    /// Writes a piece's channels from `first_channel` on, with weights that were packed as for `Tiles`.
    pub(super) fn run_skipping_padding<T: Float>(
        &self,
        images: &[T],
        weights: &PackedWeights<T>,
        epilogue: TileEpilogue<'_, T>,
        (piece, first_channel): (&Piece, usize),
        output: &mut Output<'_, T>,
    ) {
        let (w, cols) = (self.windows, output.size()[1]);
        let (mut sources, mut targets) = ([0; PIXELS_AT_ONCE], [0; PIXELS_AT_ONCE]);
        for down in self.spans(0, piece.rows.clone()) {
            for across in self.spans(1, 0..w.output[1]) {
                let mut pixels = (0..piece.samples.len()).flat_map(|sample| {
                    let rows = down.outputs.clone().map(move |y| (sample, y));
                    rows.flat_map(|(sample, y)| across.outputs.clone().map(move |x| [sample, y, x]))
                });
                let count = piece.samples.len() * down.outputs.len() * across.outputs.len();
                for (_, len) in parts(count, PIXELS_AT_ONCE) {
                    for (i, [sample, y, x]) in pixels.by_ref().take(len).enumerate() {
                        let [top, left] = [
                            self.first_inside(0, y, &down),
                            self.first_inside(1, x, &across),
                        ];
                        let row = (piece.samples.start + sample) * w.input[0] + top;
                        sources[i] = (row * w.input[1] + left) * self.in_channels;
                        targets[i] =
                            (sample * piece.rows.len() + y - piece.rows.start) * w.output[1] + x;
                    }
                    let (rows, mut output) = (
                        Offsets::table(&sources[..len]),
                        output.select_rows(&mut targets[..len]),
                    );
                    let taps = [down.taps.clone(), across.taps.clone()];
                    for group in 0..self.groups {
                        let cols = match self.groups {
                            1 => 0..cols,
                            _ => group * self.group_outputs()..(group + 1) * self.group_outputs(),
                        };
                        let Rhs::Packed(panels) = weights.get(group) else {
                            unreachable!("the weights are in panels");
                        };
                        self.multiply_taps(
                            (&images[group * self.group_inputs()..], rows),
                            &panels[first_channel * self.patch_len()..],
                            &taps,
                            epilogue.at([0, cols.start]),
                            &mut output.part(0..len, cols),
                        );
                    }
                }
            }
        }
    }

    /// Sums a rectangle of taps, a run at a time. `rows` are where each pixel's first one lies in `images`.
    fn multiply_taps<T: Float>(
        &self,
        (images, rows): (&[T], Offsets<'_>),
        panels: &[T],
        [down, across]: &[Range<usize>; 2],
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) {
        let (w, [pixels, cols]) = (self.windows, output.size());
        if down.is_empty() || across.is_empty() {
            let lhs = Lhs {
                data: images,
                rows,
                depth: Offsets::spaced(0, 1),
            };
            return matmul_tiles(&lhs, Rhs::Packed(&[]), epilogue, output);
        }
        let run_taps = self.taps_per_run().min(across.len());
        let (runs_across, depth) = (
            across.len() / run_taps,
            Offsets::spaced(run_taps * self.group_inputs(), 1),
        );
        let (mut col, runs) = (0, down.len() * runs_across);
        while col < cols {
            let width = self.lanes()
                * panel_vectors(self.machine.registers, (cols - col).div_ceil(self.lanes()));
            let output = &mut output.part(0..pixels, col..cols.min(col + width));
            for run in 0..runs {
                let (y, x) = (run / runs_across, run % runs_across);
                let data = &images
                    [(y * w.dilation[0] * w.input[1] + x * w.dilation[1]) * self.in_channels..];
                let tap = (down.start + y) * w.kernel[1] + across.start + x;
                let rhs = Rhs::Packed(
                    &panels[col * self.patch_len() + tap * self.group_inputs() * width..],
                );
                let epilogue = epilogue.at([0, col]).within(run..run + 1, runs);
                matmul_tiles(&Lhs { data, rows, depth }, rhs, epilogue, output);
            }
            col += width;
        }
    }

    /// Cuts `outputs` along `axis` wherever the taps inside the image change.
    fn spans(&self, axis: usize, mut outputs: Range<usize>) -> impl Iterator<Item = Span> {
        let w = self.windows;
        let taps_of = move |output: usize| {
            let reaching = |col: usize| {
                col.saturating_sub(output * w.stride[axis])
                    .div_ceil(w.dilation[axis])
                    .min(w.kernel[axis])
            };
            reaching(w.padding[axis])..reaching(w.padding[axis] + w.input[axis])
        };
        std::iter::from_fn(move || {
            let start = outputs.next()?;
            let taps = taps_of(start);
            outputs.start = outputs
                .clone()
                .find(|&next| taps_of(next) != taps)
                .unwrap_or(outputs.end);
            Some(Span {
                outputs: start..outputs.start,
                taps,
            })
        })
    }

    /// Along `axis`, where the first tap of `span` lies in the image for one of its outputs.
    fn first_inside(&self, axis: usize, output: usize, span: &Span) -> usize {
        let w = &self.windows;
        match span.taps.is_empty() {
            true => 0,
            false => output * w.stride[axis] + span.taps.start * w.dilation[axis] - w.padding[axis],
        }
    }
}
