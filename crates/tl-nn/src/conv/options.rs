//! The settings of a convolution.

use tl_kernels::internal::ConvOptions;
use tl_tensor::Result;

use super::sizes::check_settings;
use crate::geometry::Size2;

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

    pub(crate) fn for_kernels(self) -> ConvOptions {
        let Self {
            stride,
            padding,
            same,
            dilation,
            groups,
        } = self;
        ConvOptions {
            stride,
            padding: (!same).then_some(padding),
            dilation,
            groups,
        }
    }

    pub(crate) fn check(
        &self,
        in_channels: usize,
        out_channels: usize,
        kernel: [usize; 2],
    ) -> Result<()> {
        check_settings(
            "conv2d",
            &self.for_kernels(),
            [in_channels, out_channels],
            kernel,
        )
        .map(drop)
    }
}
