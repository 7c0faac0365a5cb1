//! Average pooling, with fixed or adaptive windows, and its gradient.

use tl_mem::Block;
use tl_simd::internal::{Binary, Boxes, Span, box_means, lanes};
use tl_tensor::internal::{
    Real, binary, data, data_mut, derivative, in_f32, in_order, record, uninit, uninit_in_order,
    with_real,
};
use tl_tensor::{Error, ErrorKind, KeepDim, Result, Tensor, no_grad};

use super::AvgPool2dOptions;
use crate::check;
use crate::geometry::{CHANNELS_LAST, Size2, Sliding, image_batch, on_batch};
use crate::pieces::Pieces;

/// The mean of each window of each channel, recorded for autograd.
///
/// `input` is `[batch, channels, height, width]`, or one image without the batch dimension.
pub fn avg_pool2d(input: &Tensor, options: AvgPool2dOptions) -> Result<Tensor> {
    const OP: &str = "avg_pool2d";
    on_batch(input, |input| {
        Averaging::sliding(OP, input.shape(), options)?.apply(input)
    })
}

/// [`avg_pool2d`] without a graph.
pub fn avg_pool2d_forward(input: &Tensor, options: AvgPool2dOptions) -> Result<Tensor> {
    no_grad(|| avg_pool2d(input, options))
}

/// The gradient of the input of [`avg_pool2d_forward`] on a batch, given that of its output.
pub fn avg_pool2d_backward(
    input_shape: &[usize],
    grad_output: &Tensor,
    options: AvgPool2dOptions,
) -> Result<Tensor> {
    Averaging::sliding("avg_pool2d_backward", input_shape, options)?.backward(grad_output)
}

/// Averages images of any size down, or up, to `output_size`, recorded for autograd.
///
/// `input` is as for [`avg_pool2d`]. The windows are PyTorch's, and may overlap.
pub fn adaptive_avg_pool2d(input: &Tensor, output_size: impl Into<Size2>) -> Result<Tensor> {
    let size = output_size.into().get();
    on_batch(input, |input| {
        let averaging = Averaging::adaptive("adaptive_avg_pool2d", input.shape(), size)?;
        match size == [1, 1] && input.dtype().is_floating_point() {
            true => input.mean(KeepDim([2, 3])),
            false => averaging.apply(input),
        }
    })
}

/// [`adaptive_avg_pool2d`] without a graph.
pub fn adaptive_avg_pool2d_forward(
    input: &Tensor,
    output_size: impl Into<Size2>,
) -> Result<Tensor> {
    no_grad(|| adaptive_avg_pool2d(input, output_size))
}

/// The gradient of the input of [`adaptive_avg_pool2d_forward`] on a batch, given that of its output.
pub fn adaptive_avg_pool2d_backward(input_shape: &[usize], grad_output: &Tensor) -> Result<Tensor> {
    const OP: &str = "adaptive_avg_pool2d_backward";
    let [_, _, height, width] = image_batch(OP, grad_output.shape())?;
    Averaging::adaptive(OP, input_shape, [height, width])?.backward(grad_output)
}

/// A valid pooling of a batch.
struct Averaging {
    op: &'static str,
    input: [usize; 4],
    /// The windows down the image, and across it.
    spans: [Block<Span>; 2],
}

/// `count` spans for each axis, from `span(axis, index)`.
fn spans(count: [usize; 2], span: impl Fn(usize, usize) -> Span) -> Result<[Block<Span>; 2]> {
    let mut blocks = [Block::new(count[0])?, Block::new(count[1])?];
    for (axis, block) in blocks.iter_mut().enumerate() {
        block
            .iter_mut()
            .enumerate()
            .for_each(|(i, slot)| *slot = span(axis, i));
    }
    Ok(blocks)
}

impl Averaging {
    fn sliding(op: &'static str, input: &[usize], options: AvgPool2dOptions) -> Result<Self> {
        let input @ [_, _, height, width] = image_batch(op, input)?;
        let AvgPool2dOptions {
            kernel,
            stride,
            padding,
            divisor_override,
            ..
        } = options;
        let sliding = Sliding {
            kernel,
            stride,
            padding,
            dilation: [1; 2],
        };
        sliding.check_for_pooling(op)?;
        if divisor_override == Some(0) {
            let message = format_args!("{op}: the divisor must be at least 1, got 0");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let windows = sliding.over(op, [height, width], options.ceil_mode)?;
        let spans = spans(windows.output, |axis, i| {
            let (size, padding, first) = (windows.input[axis], padding[axis], i * stride[axis]);
            let last = (first + kernel[axis]).min(size + 2 * padding);
            let (start, end) = (first.saturating_sub(padding), (last - padding).min(size));
            let divisor = match divisor_override {
                Some(divisor) => [divisor, 1][axis],
                None if options.count_include_pad => last - first,
                None => end - start,
            };
            [start, end, divisor]
        })?;
        Ok(Self { op, input, spans })
    }

    fn adaptive(op: &'static str, input: &[usize], output: [usize; 2]) -> Result<Self> {
        let input = image_batch(op, input)?;
        if output.contains(&0) {
            let message = format_args!("{op}: the output size must be at least 1, got {output:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let spans = spans(output, |axis, i| {
            let (size, count, i) = (input[2 + axis] as u128, output[axis] as u128, i as u128);
            let (start, end) = (
                (i * size / count) as usize,
                ((i + 1) * size).div_ceil(count) as usize,
            );
            [start, end, end - start]
        })?;
        Ok(Self { op, input, spans })
    }

    fn apply(self, input: &Tensor) -> Result<Tensor> {
        in_f32(self.op, input, |input| {
            let output = with_real!(self.op, input.dtype(), T => means::<T>(input, &self.spans))?;
            record(
                derivative(self.op, move |ctx, grad| {
                    ctx.set_grad(0, self.backward(&grad)?)
                }),
                &[input],
                output,
            )
        })
    }

    /// The windows that hold a pixel form a rectangle too, so this is the same kernel.
    fn backward(&self, grad: &Tensor) -> Result<Tensor> {
        let ([batch, channels, height, width], [rows, cols]) = (self.input, &self.spans);
        let output = [batch, channels, rows.len(), cols.len()];
        check::operand(
            self.op,
            "the output's gradient",
            grad,
            &output,
            grad.dtype(),
        )?;
        let covering = spans([height, width], |axis, pixel| {
            let windows = &self.spans[axis];
            let start = windows.partition_point(|&[_, end, _]| end <= pixel);
            [
                start,
                windows.partition_point(|&[start, ..]| start <= pixel),
                1,
            ]
        })?;
        with_real!(self.op, grad.dtype(), T => {
            let mut divisors = uninit(&output[2..], grad.dtype())?;
            let counts = rows.iter().flat_map(|row| cols.iter().map(move |col| row[2] * col[2]));
            for (slot, count) in data_mut::<T>(&mut divisors)?.iter_mut().zip(counts) {
                *slot = count as T;
            }
            means::<T>(&binary(Binary::Div, grad, &divisors)?, &covering)
        })
    }
}

fn means<T: Real>(images: &Tensor, spans @ [rows, cols]: &[Block<Span>; 2]) -> Result<Tensor> {
    let [batch, channels, height, width] = [0, 1, 2, 3].map(|dim| images.shape()[dim]);
    // Wide windows fill vectors by themselves, so planes needn't be interleaved first.
    if channels > 1 && images.is_contiguous() && cols[0][1] - cols[0][0] >= 32 {
        let planes = images
            .detach()
            .reshape([batch * channels, 1, height, width])?;
        return means::<T>(&planes, spans)?.reshape([batch, channels, rows.len(), cols.len()]);
    }
    let images = in_order(images, &CHANNELS_LAST)?;
    let mut output = uninit_in_order(
        &[batch, channels, rows.len(), cols.len()],
        &CHANNELS_LAST,
        T::DTYPE,
    )?;
    let cells = |spans: &[Span]| {
        spans
            .iter()
            .map(|span| span[1] - span[0] + 1)
            .sum::<usize>()
    };
    let cycles = (batch * channels.div_ceil(lanes::<T>()))
        .saturating_mul(cells(rows).saturating_mul(cells(cols)));
    let pieces = Pieces::for_threads(batch, rows.len(), usize::MAX, cycles);
    let (values, row_len) = (data::<T>(&images)?, cols.len() * channels);
    tl_par::for_each(
        pieces.split(data_mut::<T>(&mut output)?, row_len),
        |(piece, part)| {
            let rows = &rows[piece.rows];
            for (sample, output) in piece
                .samples
                .zip(part.chunks_exact_mut(rows.len() * row_len))
            {
                let image = &values[sample * height * width * channels..];
                box_means(
                    &Boxes {
                        image,
                        width,
                        channels,
                        rows,
                        cols,
                    },
                    output,
                );
            }
        },
    );
    Ok(output)
}
