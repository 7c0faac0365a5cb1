//! The transposed convolution layer for images.

use tl_tensor::{DType, Result, Rng, Tensor};

use super::init::{bias_and_dtype_setters, weight_and_bias_accessors, weight_and_bias_for};
use crate::setters::option_setters;
use crate::{ConvTranspose2dOptions, Layer, Mode, Param, Size2, conv_transpose2d, impl_module};

/// A transposed convolution over images of shape `[batch, channels, height, width]`, which learns
/// to enlarge them. [`conv_transpose2d`] gives the output's size.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let double = ConvTranspose2d::builder(8, 3, 4).stride(2).padding(1).build(&mut Rng::new(0))?;
/// assert_eq!(double.predict(&Tensor::ones([2, 8, 5, 7], DType::F32)?)?.shape(), [2, 3, 10, 14]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConvTranspose2d {
    weight: Param,
    bias: Option<Param>,
    options: ConvTranspose2dOptions,
}

impl_module!(ConvTranspose2d { weight, bias } skip { options });

impl ConvTranspose2d {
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
    ) -> ConvTranspose2dBuilder {
        ConvTranspose2dBuilder {
            channels: [in_channels, out_channels],
            kernel_size: kernel_size.into().get(),
            options: ConvTranspose2dOptions::new(),
            bias: true,
            dtype: DType::F32,
        }
    }

    /// The settings, as [`conv_transpose2d`] takes them.
    pub fn options(&self) -> ConvTranspose2dOptions {
        self.options
    }

    weight_and_bias_accessors!("[in_channels, out_channels / groups, height, width]");
}

impl Layer for ConvTranspose2d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        conv_transpose2d(x, &self.weight, self.bias.as_deref(), self.options)
    }
}

/// The settings of a [`ConvTranspose2d`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvTranspose2dBuilder {
    channels: [usize; 2],
    kernel_size: [usize; 2],
    options: ConvTranspose2dOptions,
    bias: bool,
    dtype: DType,
}

impl ConvTranspose2dBuilder {
    option_setters! {
        /// The distance in the output between neighbours in the input. Default: 1.
        stride: impl Into<Size2>;
        /// How much is removed from each side of the output. Default: 0.
        padding: impl Into<Size2>;
        /// How much is added at the output's bottom and right. Default: 0.
        output_padding: impl Into<Size2>;
        /// The step between the kernel's cells. Default: 1.
        dilation: impl Into<Size2>;
        /// Into how many independent groups the input and output channels are split. Default: 1.
        groups: usize;
    }

    bias_and_dtype_setters!();

    /// Checks the settings, and draws the weight and then the bias, both uniform within ±1/√n,
    /// where each input feeds n outputs.
    pub fn build(self, rng: &mut Rng) -> Result<ConvTranspose2d> {
        let Self {
            channels: [inputs, outputs],
            kernel_size,
            options,
            ..
        } = self;
        options.check([inputs, outputs], kernel_size)?;
        let shape = [
            inputs,
            outputs / options.conv.groups,
            kernel_size[0],
            kernel_size[1],
        ];
        let (weight, bias) = weight_and_bias_for(
            "ConvTranspose2d",
            &shape,
            self.bias.then_some(outputs),
            self.dtype,
            rng,
        )?;
        Ok(ConvTranspose2d {
            weight,
            bias,
            options,
        })
    }
}
