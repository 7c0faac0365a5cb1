//! The settings of a transposed convolution.

use tl_kernels::internal::{ConvOptions, Window};
use tl_tensor::{Error, ErrorKind, Result};

use super::sizes::check_settings;
use super::{Conv1dOptions, Conv2dOptions};
use crate::geometry::Size2;
use crate::one_dim::AsImage;

/// The settings of [`conv_transpose2d`](crate::conv_transpose2d), with PyTorch's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ConvTranspose2dOptions {
    pub(crate) conv: Conv2dOptions,
    pub(crate) output_padding: [usize; 2],
}

impl ConvTranspose2dOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The distance in the output between neighbours in the input. Default: 1.
    pub fn stride(self, stride: impl Into<Size2>) -> Self {
        Self {
            conv: self.conv.stride(stride),
            ..self
        }
    }

    /// The pixels removed from each side of the output. Default: 0.
    pub fn padding(self, padding: impl Into<Size2>) -> Self {
        Self {
            conv: self.conv.padding(padding),
            ..self
        }
    }

    /// The pixels added at the output's bottom and right: fewer than the stride or the dilation. Default: 0.
    pub fn output_padding(self, output_padding: impl Into<Size2>) -> Self {
        Self {
            output_padding: output_padding.into().get(),
            ..self
        }
    }

    /// The distance between the kernel's cells. Default: 1.
    pub fn dilation(self, dilation: impl Into<Size2>) -> Self {
        Self {
            conv: self.conv.dilation(dilation),
            ..self
        }
    }

    /// Splits the channels into this many independent convolutions. Default: 1.
    pub fn groups(self, groups: usize) -> Self {
        Self {
            conv: self.conv.groups(groups),
            ..self
        }
    }

    pub(crate) fn check(&self, channels: [usize; 2], kernel: [usize; 2]) -> Result<()> {
        check_transposed(
            &self.conv.for_kernels(),
            self.output_padding,
            channels,
            kernel,
        )
        .map(drop)
    }
}

/// The settings of [`conv_transpose1d`](crate::conv_transpose1d), with PyTorch's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ConvTranspose1dOptions {
    pub(crate) conv: Conv1dOptions,
    output_padding: usize,
}

impl ConvTranspose1dOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The distance in the output between neighbours in the input. Default: 1.
    pub fn stride(self, stride: usize) -> Self {
        Self {
            conv: self.conv.stride(stride),
            ..self
        }
    }

    /// The values removed from each end of the output. Default: 0.
    pub fn padding(self, padding: usize) -> Self {
        Self {
            conv: self.conv.padding(padding),
            ..self
        }
    }

    /// The values added at the output's end: fewer than the stride or the dilation. Default: 0.
    pub fn output_padding(self, output_padding: usize) -> Self {
        Self {
            output_padding,
            ..self
        }
    }

    /// The distance between the kernel's cells. Default: 1.
    pub fn dilation(self, dilation: usize) -> Self {
        Self {
            conv: self.conv.dilation(dilation),
            ..self
        }
    }

    /// Splits the channels into this many independent convolutions. Default: 1.
    pub fn groups(self, groups: usize) -> Self {
        Self {
            conv: self.conv.groups(groups),
            ..self
        }
    }

    pub(crate) fn for_images(self, as_image: AsImage) -> ConvTranspose2dOptions {
        ConvTranspose2dOptions {
            conv: self.conv.for_images(as_image),
            output_padding: as_image.pair(self.output_padding, 0),
        }
    }
}

pub(super) fn check_transposed(
    options: &ConvOptions,
    output_padding: [usize; 2],
    channels: [usize; 2],
    kernel: [usize; 2],
) -> Result<Window> {
    const OP: &str = "conv_transpose2d";
    let window @ Window {
        stride, dilation, ..
    } = check_settings(OP, options, channels, kernel)?;
    if (0..2).any(|axis| output_padding[axis] >= stride[axis].max(dilation[axis])) {
        let message = format_args!(
            "{OP}: the output padding {output_padding:?} must be less than the stride {stride:?} or the dilation {dilation:?}"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(window)
}
