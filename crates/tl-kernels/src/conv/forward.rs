//! The forward pass: dividing the output into pieces for the threads.

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{Output, Windows};

use super::direct::{LARGE_WEIGHTS, Patches};
use super::planes::Planes;
use super::weights::PackedWeights;
use super::winograd::Winograd;
use super::{Conv, ConvPass};
use crate::Result;
use crate::algorithm::Algorithm;
use crate::epilogue::Epilogue;
use crate::pieces::{Piece, Pieces};
use crate::pool::MaxPool;

/// The most output pixels in a piece, which bounds the table of their positions.
const PIECE_PIXELS: usize = 2048;

/// The fewest pixels in a piece that skips zeros, since each such piece copies all of the weights.
const SPARSE_PIECE_PIXELS: usize = 128;

impl Conv {
    /// The algorithm of the forward pass on these channels-last images.
    pub fn forward_algorithm<T: Float>(&self, images: &[T]) -> Algorithm {
        self.algorithm_for(
            ConvPass::Forward,
            &images[..self.input_shape().iter().product()],
        )
    }

    /// Convolves `images`, and writes `output`. Both are channels-last.
    pub fn forward<T: Float>(
        &self,
        images: &[T],
        weights: &PackedWeights<T>,
        epilogue: Epilogue<'_, T>,
        output: &mut [T],
    ) -> Result<()> {
        let ([height, width], channels) = (self.windows.output, self.out_channels);
        let winograd = Winograd::of(self, weights.algorithm);
        let tasks = self.tasks(
            winograd.as_ref().map_or(self.cycles(), Winograd::cycles),
            weights,
        );
        let (pieces, strip_width) = match &winograd {
            Some(winograd) => winograd.divide(tasks),
            None => {
                let across = self.strip_count(tasks, weights);
                (
                    self.pieces(height, self.most_rows(weights.algorithm), tasks / across),
                    channels.div_ceil(across),
                )
            }
        };
        let pass = Pass::new(
            self,
            images,
            weights,
            epilogue,
            [pieces.samples_each, pieces.rows_each],
        )?;
        let strips = self.machine.strips::<T>(channels, strip_width);
        let threads = self
            .machine
            .threads
            .min(pieces.count() * strips.clone().count());
        let mut scratch = Scratch::new(threads, pass.scratch_len())?;
        let cells = pieces
            .split(output, width * channels)
            .flat_map(|(piece, values)| {
                let mut rest =
                    Output::matrix(values, piece.row_count() * width, channels, channels);
                strips.clone().map(move |(channel, width)| {
                    (piece.clone(), channel, rest.split_off_cols(width))
                })
            });
        tl_par::for_each_with(
            scratch.parts(),
            cells,
            |scratch, (piece, channel, mut cell)| {
                pass.run(&piece, channel, &mut cell, scratch);
            },
        );
        Ok(())
    }

    /// [`forward`](Self::forward) and then `pool`, which takes each piece while it is in cache.
    pub fn forward_pooled<T: Float>(
        &self,
        images: &[T],
        weights: &PackedWeights<T>,
        bias: Option<&[T]>,
        pool: &MaxPool,
        (output, argmax): (&mut [T], Option<&mut [T]>),
    ) -> Result<()> {
        let [height, width] = self.windows.output;
        // Whole vectors are quicker to store.
        let stride = match self.groups == 1 && weights.algorithm != Algorithm::MergedPixels {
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
        let (row_len, extent) = (width * stride, (kernel[0] - 1) * dilation[0] + 1);
        let is_winograd = Winograd::of(self, weights.algorithm).is_some();
        // Rows that two pieces share are computed twice, so such pieces have to be taller.
        let unpooled_bytes =
            if is_winograd || weights.algorithm == Algorithm::SkipPadding || extent > step {
                self.machine.l2 / 4
            } else {
                2 * self.machine.l1
            };
        let most_rows = (unpooled_bytes / (row_len * size_of::<T>()).saturating_mul(step)).max(2);
        let pieces = self.pieces(pooled_height, most_rows, self.tasks(self.cycles(), weights));
        let pieces = pieces.aligned(if is_winograd { 2 } else { 1 });
        let rows_each = match pieces.samples_each {
            1 => height.min((pieces.rows_each - 1) * step + extent),
            _ => height,
        };
        let epilogue = Epilogue {
            bias,
            ..Epilogue::default()
        };
        let pass = Pass::new(
            self,
            images,
            weights,
            epilogue,
            [pieces.samples_each, rows_each],
        )?;
        let unpooled_len = (pieces.samples_each * rows_each * row_len).next_multiple_of(16);
        let mut scratch = Scratch::<T>::new(pieces.threads(), unpooled_len + pass.scratch_len())?;
        tl_par::for_each_with(
            scratch.parts(),
            pool.split(pieces, output, argmax),
            |scratch, (piece, output, argmax)| {
                let (unpooled, scratch) = scratch.split_at_mut(unpooled_len);
                let rows = match piece.samples.len() {
                    1 => pool.windows.input_rows(&piece.rows),
                    _ => 0..height,
                };
                let needed = Piece {
                    samples: piece.samples.clone(),
                    rows,
                };
                if !needed.rows.is_empty() {
                    pass.run(
                        &needed,
                        0,
                        &mut Output::matrix(unpooled, needed.row_count() * width, stride, stride),
                        scratch,
                    );
                }
                pool.run_piece(&piece, (unpooled, stride), output, argmax);
            },
        );
        Ok(())
    }

    fn tasks<T>(&self, cycles: usize, weights: &PackedWeights<T>) -> usize {
        let (tasks, threads) = (self.machine.tasks(cycles), self.machine.threads);
        match self.may_run_sparse(weights) {
            true => tasks
                .min((self.batch * self.pixels() / SPARSE_PIECE_PIXELS / threads).max(1) * threads),
            false => tasks,
        }
    }

    fn may_run_sparse<T>(&self, weights: &PackedWeights<T>) -> bool {
        !weights.is_flipped && self.may_skip_zeros(ConvPass::Forward)
    }

    /// Into how many strips to cut the channels. With few pixels, threads do better to divide the weights.
    fn strip_count<T>(&self, tasks: usize, weights: &PackedWeights<T>) -> usize {
        let (cores, panels) = (
            self.machine.cores,
            self.out_channels.div_ceil(self.tile_cols()),
        );
        let divides = self.groups == 1
            && weights.algorithm != Algorithm::Planes
            && self.weight_bytes() > LARGE_WEIGHTS
            && self.batch * self.pixels() < self.out_channels
            && panels >= cores
            && !self.may_run_sparse(weights);
        if divides { tasks.min(cores) } else { 1 }
    }

    /// The most rows in a piece, so that its padded input stays in L2.
    fn most_rows(&self, algorithm: Algorithm) -> usize {
        if algorithm == Algorithm::SkipPadding {
            // It pads nothing, and its tiles take the same pixel from many images.
            return PIECE_PIXELS / self.windows.output[1];
        }
        let row_bytes = self.padded_layout(self.in_channels).row_stride * self.value_bytes;
        let fitting = self.machine.l2 / 8 / row_bytes.saturating_mul(self.windows.stride[0]).max(1);
        // A piece of planes also transposes the rows that it shares with its neighbours.
        let least = match algorithm {
            Algorithm::Planes => {
                2 * self.windows.kernel[0].saturating_mul(self.windows.dilation[0])
            }
            _ => 0,
        };
        (PIECE_PIXELS / self.windows.output[1])
            .min(fitting.max(4))
            .max(least)
    }

    /// Cuts an output of `height` rows, pooled or not, into about `tasks` pieces of at most `most_rows`.
    fn pieces(&self, height: usize, most_rows: usize, tasks: usize) -> Pieces {
        Pieces::new(
            self.batch,
            height,
            most_rows.min((self.batch * height).div_ceil(tasks)),
        )
    }
}

/// What all pieces of a forward pass share.
struct Pass<'a, T> {
    conv: &'a Conv,
    images: &'a [T],
    weights: &'a PackedWeights<T>,
    epilogue: Epilogue<'a, T>,
    method: Method<'a>,
}

enum Method<'a> {
    Direct(Patches),
    /// With the convolution that has the pixels merged.
    Merged(Patches, Conv),
    Planes(Planes),
    Depthwise,
    SkipPadding,
    Winograd(Winograd<'a>),
}

impl<'a, T: Float> Pass<'a, T> {
    /// For pieces of at most `[samples, rows]`.
    fn new(
        conv: &'a Conv,
        images: &'a [T],
        weights: &'a PackedWeights<T>,
        epilogue: Epilogue<'a, T>,
        most: [usize; 2],
    ) -> Result<Self> {
        let merged = conv
            .merged()
            .filter(|_| weights.algorithm == Algorithm::MergedPixels);
        let method = match (Winograd::of(conv, weights.algorithm), merged) {
            (Some(winograd), _) => Method::Winograd(winograd),
            (_, Some(merged)) => Method::Merged(Patches::new(&merged, most, false)?, merged),
            _ if weights.algorithm == Algorithm::SkipPadding => Method::SkipPadding,
            _ if weights.algorithm == Algorithm::Planes => {
                Method::Planes(Planes::new(conv, most, weights.is_flipped)?)
            }
            _ if conv.slides_depthwise() => Method::Depthwise,
            _ => Method::Direct(Patches::new(conv, most, weights.is_flipped)?),
        };
        Ok(Self {
            conv,
            images,
            weights,
            epilogue,
            method,
        })
    }

    fn scratch_len(&self) -> usize {
        match &self.method {
            Method::Direct(patches) | Method::Merged(patches, _) => patches.scratch_len,
            Method::Planes(planes) => planes.scratch_len,
            Method::Depthwise | Method::SkipPadding => 0,
            Method::Winograd(winograd) => winograd.scratch_len(),
        }
    }

    /// Writes a piece's channels from `channel` on.
    fn run(&self, piece: &Piece, channel: usize, output: &mut Output<'_, T>, scratch: &mut [T]) {
        let Self {
            conv,
            images,
            weights,
            ..
        } = *self;
        let (in_tile, after) = self.epilogue.split();
        let (in_tile, part) = (in_tile.at([0, channel]), (piece, channel));
        match &self.method {
            Method::Direct(patches) => {
                conv.run_direct((patches, images), weights, in_tile, part, output, scratch)
            }
            Method::Merged(patches, merged) => {
                merged.run_merged((patches, images), weights, in_tile, piece, output, scratch)
            }
            Method::Planes(planes) => planes.run(
                (conv, images),
                &weights.values,
                in_tile,
                piece,
                output,
                scratch,
            ),
            Method::SkipPadding => {
                conv.run_skipping_padding(images, weights, in_tile, part, output)
            }
            Method::Depthwise => {
                conv.run_depthwise(images, &weights.values, in_tile, piece, output)
            }
            Method::Winograd(winograd) => {
                winograd.run(images, &weights.values, in_tile, part, output, scratch)
            }
        }
        let first_pixel =
            piece.samples.start * conv.pixels() + piece.rows.start * conv.windows.output[1];
        after.apply([first_pixel, channel], output);
    }
}
