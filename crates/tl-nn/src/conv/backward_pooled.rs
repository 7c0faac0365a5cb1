//! The gradients of a convolution whose output is max-pooled, visiting only the windows' winners.

use std::ops::Range;

use tl_mem::Block;
use tl_par::internal::task_count;
use tl_simd::internal::{
    MAX_WINDOWS, Offsets, PASS_VECTORS, Winners, gather_patches, lanes, scatter_patches,
};
use tl_tensor::internal::{Real, data, in_order};
use tl_tensor::{Result, Tensor};

use super::canvas::{Canvas, Padded};
use super::{ConvShape, partials};
use crate::geometry::CHANNELS_LAST;
use crate::grad_write::ParamGrads;
use crate::pieces::Pieces;
use crate::pool::PoolShape;

/// The bytes of image that a band of windows may touch in one pass, within the first-level cache.
const BAND_BYTES: usize = 20 << 10;

/// The fewest windows that are worth a partial sum.
const PARTIAL_WINDOWS: usize = 192;

/// Whether pooling drops enough of the gradient for this to beat the dense backward pass.
pub(super) fn pays(shape: &ConvShape, pool: &PoolShape) -> bool {
    // The kernels keep positions on the canvas in 32 bits; a piece is one image when that is large.
    let addressable = Canvas::new(shape, shape.in_channels + 32).image_len < 1 << 30;
    shape.groups == 1 && 2 * pool.windows_per_image() <= shape.pixels() && addressable
}

/// A patch as whole vectors. Its taps form runs that are contiguous on the canvas, and each run is
/// rounded up to whole vectors.
struct Patch {
    vectors: Block<usize>,
    taps_per_run: usize,
    run_stride: usize,
    tap_stride: usize,
    /// The values in a row of weights: all vectors side by side.
    row_len: usize,
}

impl Patch {
    fn new(shape: &ConvShape, canvas: &Canvas, lanes: usize) -> Result<Self> {
        let gapless =
            shape.windows.dilation[1] == 1 && canvas.pixel_stride < shape.in_channels + lanes;
        let taps_per_run = if gapless { shape.windows.kernel[1] } else { 1 };
        let run_vectors =
            ((taps_per_run - 1) * canvas.pixel_stride + shape.in_channels).div_ceil(lanes);
        let mut vectors = Block::new(shape.taps() / taps_per_run * run_vectors)?;
        for (run, vectors) in vectors.chunks_exact_mut(run_vectors).enumerate() {
            let start = canvas.tap(run * taps_per_run);
            for (index, vector) in vectors.iter_mut().enumerate() {
                *vector = start + index * lanes;
            }
        }
        Ok(Self {
            row_len: vectors.len() * lanes,
            vectors,
            taps_per_run,
            run_stride: run_vectors * lanes,
            tap_stride: canvas.pixel_stride,
        })
    }

    /// Calls `copy` with matching ranges of a channels-last filter and of a row of weights.
    fn for_each_stretch(
        &self,
        shape: &ConvShape,
        mut copy: impl FnMut(Range<usize>, Range<usize>),
    ) {
        let channels = shape.in_channels;
        let taps = if self.tap_stride == channels {
            self.taps_per_run
        } else {
            1
        };
        let mut dense = 0;
        for run in (0..self.row_len).step_by(self.run_stride) {
            for tap in (0..self.taps_per_run).step_by(taps) {
                let spread = run + tap * self.tap_stride;
                copy(
                    dense..dense + taps * channels,
                    spread..spread + taps * channels,
                );
                dense += taps * channels;
            }
        }
    }
}

/// The gradient of the pooled output, and the winners that it goes to.
pub(super) struct PooledGrad<'a, T> {
    shape: &'a ConvShape,
    windows: usize,
    grads: &'a [T],
    winners: &'a [T],
}

impl<'a, T: Real> PooledGrad<'a, T> {
    /// Both tensors must be channels-last.
    pub fn new(
        shape: &'a ConvShape,
        pool: &PoolShape,
        grad: &'a Tensor,
        winners: &'a Tensor,
    ) -> Result<Self> {
        Ok(Self {
            shape,
            windows: pool.windows_per_image(),
            grads: data(grad)?,
            winners: data(winners)?,
        })
    }

    pub fn grad_params(&self, input: &Padded) -> Result<ParamGrads> {
        let (shape, channels) = (self.shape, self.shape.out_channels);
        let input = input.with_overrun::<T>(shape.batch)?;
        let (canvas, images) = (&input.canvas, input.values::<T>()?);
        let patch = Patch::new(shape, canvas, lanes::<T>())?;
        let band = self.band(canvas);
        let pieces = Pieces::new(shape.batch, 1, band / self.windows);
        let starts = canvas.patch_starts(pieces.samples_each)?;
        let starts = Offsets::table(&starts);

        // Each partial sum has a row of weights per channel, then the biases.
        let weights_len = channels * patch.row_len;
        let len = (weights_len + channels).next_multiple_of(16);
        let count = partials::count(
            len,
            pieces.count(),
            shape.batch * self.windows,
            PARTIAL_WINDOWS,
        );
        let mut sums = Block::<T>::new(count * len)?;
        let share = channels.div_ceil(task_count(self.cycles(&patch)).div_ceil(count));
        let parts = sums
            .chunks_exact_mut(len)
            .enumerate()
            .flat_map(|(index, partial)| {
                let (weights, rest) = partial.split_at_mut(weights_len);
                let (biases, padding) = rest.split_at_mut(channels);
                padding.fill(T::ZERO);
                let parts = weights
                    .chunks_mut(share * patch.row_len)
                    .zip(biases.chunks_mut(share));
                (0..)
                    .step_by(share)
                    .zip(parts)
                    .map(move |part| (index, part))
            });
        tl_par::for_each(parts, |(index, (first, (weights, biases)))| {
            weights.fill(T::ZERO);
            biases.fill(T::ZERO);
            for piece in pieces.share(index, count) {
                let images = &images[piece.samples.start * canvas.image_len..];
                for job in self.jobs(
                    &piece.samples,
                    band,
                    first..first + biases.len(),
                    starts,
                    &patch,
                ) {
                    gather_patches(&job, images, weights, biases);
                }
            }
        });
        partials::add_up(&mut sums, len);

        let mut filters = Block::<T>::new(channels * shape.patch_len())?;
        for (filter, row) in filters
            .chunks_exact_mut(shape.patch_len())
            .zip(sums.chunks(patch.row_len))
        {
            patch.for_each_stretch(shape, |dense, spread| {
                filter[dense].copy_from_slice(&row[spread])
            });
        }
        Ok(ParamGrads {
            weight: partials::to_weight(shape, &filters)?,
            bias: Tensor::from_slice(&sums[weights_len..][..channels], [channels])?,
        })
    }

    pub fn grad_input(&self, weight: &Tensor) -> Result<Tensor> {
        let (shape, lanes) = (self.shape, lanes::<T>());
        // A load that straddles two recent stores stalls, so pixels are whole vectors if that
        // wastes less than half.
        let pixel_stride = match 2 * shape.in_channels > lanes {
            true => shape.in_channels.next_multiple_of(lanes),
            false => shape.in_channels,
        };
        let canvas = Canvas::new(shape, pixel_stride);
        let patch = Patch::new(shape, &canvas, lanes)?;
        let weight = in_order(weight, &CHANNELS_LAST)?;
        let mut rows = Block::<T>::zeroed(shape.out_channels * patch.row_len)?;
        for (row, filter) in rows
            .chunks_exact_mut(patch.row_len)
            .zip(data::<T>(&weight)?.chunks(shape.patch_len()))
        {
            patch.for_each_stretch(shape, |dense, spread| {
                row[spread].copy_from_slice(&filter[dense])
            });
        }

        let band = self.band(&canvas);
        let pieces = Pieces::new(shape.batch, 1, band / self.windows);
        let starts = canvas.patch_starts(pieces.samples_each)?;
        let starts = Offsets::table(&starts);
        let overrun = !pixel_stride.is_multiple_of(lanes);
        canvas.paint::<T>(shape.batch, pieces, overrun, |piece, images| {
            for job in self.jobs(&piece.samples, band, 0..shape.out_channels, starts, &patch) {
                scatter_patches(&job, &rows, images);
            }
        })
    }

    fn cycles(&self, patch: &Patch) -> usize {
        (self.shape.batch * self.windows * self.shape.out_channels)
            .saturating_mul(patch.vectors.len() + 3)
    }

    /// How many windows to handle at a time.
    fn band(&self, canvas: &Canvas) -> usize {
        let pixels = canvas.image_len / canvas.pixel_stride;
        let touched = canvas.pixel_stride.min(PASS_VECTORS * lanes::<T>()) * size_of::<T>();
        (BAND_BYTES / (pixels * touched).div_ceil(self.windows)).clamp(32, MAX_WINDOWS)
    }

    /// The windows of `samples`, in nearly equal bands of at most `band`.
    fn jobs<'s>(
        &'s self,
        samples: &Range<usize>,
        band: usize,
        channels: Range<usize>,
        starts: Offsets<'s>,
        patch: &'s Patch,
    ) -> impl Iterator<Item = Winners<'s, T>> {
        let (stride, pixels) = (self.shape.out_channels, self.shape.pixels());
        let (first, windows) = (samples.start * self.windows, samples.len() * self.windows);
        let values = first * stride..(first + windows) * stride;
        let band_len = windows.div_ceil(windows.div_ceil(band)) * stride;
        let job = Winners {
            grads: &[],
            winners: &[],
            stride,
            channels,
            first_pixel: (samples.start * pixels) as u32,
            pixels: starts.part(0..samples.len() * pixels).1,
            patch: Offsets::table(&patch.vectors),
        };
        let bands = self.grads[values.clone()]
            .chunks(band_len)
            .zip(self.winners[values].chunks(band_len));
        bands.map(move |(grads, winners)| Winners {
            grads,
            winners,
            ..job.clone()
        })
    }
}
