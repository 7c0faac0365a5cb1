//! The forward pass: patches, read in place, times packed weights.

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{
    Lhs, Offsets, Output, Rhs, SPARSE_ROWS, SparseLhs, TileEpilogue, UnpackedRhs, Windows,
    matmul_depthwise, matmul_sparse, matmul_tiles,
};

use super::padding::PaddedLayout;
use super::weights::PackedWeights;
use super::{Conv, ConvPass};
use crate::Result;
use crate::algorithm::Algorithm;
use crate::epilogue::Epilogue;
use crate::parallel::parts;
use crate::pieces::{Piece, Pieces};
use crate::pool::MaxPool;
use crate::view::Dense;

/// The most output pixels in a piece, which bounds the table of their positions.
const PIECE_PIXELS: usize = 2048;

/// The pixels that one group computes before the next has its turn.
const GROUPED_PIXELS: usize = 96;

/// The fewest pixels in a piece that skips zeros, since each such piece copies all of the weights.
const SPARSE_PIECE_PIXELS: usize = 128;

impl Conv {
    /// The algorithm of the forward pass on a [padded](Self::pad) input.
    pub fn forward_algorithm<T: Float>(&self, padded: &[T]) -> Algorithm {
        let len = self.batch * self.padded_layout(self.in_channels).image_len;
        self.algorithm_for(ConvPass::Forward, &padded[..len])
    }

    /// Convolves a [padded](Self::pad) input, and writes the channels-last `output`.
    pub fn forward<T: Float>(
        &self,
        padded: &[T],
        weights: &PackedWeights<T>,
        epilogue: Epilogue<'_, T>,
        output: &mut [T],
    ) -> Result<()> {
        self.forward_with_taps(padded, weights, false, epilogue, output)
    }

    /// As [`forward`](Self::forward). With `flipped`, the kernel is flipped by 180°.
    pub(super) fn forward_with_taps<T: Float>(
        &self,
        padded: &[T],
        weights: &PackedWeights<T>,
        flipped: bool,
        epilogue: Epilogue<'_, T>,
        output: &mut [T],
    ) -> Result<()> {
        let [height, width] = self.windows.output;
        let pieces = self.pieces(height, PIECE_PIXELS / width, !flipped);
        let patches = Patches::new(self, padded, pieces, flipped)?;
        let (lhs, channels) = (patches.as_lhs(), self.out_channels);
        tl_par::for_each(pieces.split(output, width * channels), |(piece, part)| {
            self.run_piece(
                &patches.layout,
                lhs,
                weights,
                epilogue,
                &piece,
                (part, channels),
            );
        });
        Ok(())
    }

    /// [`forward`](Self::forward) and then `pool`, which takes each piece while it is in cache.
    pub fn forward_pooled<T: Float>(
        &self,
        padded: &[T],
        weights: &PackedWeights<T>,
        bias: Option<&[T]>,
        pool: &MaxPool,
        (output, argmax): (&mut [T], Option<&mut [T]>),
    ) -> Result<()> {
        let [height, width] = self.windows.output;
        // Whole vectors are quicker to store.
        let stride = match self.groups == 1 || self.is_depthwise() {
            true => self.out_channels.next_multiple_of(self.lanes()),
            false => self.out_channels,
        };
        let Windows {
            output: [pooled_height, _],
            stride: [step, _],
            kernel,
            dilation,
            ..
        } = pool.windows;
        let (row_len, unpooled_bytes) = (width * stride, 2 * self.machine.l1);
        let most_rows = (unpooled_bytes / (row_len * size_of::<T>() * step)).max(2);
        let pieces = self.pieces(pooled_height, most_rows, true);
        let rows_each = match pieces.samples_each {
            1 => height.min((pieces.rows_each - 1) * step + (kernel[0] - 1) * dilation[0] + 1),
            samples => samples * height,
        };
        let mut scratch = Scratch::<T>::new(pieces.threads(), rows_each * row_len)?;
        let patches = Patches::new(self, padded, pieces, false)?;
        let (lhs, epilogue) = (
            patches.as_lhs(),
            Epilogue {
                bias,
                ..Epilogue::default()
            },
        );
        tl_par::for_each_with(
            scratch.parts(),
            pool.split(pieces, output, argmax),
            |unpooled, (piece, output, argmax)| {
                let rows = match piece.samples.len() {
                    1 => pool.windows.input_rows(&piece.rows),
                    _ => 0..height,
                };
                let needed = Piece {
                    samples: piece.samples.clone(),
                    rows,
                };
                self.run_piece(
                    &patches.layout,
                    lhs,
                    weights,
                    epilogue,
                    &needed,
                    (unpooled, stride),
                );
                pool.run_piece(&piece, (unpooled, stride), output, argmax);
            },
        );
        Ok(())
    }

    /// Cuts an output of `height` rows, pooled or not, into pieces of at most `most_rows`.
    fn pieces(&self, height: usize, most_rows: usize, may_skip: bool) -> Pieces {
        let (mut tasks, threads) = (self.machine.tasks(self.cycles()), self.machine.threads);
        if may_skip && self.may_skip_zeros(ConvPass::Forward) {
            let fitting = self.batch * self.pixels() / SPARSE_PIECE_PIXELS;
            tasks = tasks.min((fitting / threads).max(1) * threads);
        }
        Pieces::new(
            self.batch,
            height,
            most_rows.min((self.batch * height).div_ceil(tasks)),
        )
    }

    /// Writes a piece of the output, with its pixels `stride` apart. Channels past the real ones are unspecified.
    fn run_piece<T: Float>(
        &self,
        layout: &PaddedLayout,
        patches: Lhs<'_, T>,
        weights: &PackedWeights<T>,
        epilogue: Epilogue<'_, T>,
        piece: &Piece,
        (output, stride): (&mut [T], usize),
    ) {
        let width = self.windows.output[1];
        let (first, pixels) = (piece.rows.start * width, piece.row_count() * width);
        let patches = Lhs {
            data: &patches.data[piece.samples.start * layout.image_len..],
            rows: patches.rows.part(first..first + pixels).1,
            ..patches
        };
        let (output, (in_tile, after)) = (
            &mut Output::matrix(output, pixels, stride, stride),
            epilogue.split(),
        );
        match weights.algorithm {
            Algorithm::SkipZeros => {
                self.skip_zeros(layout, patches, weights.get(0), in_tile, output)
            }
            Algorithm::Depthwise => matmul_depthwise(&patches, weights.get(0), in_tile, output),
            _ if self.groups == 1 => matmul_tiles(&patches, weights.get(0), in_tile, output),
            _ => self.by_groups(patches, weights, in_tile, output),
        }
        after.apply([piece.samples.start * self.pixels() + first, 0], output);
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
        for (first, pixels) in parts(patches.rows.count(), GROUPED_PIXELS) {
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

/// The im2col matrix of a padded input, as tables of offsets into it.
struct Patches<'a, T> {
    images: Dense<'a, T>,
    layout: PaddedLayout,
    /// Where the patch of each output pixel of a piece starts.
    starts: Block<usize>,
    /// Where each value lies within a patch.
    within: Block<usize>,
}

impl<'a, T: Float> Patches<'a, T> {
    fn new(conv: &Conv, padded: &'a [T], pieces: Pieces, flipped: bool) -> Result<Self> {
        let (layout, last) = (conv.padded_layout(conv.in_channels), conv.taps() - 1);
        let taps = (0..conv.taps()).map(|tap| if flipped { last - tap } else { tap });
        Ok(Self {
            images: match conv.is_depthwise() {
                true => conv.with_spare_vector(Dense::Borrowed(padded))?,
                false => Dense::Borrowed(padded),
            },
            starts: layout.patch_starts(pieces.samples_each)?,
            within: layout.patch(taps, conv.group_inputs())?,
            layout,
        })
    }

    fn as_lhs(&self) -> Lhs<'_, T> {
        Lhs {
            data: &self.images,
            rows: Offsets::table(&self.starts),
            depth: Offsets::table(&self.within),
        }
    }
}
