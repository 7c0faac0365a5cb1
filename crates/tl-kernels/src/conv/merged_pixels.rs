//! A convolution with few output channels, as one with several pixels in each vector.
//!
//! Neighbouring output pixels lie side by side, so they can pass for the channels of one pixel. That
//! pixel has a longer stride, and a wider kernel that holds each filter once for each of them, among zeros.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Addend, Output, TileEpilogue, Windows};

use super::Conv;
use super::direct::Patches;
use super::weights::PackedWeights;
use crate::Result;
use crate::algorithm::Algorithm;
use crate::layout::Layout;
use crate::pieces::Piece;
use crate::view::View;
use crate::window::CHANNELS_LAST;

/// The lanes of the widest vector.
const MAX_LANES: usize = 16;

impl Conv {
    /// The same convolution with as many pixels merged as fit a vector and divide a row, if that is several.
    pub(super) fn merged(&self) -> Option<Self> {
        let Windows {
            output,
            kernel,
            stride,
            dilation,
            ..
        } = self.windows;
        if self.groups > 1 || dilation[1] > 1 || stride[1] >= kernel[1] {
            return None;
        }
        let pixels = (2..=self.lanes() / self.out_channels)
            .rfind(|&pixels| output[1].is_multiple_of(pixels))?;
        Some(Self {
            out_channels: pixels * self.out_channels,
            windows: Windows {
                output: [output[0], output[1] / pixels],
                kernel: [kernel[0], kernel[1] + (pixels - 1) * stride[1]],
                stride: [stride[0], pixels * stride[1]],
                ..self.windows
            },
            ..*self
        })
    }

    /// Packs the weights of `merged`, given this convolution's channels-last `filters`.
    pub(super) fn pack_merged<T: Float>(
        &self,
        merged: &Self,
        filters: &[T],
    ) -> Result<PackedWeights<T>> {
        let mut wide = Block::new(merged.out_channels * merged.patch_len())?;
        wide.fill(T::ZERO);
        let shift = self.windows.stride[1] * self.in_channels;
        for (pixel, copy) in wide
            .chunks_exact_mut(self.out_channels * merged.patch_len())
            .enumerate()
        {
            for (to, from) in copy
                .chunks_exact_mut(merged.run_len())
                .zip(filters.chunks_exact(self.run_len()))
            {
                to[pixel * shift..][..from.len()].copy_from_slice(from);
            }
        }
        let weight = View {
            data: &wide,
            layout: &Layout::dense(&merged.weight_shape(), &CHANNELS_LAST),
        };
        merged.pack_direct(weight, Algorithm::MergedPixels)
    }

    /// [`run_direct`](Self::run_direct) for a merged convolution, with the `epilogue` and `output` of the plain one.
    pub(super) fn run_merged<T: Float>(
        &self,
        input: (&Patches, &[T]),
        weights: &PackedWeights<T>,
        epilogue: TileEpilogue<'_, T>,
        piece: &Piece,
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let (mut repeated, cols) = ([T::ZERO; MAX_LANES], self.out_channels);
        if let Addend::ColumnBias(bias) = epilogue.addend {
            let channels = output.size()[1];
            repeated[..cols]
                .chunks_exact_mut(channels)
                .for_each(|to| to.copy_from_slice(&bias[..channels]));
        }
        let epilogue = TileEpilogue {
            addend: Addend::ColumnBias(&repeated),
            ..epilogue
        };
        let values = output.as_slice().expect("pixels lie side by side");
        let output = &mut Output::matrix(values, values.len() / cols, cols, cols);
        self.run_direct(input, weights, epilogue, (piece, 0), output, scratch);
    }
}
