//! The gradient of the input, by gathering or by scattering the output's.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Lhs, Offsets, Output, SparseLhs, UnpackedRhs, Windows, matmul_depthwise, matmul_sparse,
    matmul_tiles,
};

use super::padding::PaddedLayout;
use super::{Conv, ConvPass, im2col, phased_input_grad};
use crate::Result;
use crate::algorithm::Algorithm;
use crate::epilogue::Epilogue;
use crate::layout::Layout;
use crate::machine::SMALL_L1;
use crate::pieces::Pieces;
use crate::view::View;
use crate::window::CHANNELS_LAST;

impl Conv {
    /// Writes the gradient of the input, channels last.
    pub fn input_grad<T: Float>(
        &self,
        weight: View<'_, T>,
        output_grad: View<'_, T>,
        grad: &mut [T],
    ) -> Result<()> {
        match (self.plan(ConvPass::InputGrad), self.reversed()) {
            (
                Algorithm::FlippedKernel | Algorithm::Winograd4 | Algorithm::Winograd2,
                Some(reversed),
            ) => self.gather(&reversed, weight, output_grad, grad),
            (Algorithm::Im2col, _) => {
                let weight = weight.dense(&[0, 1, 2, 3])?;
                im2col::input_grad(self, &weight, &output_grad.dense(&CHANNELS_LAST)?, grad)
            }
            (Algorithm::Polyphase, _) => phased_input_grad::gather(self, weight, output_grad, grad),
            _ => match self.with_repeated_channels() {
                Some(depthwise) => self.sum_repeats_grad(&depthwise, [weight, output_grad], grad),
                None => self.scatter(weight, output_grad, grad),
            },
        }
    }

    /// The convolution that takes the output's gradient to the input's, if there is one.
    pub(super) fn reversed(&self) -> Option<Self> {
        let Windows {
            input,
            output,
            kernel,
            stride,
            padding,
            dilation,
        } = self.windows;
        let [top, left] =
            [0, 1].map(|axis| ((kernel[axis] - 1) * dilation[axis]).checked_sub(padding[axis]));
        (stride == [1; 2]).then_some(Self {
            in_channels: self.out_channels,
            out_channels: self.in_channels,
            windows: Windows {
                input: output,
                output: input,
                padding: [top?, left?],
                ..self.windows
            },
            ..*self
        })
    }

    /// Convolves the gradient with the flipped kernel, whose input and output channels are swapped.
    fn gather<T: Float>(
        &self,
        reversed: &Self,
        weight: View<'_, T>,
        output_grad: View<'_, T>,
        grad: &mut [T],
    ) -> Result<()> {
        let dim = |dim: usize| (weight.layout.shape()[dim], weight.layout.strides()[dim]);
        let (outputs, stride) = (self.group_outputs(), dim(0).1);
        // Channels last, once the first two dimensions are merged.
        let swapped = [
            (self.groups, outputs * stride),
            dim(1),
            dim(2),
            dim(3),
            (outputs, stride),
        ];
        let layout = &Layout::from_dims(0, swapped);
        let filters = View { layout, ..weight }.dense(&[0, 1, 2, 3, 4])?;
        let weight = View {
            data: &filters,
            layout: &Layout::dense(&reversed.weight_shape(), &CHANNELS_LAST),
        };
        let weights = reversed.pack_flipped(weight, reversed.plan(ConvPass::Forward), true)?;
        reversed.forward(
            &output_grad.dense(&CHANNELS_LAST)?,
            &weights,
            Epilogue::default(),
            grad,
        )
    }

    /// Multiplies each pixel's gradient by the weights, and adds the result to its patch.
    fn scatter<T: Float>(
        &self,
        weight: View<'_, T>,
        output_grad: View<'_, T>,
        grad: &mut [T],
    ) -> Result<()> {
        let (channels, runs, layout) = (
            self.out_channels,
            self.runs(),
            self.padded_layout(self.in_channels),
        );
        // The cut decides in which order overlapping patches are added, so only the shape may set it.
        let samples = match self.may_skip_zeros(ConvPass::InputGrad) {
            // Each piece then copies all of the weights, which takes enough pixels to repay.
            true => (128 / self.pixels()).min(self.batch.div_ceil(2)),
            false => (SMALL_L1 / (layout.image_len * size_of::<T>())).min(self.batch.div_ceil(16)),
        };
        let pieces = Pieces::new(self.batch, 1, samples);
        let (grads, _) = self.padded_output_grad(output_grad, [0; 2])?;
        let filters = weight.dense(&CHANNELS_LAST)?;
        let (weights, groups, run_len) = match self.is_depthwise() {
            true => (self.pack_depthwise(weight)?, 1, channels),
            false => (
                self.pack_for_scatter(&filters)?,
                self.groups,
                self.run_len(),
            ),
        };
        let all_grads = &grads[..self.batch * self.pixels() * channels];
        let skips_zeros =
            self.algorithm_for(ConvPass::InputGrad, all_grads) == Algorithm::SkipZeros;
        let order = PixelOrder::new(
            self,
            &layout,
            pieces.samples_each,
            run_len.next_multiple_of(self.lanes()),
        )?;
        let (sources, starts) = (
            Offsets::table(&order.sources),
            Offsets::table(&order.starts),
        );

        layout.accumulate_and_crop(pieces, 0, grad, &|piece, images| {
            let pixels = piece.samples.len() * self.pixels();
            let grads = &grads[piece.samples.start * self.pixels() * channels..];
            let (rows, starts) = (sources.part(0..pixels).1, starts.part(0..pixels).1);
            for (group, run) in (0..groups).flat_map(|group| (0..runs).map(move |run| (group, run)))
            {
                let data = &grads[group * self.group_outputs()..];
                let images = &mut images[layout.run(run) + group * self.group_inputs()..];
                let patches = &mut Output::new(images, starts, run_len);
                if skips_zeros {
                    let rhs = UnpackedRhs::Rows(
                        &filters[run * run_len..],
                        Offsets::spaced(channels, self.patch_len()),
                    );
                    matmul_sparse(
                        &SparseLhs {
                            data,
                            rows,
                            depth: channels,
                        },
                        rhs,
                        Addend::Output.into(),
                        patches,
                    );
                } else {
                    let lhs = Lhs {
                        data,
                        rows,
                        depth: Offsets::spaced(self.group_outputs(), 1),
                    };
                    let kernel = if self.is_depthwise() {
                        matmul_depthwise
                    } else {
                        matmul_tiles
                    };
                    kernel(
                        &lhs,
                        weights.get(group * runs + run),
                        Addend::Output.into(),
                        patches,
                    );
                }
            }
        })
    }
}

/// The pixels of some images, in an order that keeps overlapping patches apart: a load that
/// straddles a recent store has to wait until that is in the cache.
struct PixelOrder {
    /// Where each pixel's gradient lies.
    sources: Block<usize>,
    /// Where its patch starts.
    starts: Block<usize>,
}

impl PixelOrder {
    /// `reach` is how many values are added to at a time.
    fn new(conv: &Conv, layout: &PaddedLayout, samples: usize, reach: usize) -> Result<Self> {
        let in_turn = layout.patch_starts(samples)?;
        let (mut sources, mut starts) = (Block::new(in_turn.len())?, Block::new(in_turn.len())?);
        let step = conv.windows.stride[1].saturating_mul(layout.pixel_stride);
        let apart = reach.div_ceil(step);
        let mut slots = sources.iter_mut().zip(starts.iter_mut());
        for image in (0..in_turn.len()).step_by(conv.pixels()) {
            let image = image..image + conv.pixels();
            for band in image.clone().step_by(24 * apart) {
                let end = image.end.min(band + 24 * apart);
                let pixels = (band..band + apart).flat_map(|first| (first..end).step_by(apart));
                for (pixel, (source, start)) in pixels.zip(&mut slots) {
                    (*source, *start) = (pixel * conv.out_channels, in_turn[pixel]);
                }
            }
        }
        Ok(Self { sources, starts })
    }
}
