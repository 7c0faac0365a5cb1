//! The settings of a convolution, and their fit with its tensors.

use tl_simd::internal::Windows;
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use crate::geometry::{Size2, Sliding, image_batch};

/// How a convolution's kernel moves. The defaults are PyTorch's: stride 1, no padding, no dilation
/// and one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Conv2dOptions {
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    /// Whether the padding is to be worked out from the kernel.
    pub(crate) same: bool,
    pub(crate) dilation: [usize; 2],
    pub(crate) groups: usize,
}

impl Default for Conv2dOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl Conv2dOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            stride: [1; 2],
            padding: [0; 2],
            same: false,
            dilation: [1; 2],
            groups: 1,
        }
    }

    /// The distance between one position of the kernel and the next.
    pub fn stride(self, stride: impl Into<Size2>) -> Self {
        Self {
            stride: stride.into().get(),
            ..self
        }
    }

    /// The zeros added on each side of the image.
    pub fn padding(self, padding: impl Into<Size2>) -> Self {
        Self {
            padding: padding.into().get(),
            same: false,
            ..self
        }
    }

    /// As many zeros as keep the image's size: PyTorch's `padding="same"`. The stride must be 1.
    pub fn padding_same(self) -> Self {
        Self {
            padding: [0; 2],
            same: true,
            ..self
        }
    }

    /// The distance between the kernel's cells.
    pub fn dilation(self, dilation: impl Into<Size2>) -> Self {
        Self {
            dilation: dilation.into().get(),
            ..self
        }
    }

    /// Splits the input and output channels into this many independent convolutions.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    fn sliding(&self, kernel: [usize; 2]) -> Sliding {
        Sliding {
            kernel,
            stride: self.stride,
            padding: self.padding,
            dilation: self.dilation,
        }
    }

    pub(crate) fn check(
        &self,
        in_channels: usize,
        out_channels: usize,
        kernel: [usize; 2],
    ) -> Result<()> {
        let groups = self.groups;
        let divides = |channels: usize| channels > 0 && channels.is_multiple_of(groups);
        if !(divides(in_channels) && divides(out_channels)) {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format_args!(
                    "conv2d: the channels ({in_channels} in, {out_channels} out) must be positive \
                     multiples of the number of groups ({groups})"
                ),
            ));
        }
        self.check_same("conv2d")?;
        self.sliding(kernel).check("conv2d")
    }
}

/// All sizes of a valid convolution.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvShape {
    pub batch: usize,
    pub in_channels: usize,
    pub out_channels: usize,
    pub groups: usize,
    pub windows: Windows,
}

impl ConvShape {
    pub fn new(op: &str, input: &[usize], weight: &Tensor, options: Conv2dOptions) -> Result<Self> {
        let [batch, in_channels, height, width] = image_batch(op, input)?;
        let (weight, groups) = (weight.shape(), options.groups);
        let &[out_channels, group_inputs, kernel_height, kernel_width] = weight else {
            return Err(Error::new(
                ErrorKind::Shape,
                format_args!(
                    "{op}: expected a weight of [out_channels, in_channels / groups, height, \
                     width], got {weight:?}"
                ),
            ));
        };
        let expected = group_inputs.saturating_mul(groups);
        if groups > 0 && in_channels != expected {
            return Err(Error::new(
                ErrorKind::Shape,
                format_args!(
                    "{op}: an input of {input:?} has {in_channels} channels, but a weight of \
                     {weight:?} with groups = {groups} expects {expected}"
                ),
            ));
        }
        let kernel = [kernel_height, kernel_width];
        options.check(in_channels, out_channels, kernel)?;
        let windows = options.sliding(kernel).over(op, [height, width], false)?;
        let shape = Self {
            batch,
            in_channels,
            out_channels,
            groups,
            windows,
        };
        shape.check_addressable(op)?;
        Ok(shape)
    }

    /// Lets the kernels multiply sizes without checking for overflow.
    fn check_addressable(&self, op: &str) -> Result<()> {
        let Windows { input, padding, .. } = self.windows;
        let [height, width] = [0, 1].map(|axis| input[axis].saturating_add(2 * padding[axis]));
        // Pixels are padded by up to two vectors, of 8-byte values at the most.
        let pixel_bytes = self
            .in_channels
            .max(self.out_channels)
            .saturating_add(32)
            .saturating_mul(8);
        let bytes = [self.batch.max(1), height, width]
            .into_iter()
            .try_fold(pixel_bytes, usize::checked_mul);
        if bytes.is_some() {
            return Ok(());
        }
        let message =
            format_args!("{op}: images padded to [{height}, {width}] can't fit in memory");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }

    pub fn input(&self) -> [usize; 4] {
        let [height, width] = self.windows.input;
        [self.batch, self.in_channels, height, width]
    }

    pub fn output(&self) -> [usize; 4] {
        let [height, width] = self.windows.output;
        [self.batch, self.out_channels, height, width]
    }

    pub fn weight(&self) -> [usize; 4] {
        let [height, width] = self.windows.kernel;
        [self.out_channels, self.group_inputs(), height, width]
    }

    pub fn group_inputs(&self) -> usize {
        self.in_channels / self.groups
    }

    pub fn group_outputs(&self) -> usize {
        self.out_channels / self.groups
    }

    /// The cells of the kernel.
    pub fn taps(&self) -> usize {
        self.windows.kernel[0] * self.windows.kernel[1]
    }

    /// The input values that one output value depends on.
    pub fn patch_len(&self) -> usize {
        self.taps() * self.group_inputs()
    }

    /// How many taps of a patch lie side by side in memory, as one run.
    pub fn taps_per_run(&self) -> usize {
        match self.groups == 1 && self.windows.dilation[1] == 1 {
            true => self.windows.kernel[1],
            false => 1,
        }
    }

    /// The runs in a patch.
    pub fn runs(&self) -> usize {
        self.taps() / self.taps_per_run()
    }

    /// The values in a run.
    pub fn run_len(&self) -> usize {
        self.taps_per_run() * self.group_inputs()
    }

    /// The pixels of one output image.
    pub fn pixels(&self) -> usize {
        self.windows.output[0] * self.windows.output[1]
    }

    /// Whether each channel is convolved on its own, so that channels can share a vector.
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels && self.groups == self.out_channels
    }

    /// Roughly the cycles of a forward pass with vectors of `lanes` values.
    pub fn cycles(&self, lanes: usize) -> usize {
        let vectors = match self.is_depthwise() {
            true => self.out_channels.div_ceil(lanes),
            false => self.groups * self.group_outputs().div_ceil(lanes),
        };
        (self.batch * self.pixels() * vectors).saturating_mul(self.patch_len() / 2 + 1)
    }
}
