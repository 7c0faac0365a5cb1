//! The transposed convolution layer for signals.

use tl_tensor::{DType, Result, Rng, Tensor};

use super::init::{bias_and_dtype_setters, weight_and_bias_accessors, weight_and_bias_for};
use crate::one_dim::AsImage;
use crate::setters::option_setters;
use crate::{ConvTranspose1dOptions, Layer, Mode, Param, conv_transpose1d, impl_module};

/// [`ConvTranspose2d`](crate::ConvTranspose2d) for signals of shape `[batch, channels, length]`.
#[derive(Clone, Debug)]
pub struct ConvTranspose1d {
    weight: Param,
    bias: Option<Param>,
    options: ConvTranspose1dOptions,
}

impl_module!(ConvTranspose1d { weight, bias } skip { options });

impl ConvTranspose1d {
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
    pub fn builder(
        in_channels: usize,
        out_channels: usize,
        kernel_size: usize,
    ) -> ConvTranspose1dBuilder {
        ConvTranspose1dBuilder {
            channels: [in_channels, out_channels],
            kernel_size,
            options: ConvTranspose1dOptions::new(),
            bias: true,
            dtype: DType::F32,
        }
    }

    /// The settings, as [`conv_transpose1d`] takes them.
    pub fn options(&self) -> ConvTranspose1dOptions {
        self.options
    }

    weight_and_bias_accessors!("[in_channels, out_channels / groups, kernel_size]");
}

impl Layer for ConvTranspose1d {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        conv_transpose1d(x, &self.weight, self.bias.as_deref(), self.options)
    }
}

/// The settings of a [`ConvTranspose1d`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvTranspose1dBuilder {
    channels: [usize; 2],
    kernel_size: usize,
    options: ConvTranspose1dOptions,
    bias: bool,
    dtype: DType,
}

impl ConvTranspose1dBuilder {
    option_setters! {
        /// The distance in the output between neighbours in the input. Default: 1.
        stride: usize;
        /// How much is removed from each end of the output. Default: 0.
        padding: usize;
        /// How much is added at the output's end. Default: 0.
        output_padding: usize;
        /// The step between the kernel's cells. Default: 1.
        dilation: usize;
        /// Into how many independent groups the input and output channels are split. Default: 1.
        groups: usize;
    }

    bias_and_dtype_setters!();

    /// Checks the settings, and draws the weight and then the bias, both uniform within ±1/√n,
    /// where each input feeds n outputs.
    pub fn build(self, rng: &mut Rng) -> Result<ConvTranspose1d> {
        let Self {
            channels: [inputs, outputs],
            kernel_size,
            options,
            ..
        } = self;
        let as_image = AsImage::new("ConvTranspose1d", &[0; 3], false)?;
        as_image.explain(
            options
                .for_images(as_image)
                .check([inputs, outputs], as_image.pair(kernel_size, 1)),
        )?;
        let shape = [inputs, outputs / options.conv.groups, kernel_size];
        let (weight, bias) = weight_and_bias_for(
            "ConvTranspose1d",
            &shape,
            self.bias.then_some(outputs),
            self.dtype,
            rng,
        )?;
        Ok(ConvTranspose1d {
            weight,
            bias,
            options,
        })
    }
}
