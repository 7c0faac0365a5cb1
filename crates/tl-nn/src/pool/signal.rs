//! Pooling of signals: `[batch, channels, length]`, or in a forward pass `[channels, length]`.

use tl_tensor::internal::{is_recording, with_real};
use tl_tensor::{DType, Result, Tensor, no_grad};

use super::planar::max_of_signals;
use super::{
    AvgPool2dOptions, MaxPool2dOptions, PoolShape, adaptive_avg_pool2d,
    adaptive_avg_pool2d_backward, avg_pool2d, avg_pool2d_backward, max_pool2d, max_pool2d_backward,
    max_pool2d_forward,
};
use crate::line::Line;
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

    fn for_images(self, line: Line) -> MaxPool2dOptions {
        MaxPool2dOptions {
            kernel: line.pair(self.kernel, 1),
            stride: line.pair(self.stride, 1),
            padding: line.pair(self.padding, 0),
            dilation: line.pair(self.dilation, 1),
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

    fn for_images(self, line: Line) -> AvgPool2dOptions {
        AvgPool2dOptions::new(line.pair(self.kernel, 1))
            .stride(line.pair(self.stride, 1))
            .padding(line.pair(self.padding, 0))
            .ceil_mode(self.ceil_mode)
            .count_include_pad(self.count_include_pad)
    }
}

/// [`max_pool2d`] for an input of `[batch, channels, length]` or `[channels, length]`.
pub fn max_pool1d(input: &Tensor, options: MaxPool1dOptions) -> Result<Tensor> {
    let line = Line::new("max_pool1d", input.shape(), true)?;
    let options = options.for_images(line);
    let is_real = matches!(input.dtype(), DType::F32 | DType::F64);
    if is_real && input.is_contiguous() && input.numel() > 0 && !is_recording(&[input]) {
        let len = input.shape()[input.ndim() - 1];
        // The general path explains what is wrong with the options.
        if let Ok(pool) = PoolShape::new("", &line.lift_shape(&[1, 1, len]), options) {
            return with_real!("max_pool1d", input.dtype(), T => max_of_signals::<T>(input, &pool.windows, line.axis()));
        }
    }
    line.lower(max_pool2d(&line.lift(input)?, options))
}

/// [`max_pool1d`] of a batch without a graph: the maxima, and their i64 positions in the signal.
pub fn max_pool1d_forward(input: &Tensor, options: MaxPool1dOptions) -> Result<(Tensor, Tensor)> {
    let line = Line::new("max_pool1d_forward", input.shape(), false)?;
    let (values, indices) = line.explain(max_pool2d_forward(
        &line.lift(&input.detach())?,
        options.for_images(line),
    ))?;
    Ok((line.lower(Ok(values))?, line.lower(Ok(indices))?))
}

/// The gradient of the input of [`max_pool1d_forward`], given that of its output and its `indices`.
pub fn max_pool1d_backward(
    input_shape: &[usize],
    grad_output: &Tensor,
    indices: &Tensor,
) -> Result<Tensor> {
    let line = Line::new("max_pool1d_backward", input_shape, false)?;
    let (grad, indices) = (
        lift_grad(line, grad_output)?,
        line.lift_batch("indices", indices)?,
    );
    line.lower(max_pool2d_backward(
        &line.lift_shape(input_shape),
        &grad,
        &indices,
    ))
}

/// [`avg_pool2d`] for an input of `[batch, channels, length]` or `[channels, length]`.
pub fn avg_pool1d(input: &Tensor, options: AvgPool1dOptions) -> Result<Tensor> {
    let line = Line::new("avg_pool1d", input.shape(), true)?;
    line.lower(avg_pool2d(&line.lift(input)?, options.for_images(line)))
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
    let line = Line::new("avg_pool1d_backward", input_shape, false)?;
    let grad = lift_grad(line, grad_output)?;
    line.lower(avg_pool2d_backward(
        &line.lift_shape(input_shape),
        &grad,
        options.for_images(line),
    ))
}

/// [`adaptive_avg_pool2d`] for an input of `[batch, channels, length]` or `[channels, length]`.
pub fn adaptive_avg_pool1d(input: &Tensor, output_size: usize) -> Result<Tensor> {
    let line = Line::new("adaptive_avg_pool1d", input.shape(), true)?;
    line.lower(adaptive_avg_pool2d(
        &line.lift(input)?,
        line.pair(output_size, 1),
    ))
}

/// [`adaptive_avg_pool1d`] without a graph.
pub fn adaptive_avg_pool1d_forward(input: &Tensor, output_size: usize) -> Result<Tensor> {
    no_grad(|| adaptive_avg_pool1d(input, output_size))
}

/// The gradient of the input of [`adaptive_avg_pool1d_forward`] on a batch, given that of its output.
pub fn adaptive_avg_pool1d_backward(input_shape: &[usize], grad_output: &Tensor) -> Result<Tensor> {
    let line = Line::new("adaptive_avg_pool1d_backward", input_shape, false)?;
    line.lower(adaptive_avg_pool2d_backward(
        &line.lift_shape(input_shape),
        &lift_grad(line, grad_output)?,
    ))
}

fn lift_grad(line: Line, grad_output: &Tensor) -> Result<Tensor> {
    line.lift_batch("the output's gradient", &grad_output.detach())
}
