//! The convolution layer for signals.

use tl_tensor::{DType, Result, Rng, Tensor};

use super::init::{bias_and_dtype_setters, weight_and_bias, weight_and_bias_accessors};
use crate::one_dim::AsImage;
use crate::setters::option_setters;
use crate::{Conv1dOptions, Layer, Mode, Param, conv1d, impl_module};

/// A convolution over signals of shape `[batch, channels, length]`.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let layer = Conv1d::builder(3, 8, 5).padding(2).build(&mut Rng::new(0))?;
/// assert_eq!(layer.predict(&Tensor::ones([2, 3, 100], DType::F32)?)?.shape(), [2, 8, 100]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conv1d {
    weight: Param,
    bias: Option<Param>,
    options: Conv1dOptions,
}

impl_module!(Conv1d { weight, bias } skip { options });

impl Conv1d {
    /// An f32 layer with a bias, stride 1 and no padding, initialised as PyTorch's is.
    pub fn new(
        in_channels: usize,
        out_channels: usize,
        kernel_size: usize,
        rng: &mut Rng,
    ) -> Result<Self> {
        Self::builder(in_channels, out_channels, kernel_size).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(in_channels: usize, out_channels: usize, kernel_size: usize) -> Conv1dBuilder {
        Conv1dBuilder {
            sizes: [out_channels, in_channels, kernel_size],
            options: Conv1dOptions::new(),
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

    /// The kernel's length.
    pub fn kernel_size(&self) -> usize {
        self.weight.shape()[2]
    }

    /// Stride, padding, dilation and groups, as [`conv1d`] and the plain functions take them.
    pub fn options(&self) -> Conv1dOptions {
        self.options
    }

    weight_and_bias_accessors!("[out_channels, in_channels / groups, kernel_size]");
}

impl Layer for Conv1d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        conv1d(x, &self.weight, self.bias.as_deref(), self.options)
    }
}

/// The settings of a [`Conv1d`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Conv1dBuilder {
    /// The weight's shape, if there is one group.
    sizes: [usize; 3],
    options: Conv1dOptions,
    bias: bool,
    dtype: DType,
}

impl Conv1dBuilder {
    option_setters! {
        /// The step between windows. Default: 1.
        stride: usize;
        /// The zeros added at each end of the signal. Default: 0.
        padding: usize;
        /// The step between the cells of a window. Default: 1.
        dilation: usize;
        /// Into how many independent groups the input and output channels are split. Default: 1.
        groups: usize;
    }

    bias_and_dtype_setters!();

    /// Checks the settings, and draws the parameters as [`Conv2d`](crate::Conv2d) does.
    pub fn build(self, rng: &mut Rng) -> Result<Conv1d> {
        let ([outputs, inputs, kernel], options) = (self.sizes, self.options);
        let as_image = AsImage::new("Conv1d", &[0; 3], false)?;
        as_image.explain(options.for_images(as_image).check(
            inputs,
            outputs,
            as_image.pair(kernel, 1),
        ))?;
        let shape = [outputs, inputs / options.groups, kernel];
        let (weight, bias) = weight_and_bias("Conv1d", &shape, self.bias, self.dtype, rng)?;
        Ok(Conv1d {
            weight,
            bias,
            options,
        })
    }
}
