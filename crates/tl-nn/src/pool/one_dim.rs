//! Pooling of signals: `[batch, channels, length]`, or in a forward pass `[channels, length]`.

use tl_kernels::internal::Shape;
use tl_tensor::internal::{data, data_mut, is_recording, is_traced, uninit, with_real};
use tl_tensor::{DType, Result, Tensor, no_grad};

use super::{
    AvgPool2dOptions, MaxPool2dOptions, adaptive_avg_pool2d, adaptive_avg_pool2d_backward,
    avg_pool2d, avg_pool2d_backward, max_pool2d, max_pool2d_backward, max_pool2d_forward,
};
use crate::geometry::max_pooling;
use crate::one_dim::AsImage;
use crate::setters::setters;

/// The window of [`max_pool1d`] and how it moves, with PyTorch's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct MaxPool1dOptions {
    kernel: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
    ceil_mode: bool,
}

impl MaxPool1dOptions {
    /// Windows of this size.
    pub fn new(kernel_size: usize) -> Self {
        Self {
            kernel: kernel_size,
            stride: kernel_size,
            padding: 0,
            dilation: 1,
            ceil_mode: false,
        }
    }

    setters! {
        /// The distance between one window and the next. Default: the kernel's size.
        stride: usize;
        /// How far windows reach beyond each end: half the kernel size at most. Default: 0.
        padding: usize;
        /// The distance between a window's cells. Default: 1.
        dilation: usize;
        /// Whether to keep a last window that hangs over the end. Default: no.
        ceil_mode: bool;
    }

    fn for_images(self, as_image: AsImage) -> MaxPool2dOptions {
        MaxPool2dOptions {
            kernel: as_image.pair(self.kernel, 1),
            stride: as_image.pair(self.stride, 1),
            padding: as_image.pair(self.padding, 0),
            dilation: as_image.pair(self.dilation, 1),
            ceil_mode: self.ceil_mode,
        }
    }
}

/// The window of [`avg_pool1d`] and how it moves, with PyTorch's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct AvgPool1dOptions {
    kernel: usize,
    stride: usize,
    padding: usize,
    ceil_mode: bool,
    count_include_pad: bool,
}

impl AvgPool1dOptions {
    /// Windows of this size.
    pub fn new(kernel_size: usize) -> Self {
        Self {
            kernel: kernel_size,
            stride: kernel_size,
            padding: 0,
            ceil_mode: false,
            count_include_pad: true,
        }
    }

    setters! {
        /// The distance between one window and the next. Default: the kernel's size.
        stride: usize;
        /// The zeros added at each end: half the kernel size at most. Default: 0.
        padding: usize;
        /// Whether to keep a last window that hangs over the end. Default: no.
        ceil_mode: bool;
        /// Whether the padding counts in a mean. Default: it does.
        count_include_pad: bool;
    }

    fn for_images(self, as_image: AsImage) -> AvgPool2dOptions {
        AvgPool2dOptions::new(as_image.pair(self.kernel, 1))
            .stride(as_image.pair(self.stride, 1))
            .padding(as_image.pair(self.padding, 0))
            .ceil_mode(self.ceil_mode)
            .count_include_pad(self.count_include_pad)
    }
}

/// [`max_pool2d`] for an input of `[batch, channels, length]` or `[channels, length]`.
pub fn max_pool1d(input: &Tensor, options: MaxPool1dOptions) -> Result<Tensor> {
    let as_image = AsImage::new("max_pool1d", input.shape(), true)?;
    let options = options.for_images(as_image);
    let is_real = matches!(input.dtype(), DType::F32 | DType::F64);
    let needs_op = is_recording(&[input]) || is_traced(input);
    if is_real && input.is_contiguous() && input.numel() > 0 && !needs_op {
        let len = input.shape()[input.ndim() - 1];
        // The general path explains what is wrong with the options.
        if let Ok(pool) = max_pooling(
            "",
            &as_image.image_shape(&[1, 1, len]),
            &options.window(),
            false,
        ) && pool.suits_rows(as_image.axis())
        {
            let mut shape = Shape::of(input.shape());
            shape[input.ndim() - 1] = pool.windows.output[as_image.axis()];
            let mut output = uninit(&shape, input.dtype())?;
            return with_real!("max_pool1d", input.dtype(), T => {
                pool.forward_rows::<T>(as_image.axis(), data(input)?, data_mut(&mut output)?)?;
                Ok(output)
            });
        }
    }
    as_image.squeeze(max_pool2d(&as_image.unsqueeze(input)?, options))
}

/// [`max_pool1d`] of a batch without a graph: the maxima, and their i64 positions in the signal.
pub fn max_pool1d_forward(input: &Tensor, options: MaxPool1dOptions) -> Result<(Tensor, Tensor)> {
    let as_image = AsImage::new("max_pool1d_forward", input.shape(), false)?;
    let (values, indices) = as_image.explain(max_pool2d_forward(
        &as_image.unsqueeze(&input.detach())?,
        options.for_images(as_image),
    ))?;
    Ok((
        as_image.squeeze(Ok(values))?,
        as_image.squeeze(Ok(indices))?,
    ))
}

/// The gradient of the input of [`max_pool1d_forward`], given that of its output and its `indices`.
pub fn max_pool1d_backward(
    input_shape: &[usize],
    grad_output: &Tensor,
    indices: &Tensor,
) -> Result<Tensor> {
    let as_image = AsImage::new("max_pool1d_backward", input_shape, false)?;
    let (grad, indices) = (
        lift_grad(as_image, grad_output)?,
        as_image.unsqueeze_batch("indices", indices)?,
    );
    as_image.squeeze(max_pool2d_backward(
        &as_image.image_shape(input_shape),
        &grad,
        &indices,
    ))
}

/// [`avg_pool2d`] for an input of `[batch, channels, length]` or `[channels, length]`.
pub fn avg_pool1d(input: &Tensor, options: AvgPool1dOptions) -> Result<Tensor> {
    let as_image = AsImage::new("avg_pool1d", input.shape(), true)?;
    as_image.squeeze(avg_pool2d(
        &as_image.unsqueeze(input)?,
        options.for_images(as_image),
    ))
}

/// [`avg_pool1d`] without a graph.
pub fn avg_pool1d_forward(input: &Tensor, options: AvgPool1dOptions) -> Result<Tensor> {
    no_grad(|| avg_pool1d(input, options))
}

/// The gradient of the input of [`avg_pool1d_forward`] on a batch, given that of its output.
pub fn avg_pool1d_backward(
    input_shape: &[usize],
    grad_output: &Tensor,
    options: AvgPool1dOptions,
) -> Result<Tensor> {
    let as_image = AsImage::new("avg_pool1d_backward", input_shape, false)?;
    let grad = lift_grad(as_image, grad_output)?;
    as_image.squeeze(avg_pool2d_backward(
        &as_image.image_shape(input_shape),
        &grad,
        options.for_images(as_image),
    ))
}

/// [`adaptive_avg_pool2d`] for an input of `[batch, channels, length]` or `[channels, length]`.
pub fn adaptive_avg_pool1d(input: &Tensor, output_size: usize) -> Result<Tensor> {
    let as_image = AsImage::new("adaptive_avg_pool1d", input.shape(), true)?;
    as_image.squeeze(adaptive_avg_pool2d(
        &as_image.unsqueeze(input)?,
        as_image.pair(output_size, 1),
    ))
}

/// [`adaptive_avg_pool1d`] without a graph.
pub fn adaptive_avg_pool1d_forward(input: &Tensor, output_size: usize) -> Result<Tensor> {
    no_grad(|| adaptive_avg_pool1d(input, output_size))
}

/// The gradient of the input of [`adaptive_avg_pool1d_forward`] on a batch, given that of its output.
pub fn adaptive_avg_pool1d_backward(input_shape: &[usize], grad_output: &Tensor) -> Result<Tensor> {
    let as_image = AsImage::new("adaptive_avg_pool1d_backward", input_shape, false)?;
    as_image.squeeze(adaptive_avg_pool2d_backward(
        &as_image.image_shape(input_shape),
        &lift_grad(as_image, grad_output)?,
    ))
}

fn lift_grad(as_image: AsImage, grad_output: &Tensor) -> Result<Tensor> {
    as_image.unsqueeze_batch("the output's gradient", &grad_output.detach())
}
