//! The settings of pooling.

use tl_kernels::internal::{Op, Window};

use crate::geometry::Size2;
use crate::setters::setters;

/// The window of max pooling and how it moves. The defaults are PyTorch's: windows that touch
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
    pub(crate) fn window(self) -> Window {
        let Self {
            kernel,
            stride,
            padding,
            dilation,
            ceil_mode,
        } = self;
        Window {
            kernel,
            stride,
            padding,
            dilation,
            ceil_mode,
        }
    }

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

/// The window of [`avg_pool2d`](crate::avg_pool2d) and how it moves, with PyTorch's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct AvgPool2dOptions {
    pub(super) kernel: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
    pub(super) ceil_mode: bool,
    pub(super) count_include_pad: bool,
    pub(super) divisor_override: Option<usize>,
}

impl AvgPool2dOptions {
    pub(super) fn op(self) -> Op {
        let Self {
            kernel,
            stride,
            padding,
            ceil_mode,
            ..
        } = self;
        Op::AvgPool {
            window: Window {
                kernel,
                stride,
                padding,
                dilation: [1; 2],
                ceil_mode,
            },
            count_padding: self.count_include_pad,
            divisor: self.divisor_override,
        }
    }

    /// Windows of this size.
    pub fn new(kernel_size: impl Into<Size2>) -> Self {
        let kernel = both(kernel_size);
        Self {
            kernel,
            stride: kernel,
            padding: [0; 2],
            ceil_mode: false,
            count_include_pad: true,
            divisor_override: None,
        }
    }

    setters! {
        /// The distance between one window and the next. Default: the kernel's size.
        stride: impl Into<Size2> = both;
        /// The zeros added on each side: half the kernel size at most. Default: 0.
        padding: impl Into<Size2> = both;
        /// Whether to keep a last window that hangs over the edge. Default: no.
        ceil_mode: bool;
        /// Whether the padding counts in a mean. Default: it does.
        count_include_pad: bool;
        /// What to divide each sum by. Default: the number of its cells.
        divisor_override: usize = Some;
    }
}

fn both(size: impl Into<Size2>) -> [usize; 2] {
    size.into().get()
}
