//! A convolution's weights, packed in the order that the micro-kernel reads them.

use std::mem;

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Matrix, Rhs, pack, transpose};

use super::Conv;
use super::winograd::Winograd;
use crate::Result;
use crate::algorithm::Algorithm;
use crate::layout::Layout;
use crate::parallel::for_each_part;
use crate::view::View;
use crate::window::CHANNELS_LAST;

const CONTIGUOUS: [usize; 4] = [0, 1, 2, 3];

/// Rhs matrices of equal size, one after the other. Any number of threads may share them.
pub struct PackedWeights<T> {
    pub(super) values: Block<T>,
    matrix_len: usize,
    /// The distance between rows, if they aren't in panels.
    row_stride: Option<usize>,
    /// What they were packed for.
    pub(super) algorithm: Algorithm,
    /// Whether they stand for the kernel flipped by 180°.
    pub(super) is_flipped: bool,
}

impl<T> PackedWeights<T> {
    pub(super) fn get(&self, index: usize) -> Rhs<'_, T> {
        let values = &self.values[index * self.matrix_len..];
        match self.row_stride {
            Some(stride) => Rhs::Rows(values, stride),
            None => Rhs::Packed(values),
        }
    }
}

impl Conv {
    /// Packs `weight` as `algorithm` reads it. For `Tiles` that is a matrix per group, with a row for each
    /// tap and input channel.
    pub fn pack<T: Float>(
        &self,
        weight: View<'_, T>,
        algorithm: Algorithm,
    ) -> Result<PackedWeights<T>> {
        self.pack_flipped(weight, algorithm, false)
    }

    /// All that [`pack`](Self::pack) depends on, beside the weight and the algorithm.
    pub fn packing_key(&self, algorithm: Algorithm) -> [usize; 3] {
        match self
            .merged()
            .filter(|_| algorithm == Algorithm::MergedPixels)
        {
            Some(merged) => [1, merged.out_channels, self.windows.stride[1]],
            None => [self.groups, 0, 0],
        }
    }

    /// As [`pack`](Self::pack), and if `is_flipped` for the kernel flipped by 180°.
    pub(super) fn pack_flipped<T: Float>(
        &self,
        weight: View<'_, T>,
        algorithm: Algorithm,
        is_flipped: bool,
    ) -> Result<PackedWeights<T>> {
        let packed = if let Some(winograd) = Winograd::of(self, algorithm) {
            PackedWeights {
                values: winograd.pack(&weight.dense(&CHANNELS_LAST)?, is_flipped)?,
                matrix_len: 0,
                row_stride: None,
                algorithm,
                is_flipped,
            }
        } else if let Some(merged) = self
            .merged()
            .filter(|_| algorithm == Algorithm::MergedPixels)
        {
            let filters = weight.dense(&CHANNELS_LAST)?;
            // Flipping the merged kernel would also reverse the order of its pixels.
            return match is_flipped {
                true => self.pack_merged(&merged, &self.flipped(&filters, self.in_channels)?),
                false => self.pack_merged(&merged, &filters),
            };
        } else if algorithm == Algorithm::Planes {
            let mut values = Block::new(weight.layout.numel())?;
            weight.copy_to(&CONTIGUOUS, &mut values);
            PackedWeights {
                values,
                matrix_len: 0,
                row_stride: None,
                algorithm,
                is_flipped,
            }
        } else if self.slides_depthwise() && is_flipped {
            self.transpose_filters(&self.flipped(&weight.dense(&CONTIGUOUS)?, 1)?, algorithm)?
        } else if algorithm == Algorithm::SkipPadding && is_flipped {
            let data = &self.flipped(&weight.dense(&CHANNELS_LAST)?, self.group_inputs())?;
            let layout = &Layout::dense(&self.weight_shape(), &CHANNELS_LAST);
            self.pack_direct(View { data, layout }, algorithm)?
        } else {
            // These are never flipped: `Patches` reverses the taps instead.
            self.pack_direct(weight, algorithm)?
        };
        Ok(PackedWeights {
            is_flipped,
            ..packed
        })
    }

    /// Channels-last `filters` of this many `inputs`, with the taps of each reversed.
    fn flipped<T: Float>(&self, filters: &[T], inputs: usize) -> Result<Block<T>> {
        let (mut flipped, len) = (
            Block::new(self.out_channels * self.patch_len())?,
            self.patch_len(),
        );
        for (to, from) in flipped.chunks_exact_mut(len).zip(filters.chunks_exact(len)) {
            for (to, from) in to
                .chunks_exact_mut(inputs)
                .zip(from.chunks_exact(inputs).rev())
            {
                to.copy_from_slice(from);
            }
        }
        Ok(flipped)
    }

    pub(super) fn pack_direct<T: Float>(
        &self,
        weight: View<'_, T>,
        algorithm: Algorithm,
    ) -> Result<PackedWeights<T>> {
        if algorithm == Algorithm::Depthwise {
            return self.pack_depthwise(weight);
        }
        let (filters, outputs, len) = (
            weight.dense(&CHANNELS_LAST)?,
            self.group_outputs(),
            self.patch_len(),
        );
        if algorithm == Algorithm::SkipZeros {
            return self.transpose_filters(&filters, algorithm);
        }
        self.pack_panels(self.groups, algorithm, &|group| {
            Matrix::row_major(&filters[group * outputs * len..], outputs, len, len).transposed()
        })
    }

    /// A matrix for each group and run of a patch, with a row per output channel. `filters` is channels-last.
    pub(super) fn pack_for_scatter<T: Float>(&self, filters: &[T]) -> Result<PackedWeights<T>> {
        let (outputs, len, run_len, runs) = (
            self.group_outputs(),
            self.patch_len(),
            self.run_len(),
            self.runs(),
        );
        self.pack_panels(self.groups * runs, Algorithm::Scatter, &|index| {
            let start = index / runs * outputs * len + index % runs * run_len;
            Matrix::row_major(&filters[start..], outputs, run_len, len)
        })
    }

    /// A row of all channels for each tap. Matrix `tap` starts at that row.
    pub(super) fn pack_depthwise<T: Float>(&self, weight: View<'_, T>) -> Result<PackedWeights<T>> {
        self.transpose_filters(&weight.dense(&CONTIGUOUS)?, Algorithm::Depthwise)
    }

    /// Writes channels-last `filters` to the contiguous `weight`.
    pub(super) fn unpack_filters<T: Float>(&self, filters: &[T], weight: &mut [T]) {
        let (taps, inputs, len) = (self.taps(), self.group_inputs(), self.patch_len());
        if taps == 1 || inputs == 1 {
            return weight.copy_from_slice(filters);
        }
        for_each_part(weight, len, 1, |start, part| {
            for (to, from) in part.chunks_mut(len).zip(filters[start..].chunks(len)) {
                transpose(from, inputs, to, taps, taps, inputs);
            }
        });
    }

    fn transpose_filters<T: Float>(
        &self,
        filters: &[T],
        algorithm: Algorithm,
    ) -> Result<PackedWeights<T>> {
        let (channels, len) = (self.out_channels, self.patch_len());
        let stride = channels.next_multiple_of(self.lanes());
        let mut values = Block::new(len * stride)?;
        if stride > channels {
            values.fill(T::ZERO);
        }
        transpose(filters, len, &mut values, stride, channels, len);
        Ok(PackedWeights {
            values,
            matrix_len: stride,
            row_stride: Some(stride),
            algorithm,
            is_flipped: false,
        })
    }

    fn pack_panels<'a, T: Float>(
        &self,
        count: usize,
        algorithm: Algorithm,
        matrix: &(dyn Fn(usize) -> Matrix<'a, T> + Sync),
    ) -> Result<PackedWeights<T>> {
        let [depth, cols] = matrix(0).size;
        let matrix_len = depth * cols.next_multiple_of(self.lanes());
        let mut values = Block::new(count * matrix_len)?;
        let tasks = self.machine.tasks(count * matrix_len / 3);
        // A task packs whole panels. The last takes the rest too, as the last two panels' widths are balanced.
        let share = cols
            .div_ceil(tasks.div_ceil(count))
            .next_multiple_of(self.tile_cols());
        let shares = (cols / share).max(1);
        let parts =
            values
                .chunks_exact_mut(matrix_len)
                .enumerate()
                .flat_map(|(index, mut rest)| {
                    (0..shares).map(move |part| {
                        let (width, len) = match part + 1 < shares {
                            true => (share, share * depth),
                            false => (cols - part * share, rest.len()),
                        };
                        let packed;
                        (packed, rest) = mem::take(&mut rest).split_at_mut(len);
                        (
                            matrix(index).part([0, part * share], [depth, width]),
                            packed,
                        )
                    })
                });
        if tasks > 1 {
            tl_par::for_each(parts, |(columns, packed)| pack(columns, packed));
        } else {
            parts.for_each(|(columns, packed)| pack(columns, packed));
        }
        Ok(PackedWeights {
            values,
            matrix_len,
            row_stride: None,
            algorithm,
            is_flipped: false,
        })
    }
}
