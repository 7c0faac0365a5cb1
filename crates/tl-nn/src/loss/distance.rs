//! The absolute error, and Huber's blend of it with the squared one.

use std::borrow::Cow;

use tl_kernels::Reduction;
use tl_kernels::internal::{Op, Unary};
use tl_tensor::internal::TENSOR_OPS;
use tl_tensor::{Result, Tensor};

use super::reduction::reduce;
use crate::check::{self, Allowed};
use crate::precision::with_wide;

/// The mean of `|input − target|`. The shapes must be equal, as for [`mse_loss`](crate::mse_loss).
pub fn l1_loss(input: &Tensor, target: &Tensor) -> Result<Tensor> {
    l1_loss_with(input, target, Reduction::Mean)
}

/// [`l1_loss`] with any reduction.
pub fn l1_loss_with(input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    of_difference("l1_loss", Unary::Abs, input, target, reduction)
}

/// The mean of half the squared error where that is within 1, and of `|error| − ½` beyond. The
/// shapes must be equal. This is also PyTorch's `smooth_l1_loss` with its defaults.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let input = Tensor::from_slice(&[1.0f32, 5.0], [2])?;
/// assert_eq!(huber_loss(&input, &input.zeros_like()?)?.item::<f32>()?, 2.5);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "smooth_l1_loss")]
pub fn huber_loss(input: &Tensor, target: &Tensor) -> Result<Tensor> {
    huber_loss_with(input, target, 1.0, Reduction::Mean)
}

/// [`huber_loss`] that turns straight at an error of `delta`, with any reduction.
pub fn huber_loss_with(
    input: &Tensor,
    target: &Tensor,
    delta: f64,
    reduction: Reduction,
) -> Result<Tensor> {
    check::settings("huber_loss", &[("delta", delta, Allowed::Positive)])?;
    of_difference("huber_loss", Unary::Huber(delta), input, target, reduction)
}

fn of_difference(
    op: &str,
    loss: Unary,
    input: &Tensor,
    target: &Tensor,
    reduction: Reduction,
) -> Result<Tensor> {
    check::alike(op, ("the input", input), ("the target", target))?;
    with_wide(op, input, [], |input, []| {
        let difference = input.try_sub(target.to_dtype(input.dtype())?)?;
        reduce(
            TENSOR_OPS.apply_owned(Op::Unary(loss), [Cow::Owned(difference)])?,
            reduction,
        )
    })
}
