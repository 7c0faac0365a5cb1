//! The gradients of a convolution whose output is max-pooled, visiting only each window's argmax.

use std::ops::Range;

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    MAX_WINDOWS, Offsets, PASS_VECTORS, PooledGrad, gather_patches, scatter_patches,
};

use super::Conv;
use super::padding::PaddedLayout;
use crate::machine::SMALL_L1;
use crate::pieces::Pieces;
use crate::pool::MaxPool;
use crate::view::{Dense, View};
use crate::window::CHANNELS_LAST;
use crate::{Result, partials};

/// The bytes of image that a band of windows may touch in one pass, which leaves L1 room for the lists.
const BAND_BYTES: usize = SMALL_L1 * 5 / 8;

/// The fewest windows that are worth a partial sum.
const PARTIAL_WINDOWS: usize = 192;

impl Conv {
    /// The backward pass through `pool` and this convolution, if it [visits the argmax
    /// only](Self::visits_argmax_only). `grads` is that of the pooled output. Both are channels-last.
    pub fn pooled_grad<'a, T>(
        &'a self,
        pool: &MaxPool,
        grads: &'a [T],
        argmax: &'a [T],
    ) -> ArgmaxGrad<'a, T> {
        ArgmaxGrad {
            conv: self,
            windows: pool.windows_per_image(),
            grads,
            argmax,
        }
    }
}

/// A patch as whole vectors. Its taps form runs that are contiguous in the padded input, and each run is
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
    fn new(conv: &Conv, layout: &PaddedLayout, lanes: usize) -> Result<Self> {
        let gapless =
            conv.windows.dilation[1] == 1 && layout.pixel_stride < conv.in_channels + lanes;
        let taps_per_run = if gapless { conv.windows.kernel[1] } else { 1 };
        let run_vectors =
            ((taps_per_run - 1) * layout.pixel_stride + conv.in_channels).div_ceil(lanes);
        let mut vectors = Block::new(conv.taps() / taps_per_run * run_vectors)?;
        for (run, vectors) in vectors.chunks_exact_mut(run_vectors).enumerate() {
            let start = layout.tap(run * taps_per_run);
            for (index, vector) in vectors.iter_mut().enumerate() {
                *vector = start + index * lanes;
            }
        }
        Ok(Self {
            row_len: vectors.len() * lanes,
            vectors,
            taps_per_run,
            run_stride: run_vectors * lanes,
            tap_stride: layout.pixel_stride,
        })
    }

    /// Calls `copy` with matching ranges of a channels-last filter and of a row of weights.
    fn for_each_range(&self, conv: &Conv, mut copy: impl FnMut(Range<usize>, Range<usize>)) {
        let channels = conv.in_channels;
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

/// The gradient of the pooled output, and the pixels that it goes to.
pub struct ArgmaxGrad<'a, T> {
    conv: &'a Conv,
    windows: usize,
    grads: &'a [T],
    argmax: &'a [T],
}

impl<'a, T: Float> ArgmaxGrad<'a, T> {
    /// As [`Conv::weight_grad`].
    pub fn weight_grad(&self, images: &[T], [weight, bias]: [&mut [T]; 2]) -> Result<()> {
        let (conv, channels) = (self.conv, self.conv.out_channels);
        let images = conv.padded(Dense::Borrowed(images), true)?;
        let layout = &conv.padded_layout(conv.in_channels);
        let patch = Patch::new(conv, layout, conv.lanes())?;
        let band = self.band(layout);
        let pieces = Pieces::new(conv.batch, 1, band / self.windows);
        let starts = layout.patch_starts(pieces.samples_each)?;
        let starts = Offsets::table(&starts);

        // Each partial sum has a row of weights per channel, then the biases.
        let weights_len = channels * patch.row_len;
        let len = (weights_len + channels).next_multiple_of(16);
        let count = partials::count(
            len,
            pieces.count(),
            conv.batch * self.windows,
            PARTIAL_WINDOWS,
        );
        let mut sums = Block::<T>::new(count * len)?;
        let share = channels.div_ceil(conv.machine.tasks(self.cycles(&patch)).div_ceil(count));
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
                let images = &images[piece.samples.start * layout.image_len..];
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

        let mut filters = Block::<T>::new(channels * conv.patch_len())?;
        for (filter, row) in filters
            .chunks_exact_mut(conv.patch_len())
            .zip(sums.chunks(patch.row_len))
        {
            patch.for_each_range(conv, |dense, spread| {
                filter[dense].copy_from_slice(&row[spread])
            });
        }
        conv.unpack_filters(&filters, weight);
        bias.copy_from_slice(&sums[weights_len..][..channels]);
        Ok(())
    }

    /// As [`Conv::input_grad`].
    pub fn input_grad(&self, weight: View<'_, T>, grad: &mut [T]) -> Result<()> {
        let (conv, lanes) = (self.conv, self.conv.lanes());
        // A load that straddles two recent stores stalls, so pixels are whole vectors if that
        // wastes less than half.
        let pixel_stride = match 2 * conv.in_channels > lanes {
            true => conv.in_channels.next_multiple_of(lanes),
            false => conv.in_channels,
        };
        let layout = conv.padded_layout(pixel_stride);
        let patch = Patch::new(conv, &layout, lanes)?;
        let weight = weight.dense(&CHANNELS_LAST)?;
        let mut rows = Block::<T>::zeroed(conv.out_channels * patch.row_len)?;
        for (row, filter) in rows
            .chunks_exact_mut(patch.row_len)
            .zip(weight.chunks(conv.patch_len()))
        {
            patch.for_each_range(conv, |dense, spread| {
                row[spread].copy_from_slice(&filter[dense])
            });
        }

        let band = self.band(&layout);
        let pieces = Pieces::new(conv.batch, 1, band / self.windows);
        let starts = layout.patch_starts(pieces.samples_each)?;
        let starts = Offsets::table(&starts);
        let spare = if pixel_stride.is_multiple_of(lanes) {
            0
        } else {
            lanes
        };
        layout.accumulate_and_crop(pieces, spare, grad, &|piece, images| {
            for job in self.jobs(&piece.samples, band, 0..conv.out_channels, starts, &patch) {
                scatter_patches(&job, &rows, images);
            }
        })
    }

    fn cycles(&self, patch: &Patch) -> usize {
        (self.conv.batch * self.windows * self.conv.out_channels)
            .saturating_mul(patch.vectors.len() + 3)
    }

    /// How many windows to handle at a time.
    fn band(&self, layout: &PaddedLayout) -> usize {
        let pixels = layout.image_len / layout.pixel_stride;
        let touched = layout.pixel_stride.min(PASS_VECTORS * self.conv.lanes()) * size_of::<T>();
        // Each channel walks down the band's gradients and argmax, which have to stay in L1 meanwhile.
        let most =
            (SMALL_L1 / 2 / (self.conv.out_channels * size_of::<T>())).clamp(64, MAX_WINDOWS);
        (BAND_BYTES / (pixels * touched).div_ceil(self.windows)).clamp(32, most)
    }

    /// The windows of `samples`, in nearly equal bands of at most `band`.
    fn jobs<'s>(
        &'s self,
        samples: &Range<usize>,
        band: usize,
        channels: Range<usize>,
        starts: Offsets<'s>,
        patch: &'s Patch,
    ) -> impl Iterator<Item = PooledGrad<'s, T>> {
        let (stride, pixels) = (self.conv.out_channels, self.conv.pixels());
        let (first, windows) = (samples.start * self.windows, samples.len() * self.windows);
        let values = first * stride..(first + windows) * stride;
        let band_len = windows.div_ceil(windows.div_ceil(band)) * stride;
        let job = PooledGrad {
            grads: &[],
            argmax: &[],
            stride,
            channels,
            first_pixel: (samples.start * pixels) as u32,
            pixels: starts.part(0..samples.len() * pixels).1,
            patch: Offsets::table(&patch.vectors),
        };
        let bands = self.grads[values.clone()]
            .chunks(band_len)
            .zip(self.argmax[values].chunks(band_len));
        bands.map(move |(grads, argmax)| PooledGrad {
            grads,
            argmax,
            ..job.clone()
        })
    }
}
