//! Two-dimensional convolution, and its gradients.

mod backward_input;
mod backward_phased;
mod backward_pooled;
mod backward_weight;
mod canvas;
mod forward;
mod node;
mod options;
mod partials;
mod same;
mod signal;
mod sparse;
mod weights;

pub(crate) use node::{ConvBackward, PooledConvBackward};
pub use options::Conv2dOptions;
use options::ConvShape;
pub use signal::{
    Conv1dOptions, conv1d, conv1d_backward_input, conv1d_backward_weight, conv1d_forward,
};
use tl_tensor::internal::{is_recording, record_from, with_real};
use tl_tensor::{Result, Tensor};

use self::canvas::Padded;
use self::forward::Forward;
use self::same::Margin;
use crate::check;
use crate::fusion::{record_relu, sources_of};
use crate::geometry::{image_batch, on_batch};
use crate::grad_write::GradWrite;
use crate::pool::{MaxPool2dOptions, PoolShape};
use crate::precision::with_wide;

/// Convolves images, as PyTorch's `conv2d` does, recorded for autograd.
///
/// `input` is `[batch, in_channels, height, width]`, or one image without the batch dimension.
/// `weight` is `[out_channels, in_channels / groups, kernel_height, kernel_width]` and `bias` is
/// `[out_channels]`. Their dtypes are as for [`linear`](crate::linear).
///
/// ```
/// use tl_nn::prelude::*;
///
/// let image = Tensor::ones([1, 1, 4, 4], DType::F32)?;
/// let kernel = Tensor::ones([1, 1, 3, 3], DType::F32)?;
/// let sums = conv2d(&image, &kernel, None, Conv2dOptions::new().stride(2).padding(1))?;
/// assert_eq!(sums.to_vec::<f32>()?, [4.0, 6.0, 6.0, 9.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn conv2d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv2dOptions,
) -> Result<Tensor> {
    conv2d_then(input, weight, bias, options, false, None)
}

/// [`conv2d`], optionally followed by ReLU and by max pooling in the same pass.
pub fn conv2d_then(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv2dOptions,
    relu: bool,
    pool: Option<MaxPool2dOptions>,
) -> Result<Tensor> {
    with_wide(
        "conv2d",
        input,
        [Some(weight), bias],
        |input, [wide, bias]| recorded(input, wide.unwrap_or(weight), bias, options, relu, pool),
    )
}

fn recorded(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv2dOptions,
    relu: bool,
    pool: Option<MaxPool2dOptions>,
) -> Result<Tensor> {
    const OP: &str = "conv2d";
    let (options, margin) = Margin::split_off(OP, options, weight)?;
    on_batch(input, |input| {
        let input = &*margin.add(input)?;
        let shape = ConvShape::new(OP, input.shape(), weight, options)?;
        check::real(OP, weight.dtype())?;
        check::operand(OP, "the input", input, &shape.input(), weight.dtype())?;
        if let Some(bias) = bias {
            check::operand(OP, "a bias", bias, &[shape.out_channels], weight.dtype())?;
        }
        let pool = pool
            .map(|pool| PoolShape::new("max_pool2d", &shape.output(), pool))
            .transpose()?;
        let recording = is_recording(&[input, weight, bias.unwrap_or(weight)]);
        with_real!(OP, weight.dtype(), T => {
            let padded = Padded::new::<T>(input, &shape)?;
            let forward = Forward::<T>::new(&shape, &padded, weight, bias, false)?;
            let conv = ConvBackward::new(shape, padded, weight);
            let sources = sources_of([Some(input), Some(weight), bias]);
            let Some(pool) = pool else {
                let output = record_from(conv, &sources, forward.output(relu)?)?;
                return if relu { record_relu(output) } else { Ok(output) };
            };
            let pooled = forward.pooled(&pool, relu, recording)?;
            match pooled.winners {
                Some(winners) => record_from(PooledConvBackward { conv, pool, winners }, &sources, pooled.values),
                None => Ok(pooled.values),
            }
        })
    })
}

/// [`conv2d`] without a graph.
pub fn conv2d_forward(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv2dOptions,
) -> Result<Tensor> {
    tl_tensor::no_grad(|| conv2d(input, weight, bias, options))
}

/// The gradient of the input of [`conv2d_forward`], given that of its output. `input_shape` is
/// `[batch, in_channels, height, width]`: with a stride, the output's size doesn't determine it.
pub fn conv2d_backward_input(
    input_shape: &[usize],
    weight: &Tensor,
    grad_output: &Tensor,
    options: Conv2dOptions,
) -> Result<Tensor> {
    const OP: &str = "conv2d_backward_input";
    let (options, margin) = Margin::split_off(OP, options, weight)?;
    let images @ [_, _, height, width] = image_batch(OP, input_shape)?;
    let shape = ConvShape::new(OP, &margin.add_to_shape(images), weight, options)?;
    check::operand(
        OP,
        "the output's gradient",
        grad_output,
        &shape.output(),
        weight.dtype(),
    )?;
    with_real!(OP, weight.dtype(), T => backward_input::grad_input::<T>(&shape, &weight.detach(), grad_output))?
        .slice((.., .., ..height, ..width))
}

/// Writes the gradients of the weight and the bias of [`conv2d_forward`], given that of its output.
/// `input` is `[batch, in_channels, height, width]`. If it fails, nothing is written.
pub fn conv2d_backward_weight(
    input: &Tensor,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    options: Conv2dOptions,
    write: GradWrite,
) -> Result<()> {
    const OP: &str = "conv2d_backward_weight";
    let (options, margin) = Margin::split_off(OP, options, grad_weight)?;
    let input = input.detach();
    let input = &*margin.add(&input)?;
    let (shape, dtype) = (
        ConvShape::new(OP, input.shape(), grad_weight, options)?,
        grad_weight.dtype(),
    );
    check::operand(OP, "the input", input, &shape.input(), dtype)?;
    check::operand(
        OP,
        "the output's gradient",
        grad_output,
        &shape.output(),
        dtype,
    )?;
    if let Some(grad_bias) = &grad_bias {
        check::operand(
            OP,
            "the bias's gradient",
            grad_bias,
            &[shape.out_channels],
            dtype,
        )?;
    }
    let grads = with_real!(OP, dtype, T => {
        backward_weight::grad_params::<T>(&shape, &Padded::new::<T>(input, &shape)?, grad_output)
    })?;
    write.store(grads, grad_weight, grad_bias)
}
