//! Batch norm.

use tl_kernels::internal::{Op, Shape, Unary};
use tl_tensor::internal::{Backward, Forward, OpTable, is_recording};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use super::channels::{Norm, Settings};
use super::{activated, affine, checked, standardized};
use crate::check;
use crate::grad_write::GradWrite;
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
    Ok(activated_batch_norm(input, running, [weight, bias], eps, None)?.0)
}

/// [`batch_norm`] without a graph. Returns the output, and the mean and the biased variance that it used.
pub fn batch_norm_forward(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    no_grad(|| activated_batch_norm(input, running, [weight, bias], eps, None))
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
    let (norm, statistics) = prepared(OP, input, [Some(weight), None, mean, variance], eps, None)?;
    let grads = norm.backward(
        statistics.each_ref(),
        running.is_none(),
        grad_output.detach(),
        true,
    )?;
    grads.store(write, grad_weight, grad_bias)
}

/// [`batch_norm`] and then `activation` in the same pass, and the mean and the biased variance that it used.
pub fn activated_batch_norm(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    [weight, bias]: [Option<&Tensor>; 2],
    eps: f64,
    activation: Option<Unary>,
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
                Op::BatchNorm { eps, activation },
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
    let Op::BatchNorm { eps, activation } = *op else {
        unreachable!()
    };
    let (norm, statistics) = prepared(
        OP,
        ctx.input(0),
        [1, 2, 3, 4].map(|input| ctx.optional(input)),
        eps,
        activation,
    )?;
    let output = norm.forward(statistics.each_ref())?;
    ctx.save_inputs([0, 1, 2, 3])?;
    statistics
        .into_iter()
        .try_for_each(|statistic| ctx.push_output(statistic, true))?;
    Ok(output)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::BatchNorm { eps, activation } = *op else {
        unreachable!()
    };
    let (grad, is_own) = (ctx.grad(), ctx.optional(3).is_none());
    let (norm, statistics) = prepared(
        OP,
        ctx.input(0),
        [
            ctx.optional(1),
            activation.and(ctx.optional(2)),
            Some(ctx.output(1)),
            Some(ctx.output(2)),
        ],
        eps,
        activation,
    )?;
    norm.backward(statistics.each_ref(), is_own, grad, ctx.needs_grad(0))?
        .send(ctx)
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::BatchNorm { eps, activation } = *op else {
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
        let output = affine(normal, weight.as_ref(), bias.as_ref())?;
        Ok([activated(output, activation)?])
    })
}

/// The norm, and the mean and the variance that it uses: those given, or else the input's own.
fn prepared<'a>(
    op: &'a str,
    input: &Tensor,
    [weight, bias, mean, variance]: [Option<&Tensor>; 4],
    eps: f64,
    activation: Option<Unary>,
) -> Result<(Norm<'a>, [Tensor; 2])> {
    let norm = Norm::new(
        op,
        input,
        [weight, bias],
        Settings {
            groups: None,
            eps,
            activation,
        },
    )?;
    let (shape, running) = (
        input.shape(),
        [("a running mean", mean), ("a running variance", variance)],
    );
    let statistics = match checked(op, eps, running, &shape[1..2], input.dtype())? {
        [Some(mean), Some(variance)] => [mean, variance],
        _ if shape[1] > 0 && input.numel() == shape[1] => {
            let message = format_args!(
                "{op}: expected more than one value per channel for a batch's statistics, got an input of shape {shape:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        _ => norm.statistics()?,
    };
    Ok((norm, statistics))
}
