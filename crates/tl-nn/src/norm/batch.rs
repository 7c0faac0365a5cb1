//! Batch norm.

use tl_kernels::internal::{BatchNorm, Op, Shape};
use tl_tensor::internal::{
    Backward, Forward, OpTable, Real, data, data_mut, dim_order, in_order, is_recording, uninit,
    uninit_in_order, with_real,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use super::{Grads, affine, checked, standardized};
use crate::check;
use crate::grad_write::{GradWrite, ParamGrads};
use crate::precision::with_wide;

const OP: &str = "batch_norm";
const BATCH_NORM: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// `(input − mean) / √(variance + eps) · weight + bias` for each channel, recorded for autograd.
///
/// `input` is `[batch, channels, ..]`, and the others are `[channels]`. The mean and the variance
/// are those in `running`, which can't have a gradient, or without it those of the batch. Only the
/// layers [`BatchNorm1d`](crate::BatchNorm1d) and [`BatchNorm2d`](crate::BatchNorm2d) update
/// running statistics.
pub fn batch_norm(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    Ok(batch_norm_and_statistics(input, running, weight, bias, eps)?.0)
}

/// [`batch_norm`] without a graph. Returns the output, and the mean and the biased variance that it used.
pub fn batch_norm_forward(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    no_grad(|| batch_norm_and_statistics(input, running, weight, bias, eps))
}

/// All gradients of [`batch_norm_forward`], given that of its output: writes those of the weight
/// and the bias, and returns the input's. If it fails, nothing is written.
#[allow(clippy::too_many_arguments)]
pub fn batch_norm_backward(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: &Tensor,
    eps: f64,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    write: GradWrite,
) -> Result<Tensor> {
    const OP: &str = "batch_norm_backward";
    check::norm_grads(
        OP,
        [input, grad_output],
        weight,
        grad_weight,
        grad_bias.as_deref(),
    )?;
    let (mean, variance) = running.unzip();
    let norm = Norm::new(OP, input, [Some(weight), None, mean, variance], eps)?;
    let grads = with_real!(OP, input.dtype(), T => norm.backward::<T>(grad_output, running.is_none(), true))?;
    grads.store(write, grad_weight, grad_bias)
}

/// [`batch_norm`], and the mean and the biased variance that it used.
pub(crate) fn batch_norm_and_statistics(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    if running.is_some_and(|(mean, variance)| is_recording(&[mean, variance])) {
        let message =
            format_args!("{OP}: the running statistics have no derivative; call `detach` on them");
        return Err(Error::new(ErrorKind::Autograd, message));
    }
    let ((mean, variance), mut statistics) = (running.unzip(), None);
    let output = with_wide(
        OP,
        input,
        [weight, bias, mean, variance],
        |input, [weight, bias, mean, variance]| {
            let outputs = BATCH_NORM.apply_many(
                Op::BatchNorm { eps },
                [Some(input), weight, bias, mean, variance],
            )?;
            statistics = Some((outputs[1].clone(), outputs[2].clone()));
            Ok(outputs[0].clone())
        },
    )?;
    let (mean, variance) = statistics.expect("an output comes with its statistics");
    Ok((output, mean, variance))
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::BatchNorm { eps } = *op else {
        unreachable!()
    };
    let norm = Norm::new(
        OP,
        ctx.input(0),
        [1, 2, 3, 4].map(|input| ctx.optional(input)),
        eps,
    )?;
    let output = with_real!(OP, norm.input.dtype(), T => norm.forward::<T>())?;
    ctx.save_inputs([0, 1, 2, 3])?;
    norm.statistics
        .into_iter()
        .try_for_each(|statistic| ctx.push_output(statistic, true))?;
    Ok(output)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::BatchNorm { eps } = *op else {
        unreachable!()
    };
    let (grad, is_own) = (ctx.grad(), ctx.optional(3).is_none());
    let norm = Norm::new(
        OP,
        ctx.input(0),
        [
            ctx.optional(1),
            None,
            Some(ctx.output(1)),
            Some(ctx.output(2)),
        ],
        eps,
    )?;
    with_real!(OP, grad.dtype(), T => norm.backward::<T>(&grad, is_own, ctx.needs_grad(0)))?
        .send(ctx)
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::BatchNorm { eps } = *op else {
        unreachable!()
    };
    let shape = ctx.input_shape(0);
    let axes: Shape = (0..shape.len()).filter(|&dim| dim != 1).collect();
    let per_channel = Shape::from_fn(shape.len() - 1, |dim| if dim == 0 { shape[1] } else { 1 });
    let spread = |values: &Tensor| values.reshape(&*per_channel);
    let running = ctx
        .optional(3)
        .map(|_| [1, 2].map(|output| ctx.output(output).detach()));
    ctx.differentiate(|[input, weight, bias]| {
        let input = input.expect("a norm has an input");
        let normal = match running {
            Some([mean, variance]) => input
                .try_sub(spread(&mean)?)?
                .try_div(spread(&variance)?.try_add(eps)?.sqrt()?)?,
            None => standardized(input, &axes, eps)?,
        };
        let (weight, bias) = (
            weight.map(spread).transpose()?,
            bias.map(spread).transpose()?,
        );
        Ok([affine(normal, weight.as_ref(), bias.as_ref())?])
    })
}

/// Checked arguments. The input is dense, and the rest have a contiguous value per channel.
struct Norm {
    input: Tensor,
    /// The input's dimensions in memory order.
    order: Shape,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    /// The mean and the variance.
    statistics: [Tensor; 2],
    eps: f64,
}

impl Norm {
    /// Without a mean and a variance, it computes the input's own.
    fn new(
        op: &str,
        input: &Tensor,
        [weight, bias, mean, variance]: [Option<&Tensor>; 4],
        eps: f64,
    ) -> Result<Self> {
        let refuse = |expected: &str| {
            let message = format_args!(
                "{op}: expected {expected}, got an input of shape {:?}",
                input.shape()
            );
            Err(Error::new(ErrorKind::Shape, message))
        };
        let Some(&channels) = input.shape().get(1) else {
            return refuse("[batch, channels, ..]");
        };
        let tensors = [
            ("a weight", weight),
            ("a bias", bias),
            ("a running mean", mean),
            ("a running variance", variance),
        ];
        let [weight, bias, mean, variance] = checked(op, eps, tensors, &[channels], input.dtype())?;
        let order = dim_order(input);
        let input = in_order(input, &order)?;
        let statistics = match mean.zip(variance) {
            Some(running) => running.into(),
            None if channels > 0 && input.numel() == channels => {
                return refuse("more than one value per channel for a batch's statistics");
            }
            None => with_real!(op, input.dtype(), T => {
                let [mut mean, mut variance] = per_channel(&input)?;
                kernel::<T>(&input, &order, None, eps)?.statistics([data_mut(&mut mean)?, data_mut(&mut variance)?])?;
                Ok([mean, variance])
            })?,
        };
        Ok(Self {
            input,
            order,
            weight,
            bias,
            statistics,
            eps,
        })
    }

    fn forward<T: Real>(&self) -> Result<Tensor> {
        let (mut output, bias) = (
            self.like_input()?,
            self.bias.as_ref().map(data).transpose()?,
        );
        self.kernel::<T>()?
            .forward(self.statistics()?, bias, data_mut(&mut output)?)?;
        Ok(output)
    }

    fn backward<T: Real>(&self, grad: &Tensor, is_own: bool, for_input: bool) -> Result<Grads> {
        let (grad, [mut weight, mut bias]) =
            (in_order(grad, &self.order)?, per_channel(&self.input)?);
        let mut input = for_input.then(|| self.like_input()).transpose()?;
        self.kernel::<T>()?.backward(
            (self.statistics()?, is_own),
            data(&grad)?,
            [data_mut(&mut weight)?, data_mut(&mut bias)?],
            input.as_mut().map(data_mut).transpose()?,
        )?;
        Ok(Grads {
            input,
            params: Some(ParamGrads { weight, bias }),
        })
    }

    fn kernel<T: Real>(&self) -> Result<BatchNorm<'_, T>> {
        kernel(&self.input, &self.order, self.weight.as_ref(), self.eps)
    }

    fn statistics<T: Real>(&self) -> Result<[&[T]; 2]> {
        Ok([data(&self.statistics[0])?, data(&self.statistics[1])?])
    }

    fn like_input(&self) -> Result<Tensor> {
        uninit_in_order(self.input.shape(), &self.order, self.input.dtype())
    }
}

fn kernel<'a, T: Real>(
    input: &'a Tensor,
    order: &[usize],
    weight: Option<&'a Tensor>,
    eps: f64,
) -> Result<BatchNorm<'a, T>> {
    let inside = order.iter().rev().take_while(|&&dim| dim != 1);
    Ok(BatchNorm {
        input: &data(input)?[..input.numel()],
        channels: input.shape()[1],
        inner: inside.map(|&dim| input.shape()[dim]).product(),
        weight: weight.map(data).transpose()?,
        eps,
    })
}

/// Two tensors with an unspecified value for each channel.
fn per_channel(input: &Tensor) -> Result<[Tensor; 2]> {
    let allocate = || uninit(&input.shape()[1..2], input.dtype());
    Ok([allocate()?, allocate()?])
}
