//! Two-dimensional convolution and its gradients, on channels-last images.
//!
//! The forward pass chooses an algorithm (`plan`), packs the weights (`weights`) and divides the output
//! into pieces (`forward`). A piece is either one matrix product, whose lhs is the im2col matrix read in
//! place through tables of offsets (`direct`), or a product for each of Winograd's points (`winograd`).
//! Shapes that would waste those products have `depthwise`, `merged_pixels`, `planes` and `skip_padding`.

mod depthwise;
mod direct;
mod forward;
mod im2col;
mod input_grad;
mod merged_pixels;
mod multiplier;
mod padding;
mod phased_input_grad;
mod plan;
mod planes;
mod pooled_grad;
mod skip_padding;
mod weight_grad;
mod weights;
mod winograd;

pub use plan::ConvPass;
use tl_simd::internal::Windows;
pub use weights::PackedWeights;

use crate::machine::Machine;

/// The sizes of a valid convolution, and where it runs.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    /// The number of images.
    pub batch: usize,
    /// The input's channels, in all groups together.
    pub in_channels: usize,
    /// The output's channels, likewise.
    pub out_channels: usize,
    /// The number of independent convolutions.
    pub groups: usize,
    /// The positions of the kernel.
    pub windows: Windows,
    /// The size of an element.
    pub value_bytes: usize,
    /// What it is planned for.
    pub machine: Machine,
}

impl Conv {
    /// `[batch, in_channels, height, width]`
    pub fn input_shape(&self) -> [usize; 4] {
        let [height, width] = self.windows.input;
        [self.batch, self.in_channels, height, width]
    }

    /// `[batch, out_channels, height, width]`
    pub fn output_shape(&self) -> [usize; 4] {
        let [height, width] = self.windows.output;
        [self.batch, self.out_channels, height, width]
    }

    /// `[out_channels, in_channels / groups, height, width]`
    pub fn weight_shape(&self) -> [usize; 4] {
        let [height, width] = self.windows.kernel;
        [self.out_channels, self.group_inputs(), height, width]
    }

    fn lanes(&self) -> usize {
        self.machine.vector_bytes >> self.value_bytes.trailing_zeros()
    }

    /// The columns of a full tile: NR.
    fn tile_cols(&self) -> usize {
        self.machine.tile_vectors() * self.lanes()
    }

    fn group_inputs(&self) -> usize {
        self.in_channels / self.groups
    }

    fn group_outputs(&self) -> usize {
        self.out_channels / self.groups
    }

    /// The positions in the kernel, which are called taps.
    fn taps(&self) -> usize {
        self.windows.kernel[0] * self.windows.kernel[1]
    }

    /// The input values that one output value depends on.
    fn patch_len(&self) -> usize {
        self.taps() * self.group_inputs()
    }

    fn weight_bytes(&self) -> usize {
        self.patch_len() * self.out_channels * self.value_bytes
    }

    /// How many taps of a patch lie side by side in memory, as one run.
    fn taps_per_run(&self) -> usize {
        match self.groups == 1 && self.windows.dilation[1] == 1 {
            true => self.windows.kernel[1],
            false => 1,
        }
    }

    /// The runs in a patch.
    fn runs(&self) -> usize {
        self.taps() / self.taps_per_run()
    }

    /// The values in a run.
    fn run_len(&self) -> usize {
        self.taps_per_run() * self.group_inputs()
    }

    /// The pixels of one output image.
    fn pixels(&self) -> usize {
        self.windows.output[0] * self.windows.output[1]
    }

    /// Whether each pixel's patch is that pixel of the input.
    fn is_pointwise(&self) -> bool {
        let windows = &self.windows;
        (windows.kernel, windows.stride, windows.padding) == ([1; 2], [1; 2], [0; 2])
    }

    /// Whether each channel is convolved on its own, so that channels can share a vector.
    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels && self.groups == self.out_channels
    }

    /// Roughly the cycles of a forward pass.
    fn cycles(&self) -> usize {
        let lanes = self.lanes();
        let vectors = match self.is_depthwise() {
            true => self.out_channels.div_ceil(lanes),
            false => self.groups * self.group_outputs().div_ceil(lanes),
        };
        (self.batch * self.pixels() * vectors).saturating_mul(self.patch_len() / 2 + 1)
    }
}
