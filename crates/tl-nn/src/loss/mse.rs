//! The squared error.

use tl_kernels::Reduction;
use tl_kernels::internal::{Op, sum_of_squares};
use tl_tensor::internal::{Backward, Forward, OpTable, data_mut, with_real};
use tl_tensor::{Result, Tensor};

use super::reduction::{divisor, scalar_value};
use crate::check;
use crate::precision::{widen, with_wide};

const OP: &str = "mse_loss";

const MSE: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// The mean of `(input - target)²`.
///
/// The shapes must be equal. PyTorch broadcasts them with a warning, which turns `[n, 1]` against
/// `[n]` into a loss over all n² pairs.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let input = Tensor::from_slice(&[1.0f32, 5.0], [2])?;
/// let target = Tensor::from_slice(&[2.0f32, 2.0], [2])?;
/// assert_eq!(mse_loss(&input, &target)?.item::<f32>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
pub fn mse_loss(input: &Tensor, target: &Tensor) -> Result<Tensor> {
    mse_loss_with(input, target, Reduction::Mean)
}

/// [`mse_loss`] with any reduction.
pub fn mse_loss_with(input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    check::alike(OP, ("the input", input), ("the target", target))?;
    with_wide(OP, input, [], |input, []| {
        MSE.apply(
            Op::MseLoss(reduction),
            [Some(input), Some(&*widen(target)?)],
        )
    })
}

/// The loss of [`mse_loss`] and its gradient with respect to `input`, with no graph.
pub fn mse_loss_and_grad(input: &Tensor, target: &Tensor) -> Result<(Tensor, Tensor)> {
    check::alike(OP, ("the input", input), ("the target", target))?;
    let (loss, difference) = loss_and_difference(input, target, Reduction::Mean)?;
    Ok((loss, difference.try_mul(2.0 / input.numel() as f64)?))
}

fn loss_and_difference(
    input: &Tensor,
    target: &Tensor,
    reduction: Reduction,
) -> Result<(Tensor, Tensor)> {
    with_real!(OP, input.dtype(), T => {
        let mut difference = input.detach().try_sub(target.detach())?;
        if reduction == Reduction::None {
            return Ok((difference.square()?, difference));
        }
        let sum = sum_of_squares::<T>(data_mut(&mut difference)?)?;
        Ok((Tensor::full([], sum / divisor(reduction, input.numel()), input.dtype())?, difference))
    })
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let Op::MseLoss(reduction) = *op else {
        unreachable!()
    };
    let (loss, difference) = loss_and_difference(ctx.input(0), ctx.input(1), reduction)?;
    ctx.save_inputs([0, 1])?;
    ctx.save_extra(&difference).map(|()| loss)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::MseLoss(reduction) = *op else {
        unreachable!()
    };
    let (upstream, difference) = (ctx.grad(), ctx.extra(0));
    let grad = match upstream.shape() {
        [] => difference
            .try_mul(2.0 * scalar_value(&upstream)? / divisor(reduction, difference.numel()))?,
        _ => difference.try_mul(2)?.try_mul(upstream)?,
    };
    ctx.set_grad_with(1, || grad.try_neg())?;
    ctx.set_grad(0, grad)
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::MseLoss(reduction) = *op else {
        unreachable!()
    };
    let difference = ctx.input(0).try_sub(ctx.input(1))?;
    let grad = difference.try_mul(
        ctx.grad()
            .try_mul(2.0 / divisor(reduction, difference.numel()))?,
    )?;
    ctx.set_grad_with(1, || grad.try_neg())?;
    ctx.set_grad(0, grad)
}
