//! The pooling layers.

use tl_kernels::internal::Op;
use tl_tensor::{Result, Tensor};

use crate::fusion::BoundOp;
use crate::setters::option_setters;
use crate::{
    AvgPool1dOptions, AvgPool2dOptions, Layer, MaxPool1dOptions, MaxPool2dOptions, Mode, Size2,
    adaptive_avg_pool1d, adaptive_avg_pool2d, avg_pool1d, avg_pool2d, impl_module, max_pool1d,
    max_pool2d,
};

/// The methods that all pooling layers with a sliding window have.
macro_rules! sliding_window {
    ($function:ident, $options:ident, $size:ty) => {
        /// Pools windows of `kernel_size` that don't overlap.
        pub fn new(kernel_size: $size) -> Self {
            Self { options: $options::new(kernel_size) }
        }

        option_setters! {
            /// The step between windows. Default: the kernel's size.
            stride: $size;
            /// How far windows reach beyond each edge, at most half the kernel. Default: 0.
            padding: $size;
            /// Whether to keep a last window that hangs over the edge. Default: no.
            ceil_mode: bool;
        }

        #[doc = concat!("The settings, as [`", stringify!($function), "`] and the plain functions take them.")]
        pub fn options(&self) -> $options {
            self.options
        }
    };
}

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
    sliding_window!(max_pool2d, MaxPool2dOptions, impl Into<Size2>);
    option_setters! {
        /// The step between the cells of a window. Default: 1.
        dilation: impl Into<Size2>;
    }
}

impl Layer for MaxPool2d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        max_pool2d(x, self.options)
    }

    fn as_bound_op(&self) -> Option<BoundOp<'_>> {
        Some(BoundOp::new(Op::MaxPool {
            window: self.options.window(),
            relu: false,
        }))
    }
}

/// The largest value of each window, over signals of shape `[batch, channels, length]`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MaxPool1d {
    options: MaxPool1dOptions,
}

impl_module!(MaxPool1d {} skip { options });

impl MaxPool1d {
    sliding_window!(max_pool1d, MaxPool1dOptions, usize);
    option_setters! {
        /// The step between the cells of a window. Default: 1.
        dilation: usize;
    }
}

impl Layer for MaxPool1d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        max_pool1d(x, self.options)
    }
}

/// The mean of each window, over images of shape `[batch, channels, height, width]`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AvgPool2d {
    options: AvgPool2dOptions,
}

impl_module!(AvgPool2d {} skip { options });

impl AvgPool2d {
    sliding_window!(avg_pool2d, AvgPool2dOptions, impl Into<Size2>);
    option_setters! {
        /// Whether the padding's zeros count in a mean. Default: they do.
        count_include_pad: bool;
        /// What to divide each sum by. Default: the number of its cells.
        divisor_override: usize;
    }
}

impl Layer for AvgPool2d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        avg_pool2d(x, self.options)
    }
}

/// The mean of each window, over signals of shape `[batch, channels, length]`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AvgPool1d {
    options: AvgPool1dOptions,
}

impl_module!(AvgPool1d {} skip { options });

impl AvgPool1d {
    sliding_window!(avg_pool1d, AvgPool1dOptions, usize);
    option_setters! {
        /// Whether the padding's zeros count in a mean. Default: they do.
        count_include_pad: bool;
    }
}

impl Layer for AvgPool1d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        avg_pool1d(x, self.options)
    }
}

/// Averages images of any size to one size. At size 1, that is global average pooling.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let images = Tensor::ones([2, 3, 13, 20], DType::F32)?;
/// assert_eq!(AdaptiveAvgPool2d::new([4, 6]).predict(&images)?.shape(), [2, 3, 4, 6]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct AdaptiveAvgPool2d {
    output_size: Size2,
}

impl_module!(AdaptiveAvgPool2d {} skip { output_size });

impl AdaptiveAvgPool2d {
    /// A layer whose images have this size.
    pub fn new(output_size: impl Into<Size2>) -> Self {
        Self {
            output_size: output_size.into(),
        }
    }
}

impl Layer for AdaptiveAvgPool2d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        adaptive_avg_pool2d(x, self.output_size)
    }
}

/// Averages signals of any length to one length.
#[derive(Clone, Copy, Debug)]
pub struct AdaptiveAvgPool1d {
    output_size: usize,
}

impl_module!(AdaptiveAvgPool1d { output_size });

impl AdaptiveAvgPool1d {
    /// A layer whose signals have this length.
    pub fn new(output_size: usize) -> Self {
        Self { output_size }
    }
}

impl Layer for AdaptiveAvgPool1d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        adaptive_avg_pool1d(x, self.output_size)
    }
}
