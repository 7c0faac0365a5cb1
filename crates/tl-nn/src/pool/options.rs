//! The settings of pooling.

use crate::geometry::Size2;

/// The window of a pooling op and how it moves. The defaults are PyTorch's: windows that touch
/// without overlapping, no padding and no dilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct MaxPool2dOptions {
    pub(crate) kernel: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    pub(crate) dilation: [usize; 2],
    pub(crate) ceil_mode: bool,
}

impl MaxPool2dOptions {
    /// Windows of this size.
    pub fn new(kernel_size: impl Into<Size2>) -> Self {
        let kernel = kernel_size.into().get();
        Self {
            kernel,
            stride: kernel,
            padding: [0; 2],
            dilation: [1; 2],
            ceil_mode: false,
        }
    }

    /// The distance between one window and the next.
    pub fn stride(self, stride: impl Into<Size2>) -> Self {
        Self {
            stride: stride.into().get(),
            ..self
        }
    }

    /// How far windows reach beyond each side of the image: half the kernel size at most.
    pub fn padding(self, padding: impl Into<Size2>) -> Self {
        Self {
            padding: padding.into().get(),
            ..self
        }
    }

    /// The distance between a window's cells.
    pub fn dilation(self, dilation: impl Into<Size2>) -> Self {
        Self {
            dilation: dilation.into().get(),
            ..self
        }
    }

    /// Whether to keep a last window that hangs over the edge.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }
}
