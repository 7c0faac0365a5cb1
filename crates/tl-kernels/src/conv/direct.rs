//! A piece of the forward pass as one product: patches, read in place, times packed weights.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Lhs, Offsets, Output, Rhs, SPARSE_ROWS, SparseLhs, TileEpilogue, UnpackedRhs, matmul_depthwise,
    matmul_sparse, matmul_tiles,
};

use super::Conv;
use super::padding::PaddedLayout;
use super::weights::PackedWeights;
use crate::Result;
use crate::algorithm::Algorithm;
use crate::gemm::multiply_packed;
use crate::parallel::{even_part, parts};
use crate::pieces::Piece;

/// The pixels that one group computes before the next has its turn, or that pass over large weights.
const PIXELS_AT_ONCE: usize = 96;

/// Weights of more bytes than this are multiplied in blocks, each of which is fetched ahead.
pub(super) const LARGE_WEIGHTS: usize = 128 << 10;

/// The im2col matrix of any piece, as tables of offsets into its padded input.
pub(super) struct Patches {
    layout: PaddedLayout,
    /// Where the patch of each output pixel starts.
    starts: Block<usize>,
    /// Where each value lies within a patch.
    within: Block<usize>,
    /// The values in a piece's padded input, or 0 if the images can be read where they are.
    pub scratch_len: usize,
}

impl Patches {
    /// For pieces of at most `[samples, rows]`. With `flipped`, the kernel is flipped by 180°.
    pub fn new(conv: &Conv, [samples, rows]: [usize; 2], flipped: bool) -> Result<Self> {
        let (layout, last) = (conv.padded_layout(conv.in_channels), conv.taps() - 1);
        let taps = (0..conv.taps()).map(|tap| if flipped { last - tap } else { tap });
        // Depthwise tiles round a pixel up to whole vectors.
        let overreads = conv.is_depthwise() && !conv.in_channels.is_multiple_of(conv.lanes());
        let len = (samples - 1) * layout.image_len
            + layout.rows_under(&(0..rows)).len() * layout.row_stride;
        Ok(Self {
            starts: layout.patch_starts_of_rows(samples, rows)?,
            within: layout.patch(taps, conv.group_inputs())?,
            scratch_len: if layout.is_unpadded() && !overreads {
                0
            } else {
                len + conv.lanes()
            },
            layout,
        })
    }

    /// The patches of `piece`, whose input is first padded into `scratch` if need be.
    fn of<'a, T: Float>(
        &'a self,
        images: &'a [T],
        piece: &Piece,
        pixels: usize,
        scratch: &'a mut [T],
    ) -> Lhs<'a, T> {
        let (layout, rows) = (&self.layout, self.layout.rows_under(&piece.rows));
        let data = match self.scratch_len {
            0 => &images[piece.samples.start * layout.image_len + rows.start * layout.row_stride..],
            _ => layout.pad_rows(images, piece.samples.clone(), rows, scratch),
        };
        // Evenly spaced offsets are quicker to follow than a table.
        let (values, is_run) = (
            self.within.len(),
            self.within.last() == Some(&(self.within.len() - 1)) && self.within[0] == 0,
        );
        Lhs {
            data,
            rows: Offsets::table(&self.starts[..pixels]),
            depth: if is_run {
                Offsets::spaced(values, 1)
            } else {
                Offsets::table(&self.within)
            },
        }
    }
}

impl Conv {
    /// Writes a piece's channels from `first_channel` on. Any columns past the real channels are unspecified.
    pub(super) fn run_direct<T: Float>(
        &self,
        (patches, images): (&Patches, &[T]),
        weights: &PackedWeights<T>,
        epilogue: TileEpilogue<'_, T>,
        (piece, first_channel): (&Piece, usize),
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let [pixels, cols] = output.size();
        let lhs = patches.of(images, piece, pixels, scratch);
        match weights.algorithm {
            Algorithm::SkipZeros => {
                self.skip_zeros(&patches.layout, lhs, weights.get(0), epilogue, output)
            }
            Algorithm::Depthwise => matmul_depthwise(&lhs, weights.get(0), epilogue, output),
            _ if self.groups > 1 => self.by_groups(lhs, weights, epilogue, output),
            _ if self.weight_bytes() <= LARGE_WEIGHTS => {
                matmul_tiles(&lhs, weights.get(0), epilogue, output)
            }
            _ => {
                let strip_weights = &weights.values[first_channel * self.patch_len()..];
                for (first, pixels) in parts(pixels, even_part(pixels, PIXELS_AT_ONCE, 6)) {
                    let lhs = Lhs {
                        rows: lhs.rows.part(first..first + pixels).1,
                        ..lhs
                    };
                    multiply_packed(
                        &self.machine,
                        &lhs,
                        strip_weights,
                        epilogue,
                        &mut output.part(first..first + pixels, 0..cols),
                    );
                }
            }
        }
    }

    fn by_groups<T: Float>(
        &self,
        patches: Lhs<'_, T>,
        weights: &PackedWeights<T>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) {
        let cols = self.group_outputs();
        // Groups share cache lines, so they take turns on a few pixels at a time.
        for (first, pixels) in parts(patches.rows.count(), PIXELS_AT_ONCE) {
            let rows = patches.rows.part(first..first + pixels).1;
            for group in 0..self.groups {
                let data = &patches.data[group * self.group_inputs()..];
                // Whole vectors are quicker to store, and the next groups overwrite the excess.
                let end = self
                    .out_channels
                    .min(group * cols + cols.next_multiple_of(self.lanes()));
                matmul_tiles(
                    &Lhs {
                        data,
                        rows,
                        ..patches
                    },
                    weights.get(group),
                    epilogue.at([0, group * cols]),
                    &mut output.part(first..first + pixels, group * cols..end),
                );
            }
        }
    }

    /// The sparse kernel needs contiguous rows, so it takes the patches a run at a time.
    fn skip_zeros<T: Float>(
        &self,
        layout: &PaddedLayout,
        patches: Lhs<'_, T>,
        weights: Rhs<'_, T>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) {
        let Rhs::Rows(weights, stride) = weights else {
            unreachable!("weights for skipping zeros lie in rows");
        };
        let (all_pixels, run_len, runs) = (patches.rows.count(), self.run_len(), self.runs());
        let band = all_pixels
            .div_ceil(all_pixels.div_ceil(SPARSE_ROWS).max(1))
            .max(1);
        for (first, pixels) in parts(all_pixels, band) {
            let rows = patches.rows.part(first..first + pixels).1;
            let output = &mut output.part(first..first + pixels, 0..self.out_channels);
            for run in 0..runs {
                let lhs = SparseLhs {
                    data: &patches.data[layout.run(run)..],
                    rows,
                    depth: run_len,
                };
                let rhs = UnpackedRhs::Rows(
                    &weights[run * run_len * stride..],
                    Offsets::spaced(run_len, stride),
                );
                matmul_sparse(&lhs, rhs, epilogue.within(run..run + 1, runs), output);
            }
        }
    }
}
