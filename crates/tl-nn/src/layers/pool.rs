//! The max-pooling layer.

use tl_tensor::{Result, Tensor};

use crate::{Layer, MaxPool2dOptions, Mode, Size2, impl_module, max_pool2d};

/// The largest value of each window, over images of shape `[batch, channels, height, width]`.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let images = Tensor::ones([2, 3, 16, 16], DType::F32)?;
/// assert_eq!(MaxPool2d::new(3).stride(2).padding(1).predict(&images)?.shape(), [2, 3, 8, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MaxPool2d {
    options: MaxPool2dOptions,
}

impl_module!(MaxPool2d {} skip { options });

impl MaxPool2d {
    /// Pools windows of `kernel_size` that don't overlap.
    pub fn new(kernel_size: impl Into<Size2>) -> Self {
        Self {
            options: MaxPool2dOptions::new(kernel_size),
        }
    }

    /// The step between windows. Default: the kernel's size.
    pub fn stride(self, stride: impl Into<Size2>) -> Self {
        Self {
            options: self.options.stride(stride),
        }
    }

    /// The border of −∞ on each side of the image, at most half the kernel. Default: 0.
    pub fn padding(self, padding: impl Into<Size2>) -> Self {
        Self {
            options: self.options.padding(padding),
        }
    }

    /// The step between the cells of a window. Default: 1.
    pub fn dilation(self, dilation: impl Into<Size2>) -> Self {
        Self {
            options: self.options.dilation(dilation),
        }
    }

    /// Whether to keep a last window that hangs over the edge. Default: no.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self {
            options: self.options.ceil_mode(ceil_mode),
        }
    }

    /// The settings, as [`max_pool2d`] and the plain functions take them.
    pub fn options(&self) -> MaxPool2dOptions {
        self.options
    }
}

impl Layer for MaxPool2d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        max_pool2d(x, self.options)
    }
}
