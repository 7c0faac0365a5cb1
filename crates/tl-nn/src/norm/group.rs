//! Group norm, and instance norm as its special case.

use tl_kernels::internal::{Op, Unary};
use tl_tensor::internal::{Backward, Forward, OpTable};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::channels::{Norm, Settings, channels};
use super::{activated, affine, standardized};
use crate::precision::with_wide;

const OP: &str = "group_norm";
const GROUP_NORM: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// Splits each sample's channels into `num_groups` groups, gives each group a mean of 0 and a
/// variance of 1, and then applies each channel's `weight` and `bias`. Recorded for autograd.
///
/// `input` is `[batch, channels, ..]`, and the others are `[channels]`.
pub fn group_norm(
    input: &Tensor,
    num_groups: usize,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    activated_group_norm(input, num_groups, [weight, bias], eps, None)
}

/// [`group_norm`] with a group for each channel. `input` is `[batch, channels, ..]`, with more than
/// one value in each channel of a sample.
pub fn instance_norm(
    input: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    const OP: &str = "instance_norm";
    let (channels, shape) = (channels(OP, input)?, input.shape());
    if shape[2..].iter().all(|&size| size == 1) {
        let message = format_args!(
            "{OP}: expected more than one value in each channel of a sample, got an input of shape {shape:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    group_norm(input, channels, weight, bias, eps)
        .map_err(|error| Error::new(error.kind(), format_args!("{OP}, run as {error}")))
}

/// [`group_norm`], and then `activation` in the same pass.
pub(crate) fn activated_group_norm(
    input: &Tensor,
    groups: usize,
    params: [Option<&Tensor>; 2],
    eps: f64,
    activation: Option<Unary>,
) -> Result<Tensor> {
    check_groups(OP, groups, channels(OP, input)?)?;
    with_wide(OP, input, params, |input, [weight, bias]| {
        GROUP_NORM.apply(
            Op::GroupNorm {
                groups,
                eps,
                activation,
            },
            [Some(input), weight, bias],
        )
    })
}

pub(crate) fn check_groups(op: &str, groups: usize, channels: usize) -> Result<()> {
    if channels == 0 || !channels.is_multiple_of(groups) {
        let message = format_args!(
            "{op}: the channels ({channels}) must be a positive multiple of the number of groups ({groups})"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

fn settings(op: &Op) -> Settings {
    let Op::GroupNorm {
        groups,
        eps,
        activation,
    } = *op
    else {
        unreachable!()
    };
    Settings {
        groups: Some(groups),
        eps,
        activation,
    }
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let norm = Norm::new(
        OP,
        ctx.input(0),
        [ctx.optional(1), ctx.optional(2)],
        settings(op),
    )?;
    ctx.save_inputs([0, 1, 2])?;
    if let Some(output) = norm.forward_as_layer_norm()? {
        return Ok(output);
    }
    let statistics = norm.statistics()?;
    statistics
        .iter()
        .try_for_each(|statistic| ctx.save_extra(statistic))?;
    norm.forward(statistics.each_ref())
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let norm = Norm::new(
        OP,
        ctx.input(0),
        [ctx.optional(1), ctx.optional(2)],
        settings(op),
    )?;
    if !ctx.has_extras() {
        return norm.backward_as_layer_norm(&ctx.grad())?.send(ctx);
    }
    norm.backward(
        [ctx.extra(0), ctx.extra(1)],
        true,
        ctx.grad(),
        ctx.needs_grad(0),
    )?
    .send(ctx)
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::GroupNorm {
        groups,
        eps,
        activation,
    } = *op
    else {
        unreachable!()
    };
    let shape = ctx.input_shape(0);
    let grouped = [
        shape[0],
        groups,
        shape[1] / groups,
        shape[2..].iter().product(),
    ];
    let spread = |values: &Tensor| values.reshape((groups, -1, 1));
    ctx.differentiate(|[input, weight, bias]| {
        let normal = standardized(
            &input.expect("a norm has an input").reshape(grouped)?,
            &[2, 3],
            eps,
        )?;
        let (weight, bias) = (
            weight.map(spread).transpose()?,
            bias.map(spread).transpose()?,
        );
        let output = affine(normal, weight.as_ref(), bias.as_ref())?.reshape(shape)?;
        Ok([activated(output, activation)?])
    })
}
