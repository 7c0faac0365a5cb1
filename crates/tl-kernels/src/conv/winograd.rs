//! The forward pass by Winograd's algorithm.
//!
//! Each tile of the input and each 3×3 kernel is transformed to 6×6 points (4×4 for the smaller form).
//! At each point, tiles × channels is one matrix product, and the results are transformed back. A task
//! does all three steps for a block of tiles at a time, so the points stay in L2.

use std::mem;

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{
    Addend, FromPoints, Matrix, Output, Rhs, TileEpilogue, Tiling, ToPoints, from_points,
    matmul_tiles, pack, to_points,
};

use super::Conv;
use super::direct::LARGE_WEIGHTS;
use crate::Result;
use crate::algorithm::Algorithm;
use crate::gemm::multiply_packed;
use crate::parallel::{even_part, parts};
use crate::pieces::{Piece, Pieces};

/// The output channels that are multiplied and transformed back at a time.
pub(super) const STRIP: usize = 64;

/// A convolution, and the output pixels along the side of its tiles.
pub(super) struct Winograd<'a> {
    conv: &'a Conv,
    side: usize,
}

/// The distance between points of `len` values each: an odd number of cache lines, so that they fall in
/// different sets of the cache.
pub(super) fn point_stride(len: usize) -> usize {
    16 * (len.div_ceil(16) | 1)
}

impl<'a> Winograd<'a> {
    pub fn of(conv: &'a Conv, algorithm: Algorithm) -> Option<Self> {
        match algorithm {
            Algorithm::Winograd4 => Some(Self { conv, side: 4 }),
            Algorithm::Winograd2 => Some(Self { conv, side: 2 }),
            _ => None,
        }
    }

    /// Roughly the cycles of a pass.
    pub fn cycles(&self) -> usize {
        let (conv, points) = (self.conv, self.points());
        let [inputs, outputs] =
            [conv.in_channels, conv.out_channels].map(|channels| channels.div_ceil(conv.lanes()));
        // Transforming a vector of one point takes about four cycles, and storing the micro-kernel's sums three.
        let per_point = outputs * (conv.in_channels / 2 + 3) + 4 * (inputs + outputs);
        let cycles = (self.tiles().max(4) * points).saturating_mul(per_point);
        cycles.saturating_add(conv.weight_cycles(conv.weight_bytes() / 9 * points, cycles))
    }

    /// The pieces, and the channels in a strip, that make about `tasks` tasks.
    pub fn divide(&self, tasks: usize) -> (Pieces, usize) {
        let (conv, [height, width]) = (self.conv, self.conv.windows.output);
        // Each piece reads all the weights of its strip, so few tiles are better not divided.
        let is_short = self.tiles() < 32 * conv.machine.cores
            && conv.out_channels >= STRIP * conv.machine.cores;
        let across = if is_short {
            tasks.min(conv.machine.cores)
        } else {
            1
        };
        let block_rows = (self.block_tiles() / width.div_ceil(self.side)).max(1) * self.side;
        let share = if is_short {
            usize::MAX
        } else {
            block_rows.min((conv.batch * height).div_ceil(tasks))
        };
        let strip = conv.out_channels.div_ceil(across).next_multiple_of(STRIP);
        (
            Pieces::new(conv.batch, height, share).aligned(self.side),
            strip,
        )
    }

    pub fn scratch_len(&self) -> usize {
        let (conv, tiles) = (self.conv, self.block_tiles());
        let strip = conv
            .out_channels
            .next_multiple_of(conv.lanes())
            .min(STRIP + conv.lanes());
        self.points() * (point_stride(tiles * conv.in_channels) + point_stride(tiles * strip))
    }

    /// Transforms channels-last `filters`. For each strip and then each point, that gives a packed matrix.
    pub fn pack<T: Float>(&self, filters: &[T], is_flipped: bool) -> Result<Block<T>> {
        let (conv, inputs) = (self.conv, self.conv.in_channels);
        let strips = conv.machine.strips::<T>(conv.out_channels, STRIP);
        let strip_len = |cols| self.points() * self.matrix_len(cols);
        let mut values = Block::new(strips.clone().map(|(_, cols)| strip_len(cols)).sum())?;
        let threads = conv
            .machine
            .tasks(values.len() / 4)
            .min(conv.machine.threads);
        let mut scratch = Scratch::new(
            threads,
            9 * self.matrix_len(conv.out_channels.min(STRIP + conv.lanes())),
        )?;
        let mut rest = &mut values[..];
        let parts = strips.map(|(first, cols)| {
            let part;
            (part, rest) = mem::take(&mut rest).split_at_mut(strip_len(cols));
            (first, cols, part)
        });
        tl_par::for_each_with(scratch.parts(), parts, |taps, (first, cols, points)| {
            let stride = self.matrix_len(cols);
            for (tap, packed) in taps.chunks_exact_mut(stride).take(9).enumerate() {
                let start = (first * 9 + if is_flipped { 8 - tap } else { tap }) * inputs;
                pack(
                    Matrix::row_major(&filters[start..], cols, inputs, 9 * inputs).transposed(),
                    packed,
                );
            }
            // The nine packed matrices are one 3×3 image with very many channels.
            let job = ToPoints {
                tiling: &Tiling {
                    side: self.side,
                    rows: 0..1,
                    width: 1,
                },
                tiles: 0..1,
                reads: 3,
                pixels: taps,
                size: [3, 3],
                padding: [0, 0],
                channels: inputs * cols.next_multiple_of(conv.lanes()),
                pixel_stride: stride,
                point_stride: stride,
            };
            to_points(&job, points);
        });
        Ok(values)
    }

    /// Writes a piece's channels from `first_channel` on, which is the start of a strip.
    pub fn run<T: Float>(
        &self,
        images: &[T],
        weights: &[T],
        epilogue: TileEpilogue<'_, T>,
        (piece, first_channel): (&Piece, usize),
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let (conv, inputs, [pixels, channels]) = (self.conv, self.conv.in_channels, output.size());
        let [height, width] = conv.windows.input;
        let tiling = &Tiling {
            side: self.side,
            rows: piece.rows.clone(),
            width: conv.windows.output[1],
        };
        let all_tiles = piece.samples.len() * tiling.tiles_per_image();
        let is_large = conv.weight_bytes() > LARGE_WEIGHTS;
        for (first, tiles) in parts(all_tiles, even_part(all_tiles, self.block_tiles(), 1)) {
            let input_stride = point_stride(tiles * inputs);
            let (input_points, products) = scratch.split_at_mut(self.points() * input_stride);
            let job = ToPoints {
                tiling,
                tiles: first..first + tiles,
                reads: self.side + 2,
                pixels: &images[piece.samples.start * height * width * inputs..],
                size: [height, width],
                padding: conv.windows.padding,
                channels: inputs,
                pixel_stride: inputs,
                point_stride: input_stride,
            };
            to_points(&job, input_points);
            for (col, cols) in conv.machine.strips::<T>(channels, STRIP) {
                let strip = &weights
                    [(first_channel + col) / STRIP * self.points() * self.matrix_len(STRIP)..];
                let (product_stride, matrix_len) =
                    (point_stride(tiles * cols), self.matrix_len(cols));
                for point in 0..self.points() {
                    let lhs = Matrix::row_major(
                        &input_points[point * input_stride..],
                        tiles,
                        inputs,
                        inputs,
                    )
                    .into();
                    let (rhs, product) = (
                        &strip[point * matrix_len..],
                        &mut products[point * product_stride..],
                    );
                    let product = &mut Output::matrix(product, tiles, cols, cols);
                    match is_large {
                        true => {
                            multiply_packed(&conv.machine, &lhs, rhs, Addend::Zero.into(), product)
                        }
                        false => matmul_tiles(&lhs, Rhs::Packed(rhs), Addend::Zero.into(), product),
                    }
                }
                let job = FromPoints {
                    tiling,
                    tiles: first..first + tiles,
                    points: products,
                    point_stride: product_stride,
                    epilogue: epilogue.at([0, col]),
                };
                from_points(&job, &mut output.part(0..pixels, col..col + cols));
            }
        }
    }

    fn points(&self) -> usize {
        (self.side + 2).pow(2)
    }

    fn tiles(&self) -> usize {
        let [down, across] = self
            .conv
            .windows
            .output
            .map(|pixels| pixels.div_ceil(self.side));
        self.conv.batch * down * across
    }

    /// The most tiles in a block: their points take a quarter of L2, or more where that would leave
    /// too few to repay reading the weights.
    fn block_tiles(&self) -> usize {
        let conv = self.conv;
        let tile_bytes =
            self.points() * (conv.in_channels + conv.out_channels.min(STRIP)) * conv.value_bytes;
        let least = if conv.weight_bytes() > LARGE_WEIGHTS {
            54
        } else {
            24
        };
        (conv.machine.l2 / 4 / tile_bytes / 6 * 6)
            .clamp(least, 96)
            .min(self.tiles().max(1))
    }

    /// The room for the packed weights of one point and `cols` channels.
    fn matrix_len(&self, cols: usize) -> usize {
        point_stride(self.conv.in_channels * cols.next_multiple_of(self.conv.lanes()))
    }
}
