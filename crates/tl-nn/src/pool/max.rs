//! Max pooling, and its gradient.

use tl_kernels::internal::{CHANNELS_LAST, MaxPool, Op, Window};
use tl_tensor::internal::{
    Backward, Forward, OpTable, data, data_mut, in_f32, in_order, with_real,
};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use super::options::MaxPool2dOptions;
use crate::check;
use crate::geometry::{image_batch, max_pooling, new_images, on_batch};

const OP: &str = "max_pool2d";
const MAX_POOL: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// The index of a window that lies wholly in the padding, as one with dilation can.
const NO_INDEX: i64 = -1;

/// The largest value in each window of each channel, recorded for autograd.
///
/// `input` is `[batch, channels, height, width]`, or one image without the batch dimension.
/// As in PyTorch, NaN counts as the largest, and of equal values the first gets the gradient.
pub fn max_pool2d(input: &Tensor, options: MaxPool2dOptions) -> Result<Tensor> {
    apply_max(input, options.window(), false)
}

/// [`max_pool2d`], with `relu` followed by ReLU in the same pass.
pub(crate) fn apply_max(input: &Tensor, window: Window, relu: bool) -> Result<Tensor> {
    in_f32(OP, input, |input| {
        on_batch(input, |input| {
            MAX_POOL.apply(Op::MaxPool { window, relu }, [Some(input)])
        })
    })
}

/// [`max_pool2d`] without a graph, for an input of `[batch, channels, height, width]`.
///
/// Returns the maxima and their i64 indices. As in PyTorch, an index is `row * width + column` in
/// the value's own image and channel. A dilated window with no cell in the image has the index -1.
pub fn max_pool2d_forward(input: &Tensor, options: MaxPool2dOptions) -> Result<(Tensor, Tensor)> {
    const OP: &str = "max_pool2d_forward";
    let pool = max_pooling(OP, input.shape(), &options.window(), false)?;
    check::real(OP, input.dtype())?;
    let (values, argmax) = pooled(&pool, input, true)?;
    Ok((
        values,
        indices(&pool, &argmax.expect("the argmax was asked for"))?,
    ))
}

/// The gradient of the input of [`max_pool2d_forward`], given that of its output and the `indices`
/// that it returned.
pub fn max_pool2d_backward(
    input_shape: &[usize],
    grad_output: &Tensor,
    indices: &Tensor,
) -> Result<Tensor> {
    const OP: &str = "max_pool2d_backward";
    let shape @ [batch, channels, height, width] = image_batch(OP, input_shape)?;
    if grad_output.ndim() != 4 || grad_output.shape()[..2] != [batch, channels] {
        let found = grad_output.shape();
        let message = format_args!(
            "{OP}: expected the output's gradient of shape [{batch}, {channels}, height, width], got {found:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    check::operand(OP, "the indices", indices, grad_output.shape(), DType::I64)?;
    let indices = in_order(indices, &CHANNELS_LAST)?;
    let indices = &data::<i64>(&indices)?[..indices.numel()];
    let pixels = i64::try_from(height.saturating_mul(width)).unwrap_or(i64::MAX);
    if let Some(index) = indices
        .iter()
        .find(|index| !(NO_INDEX..pixels).contains(index))
    {
        let message =
            format_args!("{OP}: index {index} is outside an image of [{height}, {width}]");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let sizes = [batch, channels, grad_output.shape()[2..].iter().product()];
    with_real!(OP, grad_output.dtype(), T => {
        let (grad, mut result) = (in_order(grad_output, &CHANNELS_LAST)?, new_images(shape, grad_output.dtype())?);
        MaxPool::scatter_indices::<T>(sizes, data(&grad)?, indices, data_mut(&mut result)?);
        Ok(result)
    })
}

/// The maxima, and if asked their argmax.
fn pooled(pool: &MaxPool, input: &Tensor, with_argmax: bool) -> Result<(Tensor, Option<Tensor>)> {
    let (images, allocate) = (in_order(input, &CHANNELS_LAST)?, || {
        new_images(pool.output_shape(), input.dtype())
    });
    let (mut output, mut argmax) = (allocate()?, with_argmax.then(allocate).transpose()?);
    with_real!(OP, input.dtype(), T => {
        pool.forward::<T>(data(&images)?, data_mut(&mut output)?, argmax.as_mut().map(data_mut).transpose()?);
        Ok((output, argmax))
    })
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::MaxPool { window, relu } = *op else {
        unreachable!()
    };
    let mut pool = max_pooling(OP, ctx.input(0).shape(), &window, relu)?;
    // The argmax says all that a ReLU before this needs, and lets a convolution before that skip most of
    // its backward pass. So their nodes merge with this one, even in a hand-written `forward`.
    while let Some(fused) = ctx.fuse_with_producer()? {
        pool.relu = matches!(
            fused,
            Op::MaxPool { relu: true, .. }
                | Op::Conv {
                    activation: Some(_),
                    ..
                }
        );
    }
    let (output, argmax) = pooled(&pool, ctx.input(0), ctx.is_recorded())?;
    argmax.map_or(Ok(()), |argmax| ctx.save_extra(&argmax))?;
    Ok(output)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::MaxPool { window, relu } = *op else {
        unreachable!()
    };
    let (shape, grad) = (
        image_batch(OP, ctx.input_shape(0))?,
        in_order(&ctx.grad(), &CHANNELS_LAST)?,
    );
    let (pool, mut result) = (
        max_pooling(OP, &shape, &window, relu)?,
        new_images(shape, grad.dtype())?,
    );
    with_real!(OP, grad.dtype(), T => {
        pool.input_grad::<T>(data(&grad)?, data(ctx.extra(0))?, data_mut(&mut result)?);
        ctx.set_grad(0, result)
    })
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::MaxPool { window, relu } = *op else {
        unreachable!()
    };
    let pool = max_pooling(OP, ctx.input_shape(0), &window, relu)?;
    let grad = unpooled(&pool, &ctx.grad(), ctx.extra(0))?;
    ctx.set_grad(0, grad)
}

/// The gradient of the input of `pool`, from that of its output, with recorded ops.
pub(crate) fn unpooled(pool: &MaxPool, grad: &Tensor, argmax: &Tensor) -> Result<Tensor> {
    let ([height, width], indices) = (pool.windows.input, indices(pool, argmax)?.flatten(2)?);
    // Adding skips the largest index.
    let indices = indices.masked_fill(&indices.eq(NO_INDEX)?, i64::MAX)?;
    Tensor::zeros([pool.batch, pool.channels, height * width], grad.dtype())?
        .scatter_add(2, &indices, &grad.flatten(2)?)?
        .reshape([pool.batch, pool.channels, height, width])
}

/// The kernels' argmax as PyTorch's indices.
fn indices(pool: &MaxPool, argmax: &Tensor) -> Result<Tensor> {
    let mut indices = new_images(pool.output_shape(), DType::I64)?;
    with_real!(OP, argmax.dtype(), T => {
        pool.to_indices::<T>(data(argmax)?, data_mut(&mut indices)?);
        Ok(indices)
    })
}
