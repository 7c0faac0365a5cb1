//! Pooling, and its gradients.

mod average;
mod max;
mod options;
mod planar;
mod signal;

pub use average::*;
pub(crate) use max::{PoolShape, Pooled};
pub use options::{AvgPool2dOptions, MaxPool2dOptions};
pub use signal::*;
use tl_simd::Float;
use tl_simd::internal::NO_WINNER;
use tl_tensor::internal::{
    Backward, BackwardContext, ReluBackward, Source, data, data_mut, in_f32, in_order, record_from,
    uninit_in_order, with_real,
};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use crate::check;
use crate::conv::{ConvBackward, PooledConvBackward};
use crate::geometry::{CHANNELS_LAST, image_batch, on_batch};

/// The index of a window that lies wholly in the padding, as one with dilation can.
const NO_INDEX: i64 = -1;

/// The largest value in each window of each channel, recorded for autograd.
///
/// `input` is `[batch, channels, height, width]`, or one image without the batch dimension.
/// As in PyTorch, NaN counts as the largest, and of equal values the first gets the gradient.
pub fn max_pool2d(input: &Tensor, options: MaxPool2dOptions) -> Result<Tensor> {
    const OP: &str = "max_pool2d";
    in_f32(OP, input, |input| {
        on_batch(input, |input| {
            let pool = PoolShape::new(OP, input.shape(), options)?;
            // The winners say all that the ReLU before this needs, and let a convolution before that
            // skip most of its backward pass. So the node points past them, which changes no gradient.
            let mut source = Source::of(input);
            let after_relu = source.producer::<ReluBackward>().is_some();
            if after_relu {
                source = source.input(0);
            }
            let Pooled { values, winners } = with_real!(OP, input.dtype(), T => pool.forward::<T>(input, after_relu, source.is_some()))?;
            match (winners, source.producer::<ConvBackward>()) {
                (None, _) => Ok(values),
                (Some(winners), None) => {
                    record_from(MaxPoolBackward { pool, winners }, &[source], values)
                }
                (Some(winners), Some(conv)) => {
                    let sources = [0, 1, 2].map(|index| source.input(index));
                    record_from(
                        PooledConvBackward {
                            conv,
                            pool,
                            winners,
                        },
                        &sources,
                        values,
                    )
                }
            }
        })
    })
}

/// [`max_pool2d`] without a graph, for an input of `[batch, channels, height, width]`.
///
/// Returns the maxima and their i64 indices. As in PyTorch, an index is `row * width + column` in
/// the value's own image and channel. A dilated window with no cell in the image has the index -1.
pub fn max_pool2d_forward(input: &Tensor, options: MaxPool2dOptions) -> Result<(Tensor, Tensor)> {
    const OP: &str = "max_pool2d_forward";
    let pool = PoolShape::new(OP, input.shape(), options)?;
    with_real!(OP, input.dtype(), T => {
        let Pooled { values, winners } = pool.forward::<T>(input, false, true)?;
        let winners = winners.expect("the winners were asked for");
        let mut indices = uninit_in_order(&pool.output(), &CHANNELS_LAST, DType::I64)?;
        let len = pool.windows_per_image() * input.shape()[1];
        let images = data_mut::<i64>(&mut indices)?.chunks_exact_mut(len);
        for (sample, (indices, winners)) in images.zip(data::<T>(&winners)?.chunks(len)).enumerate() {
            let first = (sample * pool.pixels()) as i64;
            for (index, winner) in indices.iter_mut().zip(winners) {
                let winner = winner.to_index_bits();
                *index = if winner == NO_WINNER { NO_INDEX } else { i64::from(winner) - first };
            }
        }
        Ok((values, indices))
    })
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
    with_real!(OP, grad_output.dtype(), T => {
        max::send_to_pixels::<T, _>(shape, grad_output, indices, |_, index| index as usize)
    })
}

struct MaxPoolBackward {
    pool: PoolShape,
    winners: Tensor,
}

impl Backward for MaxPoolBackward {
    fn name(&self) -> &'static str {
        "max_pool2d"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let grad = with_real!("max_pool2d", grad.dtype(), T => self.pool.unpool::<T>(&grad, &self.winners))?;
        ctx.set_grad(0, grad)
    }
}
