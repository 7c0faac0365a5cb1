//! The convolution layer for images.

use tl_kernels::internal::Op;
use tl_tensor::{DType, Result, Rng, Tensor};

use super::init::{bias_and_dtype_setters, weight_and_bias, weight_and_bias_accessors};
use crate::fusion::BoundOp;
use crate::setters::option_setters;
use crate::{Conv2dOptions, Layer, Mode, Param, Size2, conv2d, impl_module};

/// A convolution over images of shape `[batch, channels, height, width]`.
///
/// Each size is a `usize`, or a `[height, width]` pair.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let layer = Conv2d::builder(3, 8, [3, 5]).stride(2).padding([1, 2]).build(&mut Rng::new(0))?;
/// let images = Tensor::ones([2, 3, 16, 16], DType::F32)?;
/// assert_eq!(layer.predict(&images)?.shape(), [2, 8, 8, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conv2d {
    weight: Param,
    bias: Option<Param>,
    options: Conv2dOptions,
}

impl_module!(Conv2d { weight, bias } skip { options });

impl Conv2d {
    /// An f32 layer with a bias, stride 1 and no padding, initialised as PyTorch's is.
    pub fn new(
        in_channels: usize,
        out_channels: usize,
        kernel_size: impl Into<Size2>,
        rng: &mut Rng,
    ) -> Result<Self> {
        Self::builder(in_channels, out_channels, kernel_size).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(
        in_channels: usize,
        out_channels: usize,
        kernel_size: impl Into<Size2>,
    ) -> Conv2dBuilder {
        Conv2dBuilder {
            in_channels,
            out_channels,
            kernel_size: kernel_size.into().get(),
            options: Conv2dOptions::new(),
            bias: true,
            dtype: DType::F32,
        }
    }

    /// The number of channels in the input.
    pub fn in_channels(&self) -> usize {
        self.weight.shape()[1] * self.options.groups
    }

    /// The number of channels in the output.
    pub fn out_channels(&self) -> usize {
        self.weight.shape()[0]
    }

    /// The kernel's height and width.
    pub fn kernel_size(&self) -> [usize; 2] {
        [self.weight.shape()[2], self.weight.shape()[3]]
    }

    /// Stride, padding, dilation and groups, as [`conv2d`] and the plain functions take them.
    pub fn options(&self) -> Conv2dOptions {
        self.options
    }

    weight_and_bias_accessors!("[out_channels, in_channels / groups, height, width]");
}

impl Layer for Conv2d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        conv2d(x, &self.weight, self.bias.as_deref(), self.options)
    }

    fn as_bound_op(&self) -> Option<BoundOp<'_>> {
        let op = Op::Conv {
            options: self.options.for_kernels(),
            activation: None,
            pool: None,
        };
        Some(BoundOp {
            op,
            params: [Some(&self.weight), self.bias.as_deref()],
        })
    }
}

/// The settings of a [`Conv2d`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Conv2dBuilder {
    in_channels: usize,
    out_channels: usize,
    kernel_size: [usize; 2],
    options: Conv2dOptions,
    bias: bool,
    dtype: DType,
}

impl Conv2dBuilder {
    option_setters! {
        /// The step between windows. Default: 1.
        stride: impl Into<Size2>;
        /// The zeros added on each side of the image. Default: 0.
        padding: impl Into<Size2>;
        /// The step between the cells of a window. Default: 1.
        dilation: impl Into<Size2>;
        /// Into how many independent groups the input and output channels are split. Default: 1.
        groups: usize;
    }

    /// As many zeros as keep the image's size: PyTorch's `padding="same"`. The stride must be 1.
    pub fn padding_same(mut self) -> Self {
        self.options = self.options.padding_same();
        self
    }

    bias_and_dtype_setters!();

    /// Checks the settings, and draws the weight and then the bias, both uniform within ±1/√n,
    /// where n inputs feed each output.
    pub fn build(self, rng: &mut Rng) -> Result<Conv2d> {
        let options = self.options;
        options.check(self.in_channels, self.out_channels, self.kernel_size)?;
        let [height, width] = self.kernel_size;
        let shape = [
            self.out_channels,
            self.in_channels / options.groups,
            height,
            width,
        ];
        let (weight, bias) = weight_and_bias("Conv2d", &shape, self.bias, self.dtype, rng)?;
        Ok(Conv2d {
            weight,
            bias,
            options,
        })
    }
}
