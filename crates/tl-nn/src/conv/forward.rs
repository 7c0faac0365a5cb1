//! The convolution itself: a product of patches, read in place, and packed weights.

use tl_mem::{Block, Scratch};
use tl_par::internal::task_count;
use tl_simd::internal::{
    Finish, Left, Offsets, Output, Right, SPARSE_ROWS, Sparse, Start, Unpacked, Windows, lanes,
    multiply, multiply_lanewise, multiply_sparse,
};
use tl_tensor::internal::{Real, data, data_mut, in_order, uninit_in_order};
use tl_tensor::{Result, Tensor};

use super::ConvShape;
use super::canvas::Padded;
use super::sparse::Product;
use super::weights::Packed;
use crate::geometry::CHANNELS_LAST;
use crate::pieces::{Piece, Pieces};
use crate::pool::{PoolShape, Pooled};

/// The most output pixels in a piece of work, which bounds the table of their positions.
const PIECE_PIXELS: usize = 2048;

/// The pixels that one group computes before the next has its turn.
const GROUPED_PIXELS: usize = 96;

/// The most bytes of output that wait to be pooled, so that they are still in cache by then.
const UNPOOLED_BYTES: usize = 64 << 10;

/// A convolution that is ready to compute any piece of its output.
pub(super) struct Forward<'a, T: Real> {
    shape: &'a ConvShape,
    input: Padded,
    patch: Block<usize>,
    weights: Packed<T>,
    bias: Option<Tensor>,
    may_skip: bool,
    /// Whether the input's zeros are skipped.
    skips: bool,
}

impl<'a, T: Real> Forward<'a, T> {
    /// With `flipped`, the kernel is turned by half a circle.
    pub fn new(
        shape: &'a ConvShape,
        input: &Padded,
        weight: &Tensor,
        bias: Option<&Tensor>,
        flipped: bool,
    ) -> Result<Self> {
        let last = shape.taps() - 1;
        let taps = (0..shape.taps()).map(|tap| if flipped { last - tap } else { tap });
        let images = &input.values::<T>()?[..shape.batch * input.canvas.image_len];
        let cycles = shape.cycles(lanes::<T>());
        let may_skip = !flipped && Product::Output.may_skip::<T>(shape, cycles);
        let skips = may_skip && Product::Output.skips(shape, images, cycles);
        Ok(Self {
            shape,
            input: match shape.is_depthwise() {
                true => input.with_overrun::<T>(shape.batch)?,
                false => input.clone(),
            },
            patch: input.canvas.patch(taps, shape.group_inputs())?,
            weights: match skips {
                true => Packed::in_rows(weight, shape)?,
                false => Packed::for_forward(weight, shape)?,
            },
            may_skip,
            skips,
            bias: bias.map(|bias| in_order(bias, &[0])).transpose()?,
        })
    }

    /// The whole output, channels last.
    pub fn output(&self, relu: bool) -> Result<Tensor> {
        let shape = self.shape;
        let [height, width] = shape.windows.output;
        let mut output = uninit_in_order(&shape.output(), &CHANNELS_LAST, T::DTYPE)?;
        let pieces = self.pieces(height, PIECE_PIXELS / width);
        let starts = self.input.canvas.patch_starts(pieces.samples_each)?;
        let compute = self.computer(&starts, shape.out_channels, relu)?;
        let parts = pieces.split(data_mut::<T>(&mut output)?, width * shape.out_channels);
        tl_par::for_each(parts, |(piece, part)| compute(&piece, part));
        Ok(output)
    }

    /// The output after max pooling. Each piece is pooled as soon as it is computed.
    pub fn pooled(&self, pool: &PoolShape, relu: bool, keep_winners: bool) -> Result<Pooled> {
        let shape = self.shape;
        let [height, width] = shape.windows.output;
        // Whole vectors are quicker to store.
        let stride = match shape.groups == 1 || shape.is_depthwise() {
            true => shape.out_channels.next_multiple_of(lanes::<T>()),
            false => shape.out_channels,
        };
        let row_len = width * stride;
        let Windows {
            output: [pooled_height, _],
            stride: [step, _],
            kernel,
            dilation,
            ..
        } = pool.windows;
        let most_rows = (UNPOOLED_BYTES / (row_len * size_of::<T>() * step)).max(2);
        let pieces = self.pieces(pooled_height, most_rows);
        let rows_each = match pieces.samples_each {
            1 => height.min((pieces.rows_each - 1) * step + (kernel[0] - 1) * dilation[0] + 1),
            samples => samples * height,
        };
        let mut scratch = Scratch::<T>::new(pieces.threads(), rows_each * row_len)?;
        let starts = self.input.canvas.patch_starts(pieces.samples_each)?;
        let compute = self.computer(&starts, stride, false)?;
        pool.run::<T, _>(
            pieces,
            scratch.parts(),
            stride,
            relu,
            keep_winners,
            |scratch, piece, pool_piece| {
                let rows = match piece.samples.len() {
                    1 => pool.windows.input_rows(&piece.rows),
                    _ => 0..height,
                };
                compute(
                    &Piece {
                        samples: piece.samples.clone(),
                        rows,
                    },
                    scratch,
                );
                pool_piece(scratch);
            },
        )
    }

    /// Cuts an output of `height` rows, pooled or not, into pieces of at most `most_rows`.
    fn pieces(&self, height: usize, most_rows: usize) -> Pieces {
        let (shape, mut tasks) = (self.shape, task_count(self.shape.cycles(lanes::<T>())));
        if self.may_skip {
            // Each piece then copies all of the weights, which takes enough pixels to repay.
            let (threads, fitting) = (tl_par::num_threads(), shape.batch * shape.pixels() / 128);
            tasks = tasks.min((fitting / threads).max(1) * threads);
        }
        Pieces::new(
            shape.batch,
            height,
            most_rows.min((shape.batch * height).div_ceil(tasks)),
        )
    }

    /// A function that writes a piece of the output, with its pixels `stride` apart. Channels past
    /// the real ones are unspecified.
    fn computer<'s>(
        &'s self,
        starts: &'s [usize],
        stride: usize,
        relu: bool,
    ) -> Result<impl Fn(&Piece, &mut [T]) + Sync + 's> {
        let (shape, input) = (self.shape, self.input.values::<T>()?);
        let (starts, depth) = (Offsets::table(starts), Offsets::table(&self.patch));
        let start = match &self.bias {
            Some(bias) => Start::ColumnBias(&data::<T>(bias)?[..shape.out_channels]),
            None => Start::Zero,
        };
        let finish = Finish { start, relu };
        let width = shape.windows.output[1];
        Ok(move |piece: &Piece, output: &mut [T]| {
            let (first, pixels) = (piece.rows.start * width, piece.row_count() * width);
            let rows = starts.part(first..first + pixels).1;
            let data = &input[piece.samples.start * self.input.canvas.image_len..];
            let mut output = Output::matrix(output, pixels, stride, stride);
            if self.skips {
                return self.skipping_zeros(data, rows, finish, &mut output);
            }
            if shape.is_depthwise() {
                return multiply_lanewise(
                    &Left { data, rows, depth },
                    self.weights.get(0),
                    finish,
                    &mut output,
                );
            }
            let cols = stride / shape.groups;
            let padded_cols = cols.next_multiple_of(lanes::<T>());
            // Groups share cache lines, so they take turns on a few pixels at a time.
            let band = if shape.groups == 1 {
                pixels.max(1)
            } else {
                GROUPED_PIXELS
            };
            for first in (0..pixels).step_by(band) {
                let band = first..pixels.min(first + band);
                let rows = rows.part(band.clone()).1;
                for group in 0..shape.groups {
                    let data = &data[group * shape.group_inputs()..];
                    // Whole vectors are quicker to store, and the next groups overwrite the excess.
                    let end = stride.min(group * cols + padded_cols);
                    multiply(
                        &Left { data, rows, depth },
                        self.weights.get(group),
                        finish.at([0, group * cols]),
                        &mut output.part(band.clone(), group * cols..end),
                    );
                }
            }
        })
    }

    /// Writes a row of `output` for each patch that `starts` in `images`.
    fn skipping_zeros(
        &self,
        images: &[T],
        starts: Offsets<'_>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
    ) {
        let (shape, pixels) = (self.shape, starts.count());
        let (channels, run_len) = (shape.out_channels, shape.run_len());
        let Right::Rows(weights, stride) = self.weights.get(0) else {
            unreachable!("weights that skip zeros lie in rows");
        };
        let band = pixels.div_ceil(pixels.div_ceil(SPARSE_ROWS).max(1)).max(1);
        for first in (0..pixels).step_by(band) {
            let band = first..pixels.min(first + band);
            let mut output = output.part(band.clone(), 0..channels);
            for run in 0..shape.runs() {
                let left = Sparse {
                    data: &images[self.input.canvas.run(run)..],
                    rows: starts.part(band.clone()).1,
                    depth: run_len,
                };
                let right = Unpacked::Rows(
                    &weights[run * run_len * stride..],
                    Offsets::spaced(run_len, stride),
                );
                multiply_sparse(
                    &left,
                    right,
                    finish.within(run..run + 1, shape.runs()),
                    &mut output,
                );
            }
        }
    }
}
