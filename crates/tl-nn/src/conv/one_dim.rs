//! One-dimensional convolution, and its gradients.

use tl_tensor::{Result, Tensor, no_grad};

use super::{Conv2dOptions, conv2d, conv2d_backward_input, conv2d_backward_weight};
use crate::grad_write::GradWrite;
use crate::one_dim::AsImage;
use crate::setters::setters;

/// How the kernel of a [`conv1d`] moves, with PyTorch's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Conv1dOptions {
    stride: usize,
    padding: usize,
    dilation: usize,
    pub(crate) groups: usize,
}

impl Default for Conv1dOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl Conv1dOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            stride: 1,
            padding: 0,
            dilation: 1,
            groups: 1,
        }
    }

    setters! {
        /// The distance between one position of the kernel and the next. Default: 1.
        stride: usize;
        /// The zeros added at each end of the signal. Default: 0.
        padding: usize;
        /// The distance between the kernel's cells. Default: 1.
        dilation: usize;
        /// Splits the channels into this many independent convolutions. Default: 1.
        groups: usize;
    }

    pub(crate) fn for_images(self, as_image: AsImage) -> Conv2dOptions {
        Conv2dOptions {
            stride: as_image.pair(self.stride, 1),
            padding: as_image.pair(self.padding, 0),
            same: false,
            dilation: as_image.pair(self.dilation, 1),
            groups: self.groups,
        }
    }
}

/// Convolves signals, as PyTorch's `conv1d` does, recorded for autograd.
///
/// `input` is `[batch, in_channels, length]`, or one signal without the batch dimension. `weight`
/// is `[out_channels, in_channels / groups, kernel_size]` and `bias` is `[out_channels]`.
pub fn conv1d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv1dOptions,
) -> Result<Tensor> {
    let as_image = AsImage::new("conv1d", input.shape(), true)?;
    let (input, weight) = (
        as_image.unsqueeze(input)?,
        as_image.unsqueeze_batch("a weight", weight)?,
    );
    as_image.squeeze(conv2d(&input, &weight, bias, options.for_images(as_image)))
}

/// [`conv1d`] without a graph.
pub fn conv1d_forward(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv1dOptions,
) -> Result<Tensor> {
    no_grad(|| conv1d(input, weight, bias, options))
}

/// As [`conv2d_backward_input`], for [`conv1d_forward`] on a batch.
pub fn conv1d_backward_input(
    input_shape: &[usize],
    weight: &Tensor,
    grad_output: &Tensor,
    options: Conv1dOptions,
) -> Result<Tensor> {
    let as_image = AsImage::new("conv1d_backward_input", input_shape, false)?;
    let weight = as_image.unsqueeze_batch("a weight", &weight.detach())?;
    let grad = as_image.unsqueeze_batch("the output's gradient", &grad_output.detach())?;
    as_image.squeeze(conv2d_backward_input(
        &as_image.image_shape(input_shape),
        &weight,
        &grad,
        options.for_images(as_image),
    ))
}

/// As [`conv2d_backward_weight`], for [`conv1d_forward`] on a batch.
pub fn conv1d_backward_weight(
    input: &Tensor,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    options: Conv1dOptions,
    write: GradWrite,
) -> Result<()> {
    let as_image = AsImage::new("conv1d_backward_weight", input.shape(), false)?;
    let grad = as_image.unsqueeze_batch("the output's gradient", &grad_output.detach())?;
    let mut as_4d = as_image.unsqueeze_batch("the weight's gradient", &grad_weight.detach())?;
    let (input, options) = (
        as_image.unsqueeze(&input.detach())?,
        options.for_images(as_image),
    );
    as_image.explain(conv2d_backward_weight(
        &input, &grad, &mut as_4d, grad_bias, options, write,
    ))?;
    *grad_weight = as_image.squeeze(Ok(as_4d))?;
    Ok(())
}
