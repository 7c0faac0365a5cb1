//! A convolution's weights in the order that its kernels read them.

use tl_mem::Block;
use tl_simd::internal::{Matrix, Right, lanes, pack, transpose};
use tl_tensor::internal::{Real, data, in_order};
use tl_tensor::{Result, Tensor};

use super::ConvShape;
use crate::geometry::CHANNELS_LAST;

/// Right factors of equal size, one after the other.
pub(super) struct Packed<T: Real> {
    values: Block<T>,
    each: usize,
    /// The distance between rows, if they aren't in panels.
    row_stride: Option<usize>,
}

impl<T: Real> Packed<T> {
    /// One factor per group, with a row for each tap and input channel.
    pub fn for_forward(weight: &Tensor, shape: &ConvShape) -> Result<Self> {
        if shape.is_depthwise() {
            return Self::depthwise(weight, shape);
        }
        let weight = in_order(weight, &CHANNELS_LAST)?;
        let (values, outputs, len) = (
            data::<T>(&weight)?,
            shape.group_outputs(),
            shape.patch_len(),
        );
        Self::panels(shape.groups, |group| {
            Matrix::row_major(&values[group * outputs * len..], outputs, len, len).transposed()
        })
    }

    /// The one factor of [`for_forward`](Self::for_forward) without groups, as plain rows.
    pub fn in_rows(weight: &Tensor, shape: &ConvShape) -> Result<Self> {
        let weight = in_order(weight, &CHANNELS_LAST)?;
        Self::transposed(data::<T>(&weight)?, shape.out_channels, shape.patch_len())
    }

    /// One factor per group and run of a patch, with a row per output channel. `values` is
    /// channels-last.
    pub fn for_scatter(values: &[T], shape: &ConvShape) -> Result<Self> {
        let (outputs, len, run_len) = (shape.group_outputs(), shape.patch_len(), shape.run_len());
        let runs = len / run_len;
        Self::panels(shape.groups * runs, |index| {
            let start = index / runs * outputs * len + index % runs * run_len;
            Matrix::row_major(&values[start..], outputs, run_len, len)
        })
    }

    /// One row of all channels per tap. Factor `tap` starts at that row.
    pub fn depthwise(weight: &Tensor, shape: &ConvShape) -> Result<Self> {
        let weight = in_order(weight, &[0, 1, 2, 3])?;
        Self::transposed(data::<T>(&weight)?, shape.out_channels, shape.taps())
    }

    fn transposed(filters: &[T], channels: usize, len: usize) -> Result<Self> {
        let stride = channels.next_multiple_of(lanes::<T>());
        let mut values = Block::new(len * stride)?;
        if stride > channels {
            values.fill(T::ZERO);
        }
        transpose(filters, len, &mut values, stride, channels, len);
        Ok(Self {
            values,
            each: stride,
            row_stride: Some(stride),
        })
    }

    fn panels<'a>(count: usize, factor: impl Fn(usize) -> Matrix<'a, T> + Sync) -> Result<Self> {
        let [depth, cols] = factor(0).size;
        let each = depth * cols.next_multiple_of(lanes::<T>());
        let mut values = Block::new(count * each)?;
        // Panels are packed independently, except for the last two, whose widths are balanced.
        let panel = tl_simd::internal::panel_width::<T>();
        let tasks = tl_par::internal::task_count(count * each / 3).div_ceil(count);
        let share = cols.div_ceil(tasks).next_multiple_of(panel);
        let shares = (cols / share).max(1);
        let parts = values
            .chunks_exact_mut(each)
            .enumerate()
            .flat_map(|(index, mut rest)| {
                (0..shares).map(move |part| {
                    let width = if part + 1 < shares {
                        share
                    } else {
                        cols - part * share
                    };
                    let len = if part + 1 < shares {
                        share * depth
                    } else {
                        rest.len()
                    };
                    let (packed, tail) = std::mem::take(&mut rest).split_at_mut(len);
                    rest = tail;
                    (index, part * share, width, packed)
                })
            });
        let pack_part = |(index, col, width, packed): (usize, usize, usize, &mut [T])| {
            pack(factor(index).part([0, col], [depth, width]), packed);
        };
        if tl_par::internal::task_count(count * each / 3) > 1 {
            tl_par::for_each(parts, pack_part);
        } else {
            parts.for_each(pack_part);
        }
        Ok(Self {
            values,
            each,
            row_stride: None,
        })
    }

    pub fn get(&self, index: usize) -> Right<'_, T> {
        let values = &self.values[index * self.each..];
        match self.row_stride {
            Some(stride) => Right::Rows(values, stride),
            None => Right::Packed(values),
        }
    }
}
