//! Two-dimensional convolution, and its gradients.

mod one_dim;
mod options;
mod recorded;
mod same;
mod sizes;
mod table;
mod transposed;
mod transposed_options;

pub use one_dim::{
    Conv1dOptions, conv1d, conv1d_backward_input, conv1d_backward_weight, conv1d_forward,
};
pub use options::Conv2dOptions;
use tl_kernels::internal::{CHANNELS_LAST, ConvOptions, Op, Unary, Window};
use tl_tensor::internal::{data, in_order, view, with_real};
use tl_tensor::{Result, Tensor};
pub use transposed::{conv_transpose1d, conv_transpose2d};
pub use transposed_options::{ConvTranspose1dOptions, ConvTranspose2dOptions};

use self::same::Margin;
pub(crate) use self::sizes::checked_conv;
use self::table::{CONV, input_grad, param_grads};
use crate::check;
use crate::geometry::{image_batch, on_batch};
use crate::grad_write::GradWrite;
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
    apply(input, weight, bias, options.for_kernels(), None, None)
}

/// [`conv2d`], and then `activation` and max pooling in the same pass.
pub(crate) fn apply(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: ConvOptions,
    activation: Option<Unary>,
    pool: Option<Window>,
) -> Result<Tensor> {
    with_wide(
        "conv2d",
        input,
        [Some(weight), bias],
        |input, [wide, bias]| {
            let weight = wide.unwrap_or(weight);
            let (options, margin) = Margin::split_off("conv2d", options, weight)?;
            let op = Op::Conv {
                options,
                activation,
                pool,
            };
            on_batch(input, |input| {
                CONV.apply(op, [Some(&*margin.add(input)?), Some(weight), bias])
            })
        },
    )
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
    let (options, margin) = Margin::split_off(OP, options.for_kernels(), weight)?;
    let images @ [_, _, height, width] = image_batch(OP, input_shape)?;
    let conv = checked_conv(OP, &margin.add_to_shape(images), weight, &options)?;
    check::operand(
        OP,
        "the output's gradient",
        grad_output,
        &conv.output_shape(),
        weight.dtype(),
    )?;
    let grad = with_real!(OP, weight.dtype(), T => {
        input_grad::<T>(&conv, |grad| Ok(conv.input_grad(view(weight)?, view(grad_output)?, grad)?))
    })?;
    grad.slice((.., .., ..height, ..width))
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
    let (options, margin) = Margin::split_off(OP, options.for_kernels(), grad_weight)?;
    let input = input.detach();
    let input = &*margin.add(&input)?;
    let (conv, dtype) = (
        checked_conv(OP, input.shape(), grad_weight, &options)?,
        grad_weight.dtype(),
    );
    check::operand(OP, "the input", input, &conv.input_shape(), dtype)?;
    check::operand(
        OP,
        "the output's gradient",
        grad_output,
        &conv.output_shape(),
        dtype,
    )?;
    if let Some(grad_bias) = &grad_bias {
        check::operand(
            OP,
            "the bias's gradient",
            grad_bias,
            &[conv.out_channels],
            dtype,
        )?;
    }
    let grads = with_real!(OP, dtype, T => {
        let images = in_order(input, &CHANNELS_LAST)?;
        param_grads::<T>(&conv, |grads| Ok(conv.weight_grad(data(&images)?, view(grad_output)?, grads)?))
    })?;
    write.store(grads, grad_weight, grad_bias)
}
