//! The negative log-likelihood without smoothing, which reads one value for each label.

use tl_kernels::Reduction;
use tl_kernels::internal::Op;
use tl_tensor::internal::{Backward, Forward, OpTable, Real, adjoint, data, data_mut, with_real};
use tl_tensor::{Result, Tensor};

/// The labels are checked i64, and they and the class weights are contiguous.
pub(super) const NLL_LOSS: OpTable = OpTable {
    forward: |op, ctx| with_real!(op.name(), ctx.input(0).dtype(), T => forward::<T>(op, ctx)),
    backward: BACKWARD,
    recorded_backward: BACKWARD,
};

const BACKWARD: fn(&Op, &mut Backward<'_>) -> Result<()> =
    |op, ctx| with_real!(op.name(), ctx.input_dtype(0), T => backward::<T>(op, ctx));

/// Calls `f(sample, position, weight)` for each label that counts, with the position of its score in
/// contiguous scores of `shape`.
#[inline]
fn for_each_label<T: Real>(
    shape: &[usize],
    (labels, weight): (&Tensor, Option<&Tensor>),
    ignore_index: i64,
    mut f: impl FnMut(usize, usize, T),
) -> Result<()> {
    let (weights, class_dim) = (
        weight.map(data::<T>).transpose()?,
        usize::from(shape.len() > 1),
    );
    let (classes, inner) = (
        shape[class_dim],
        shape[class_dim + 1..].iter().product::<usize>().max(1),
    );
    for (outer, row) in labels.as_slice::<i64>()?.chunks_exact(inner).enumerate() {
        for (i, &label) in row
            .iter()
            .enumerate()
            .filter(|(_, label)| **label != ignore_index)
        {
            let class = label as usize;
            let weight = weights.map_or(T::ONE, |weights| weights[class]);
            f(
                outer * inner + i,
                (outer * classes + class) * inner + i,
                weight,
            );
        }
    }
    Ok(())
}

fn forward<T: Real>(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::NllLoss {
        ignore_index,
        reduction,
    } = *op
    else {
        unreachable!()
    };
    ctx.save_inputs([1, 2])?;
    let (log_probs, labels) = (
        ctx.input(0).detach().contiguous()?,
        (ctx.input(1), ctx.optional(2)),
    );
    let (scores, shape) = (data::<T>(&log_probs)?, log_probs.shape());
    if reduction == Reduction::None {
        let mut output = Tensor::zeros(labels.0.shape(), T::DTYPE)?;
        let losses = data_mut::<T>(&mut output)?;
        for_each_label::<T>(shape, labels, ignore_index, |sample, at, weight| {
            losses[sample] = -scores[at] * weight
        })?;
        return Ok(output);
    }
    let (mut total, mut total_weight) = (0.0, 0.0);
    for_each_label::<T>(shape, labels, ignore_index, |_, at, weight| {
        total -= (scores[at] * weight).widened();
        total_weight += weight.widened();
    })?;
    if reduction == Reduction::Mean {
        ctx.save_extra(&Tensor::from_slice(&[total_weight], [])?)?;
        total /= total_weight;
    }
    Tensor::full([], total, T::DTYPE)
}

fn backward<T: Real>(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::NllLoss {
        ignore_index,
        reduction,
    } = *op
    else {
        unreachable!()
    };
    let (grad, shape) = (ctx.grad().contiguous()?, ctx.input_shape(0));
    let divisor = if reduction == Reduction::Mean {
        ctx.extra(0).item()?
    } else {
        1.0
    };
    let (step, factor) = (
        usize::from(reduction == Reduction::None),
        T::narrowed(-1.0 / divisor),
    );
    let mut result = Tensor::zeros(shape, T::DTYPE)?;
    let (grads, slots) = (data::<T>(&grad)?, data_mut::<T>(&mut result)?);
    for_each_label::<T>(
        shape,
        (ctx.input(1), ctx.optional(2)),
        ignore_index,
        |sample, at, weight| {
            slots[at] = grads[sample * step] * factor * weight;
        },
    )?;
    let result = match ctx.optional(2) {
        Some(weight) => adjoint(op, [&grad, ctx.input(1), weight], result, loss_of_grad),
        None => adjoint(op, [&grad, ctx.input(1)], result, loss_of_grad),
    };
    ctx.set_grad(0, result?)
}

/// The derivative of the gradient, since the loss is linear in the scores.
fn loss_of_grad(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let grad = NLL_LOSS.apply(*op, [Some(&ctx.grad()), ctx.optional(1), ctx.optional(2)])?;
    ctx.set_grad(0, grad)
}
