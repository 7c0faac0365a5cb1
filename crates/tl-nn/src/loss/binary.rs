//! Binary cross-entropy, from logits.

use tl_kernels::Reduction;
use tl_kernels::internal::Op;
use tl_tensor::internal::{Backward, Forward, OpTable};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::reduction::reduce;
use crate::check;
use crate::precision::with_wide;
use crate::setters::setters;

const OP: &str = "binary_cross_entropy_with_logits";

const BCE: OpTable = OpTable {
    forward,
    backward,
    recorded_backward: backward,
};

/// The settings of [`binary_cross_entropy_with_logits_with`], with PyTorch's defaults.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BceWithLogitsOptions {
    weight: Option<Tensor>,
    pos_weight: Option<Tensor>,
    reduction: Reduction,
}

impl BceWithLogitsOptions {
    /// The defaults, which [`binary_cross_entropy_with_logits`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// A factor on each loss, which broadcasts to the logits. Default: 1.
        weight: Tensor = Some;
        /// A factor on the loss of positive targets, such as one for each class. Default: 1.
        pos_weight: Tensor = Some;
        /// How the losses are combined. Default: their mean.
        reduction: Reduction;
    }
}

/// The mean cross-entropy between the sigmoid of `logits` and `targets`, which are probabilities
/// of the same shape and dtype. Large logits don't overflow.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let logits = Tensor::from_slice(&[1000.0f32, -1000.0], [2])?;
/// let loss = binary_cross_entropy_with_logits(&logits, &logits.ones_like()?)?;
/// assert_eq!(loss.item::<f32>()?, 500.0);
/// # Ok::<(), Error>(())
/// ```
pub fn binary_cross_entropy_with_logits(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    binary_cross_entropy_with_logits_with(logits, targets, &BceWithLogitsOptions::new())
}

/// [`binary_cross_entropy_with_logits`] with other settings than the defaults.
pub fn binary_cross_entropy_with_logits_with(
    logits: &Tensor,
    targets: &Tensor,
    options: &BceWithLogitsOptions,
) -> Result<Tensor> {
    check::alike(OP, ("the input", logits), ("the target", targets))?;
    let (weight, pos_weight) = (options.weight.as_ref(), options.pos_weight.as_ref());
    with_wide(
        OP,
        logits,
        [weight, pos_weight],
        |logits, [weight, pos_weight]| {
            check_factor("the weight", weight, logits)?;
            check_factor("pos_weight", pos_weight, logits)?;
            let losses = BCE.apply(
                Op::BceWithLogits,
                [
                    Some(logits),
                    Some(&targets.to_dtype(logits.dtype())?),
                    pos_weight,
                ],
            )?;
            let losses = match weight {
                Some(weight) => weight.try_mul(losses)?,
                None => losses,
            };
            reduce(losses, options.reduction)
        },
    )
}

fn check_factor(name: &str, factor: Option<&Tensor>, logits: &Tensor) -> Result<()> {
    let Some(factor) = factor else {
        return Ok(());
    };
    let (shape, full) = (factor.shape(), logits.shape());
    if factor.detach().expand(full).is_err() {
        let message = format_args!(
            "{OP}: {name} has shape {shape:?}, which doesn't broadcast to the logits' {full:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    check::operand(OP, name, factor, shape, logits.dtype())
}

/// `ln σ(x)`, which is softplus with a slope of −1.
fn log_sigmoid(x: &Tensor) -> Result<Tensor> {
    x.softplus_with(-1.0, f64::INFINITY)
}

/// `(1 − t) x − (1 + (p − 1) t) ln σ(x)`, where `p` is 1 unless given.
fn forward(_: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    ctx.save_inputs([0, 1, 2])?;
    let (x, t) = (ctx.input(0).detach(), ctx.input(1).detach());
    let Some(p) = ctx.optional(2).map(Tensor::detach) else {
        return x.try_mul(t.mul_add(-1, 1)?)?.try_sub(log_sigmoid(&x)?);
    };
    let mut weighted = log_sigmoid(&x)?;
    weighted.mul_(t.mul_add(p.try_neg()?.try_add(1)?, -1)?)?;
    x.mul_add(t.mul_add(-1, 1)?, weighted)
}

fn backward(_: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let (grad, x, t, p) = (ctx.grad(), ctx.input(0), ctx.input(1), ctx.optional(2));
    ctx.set_grad_with(0, || {
        let mut slope = x.sigmoid()?;
        match p {
            None => slope.sub_(t)?,
            Some(p) => {
                slope.mul_(t.mul_add(p.try_sub(1)?, 1)?)?;
                slope.sub_(t.try_mul(p)?)?;
            }
        }
        grad.try_mul(slope)
    })?;
    ctx.set_grad_with(1, || {
        grad.try_mul(match p {
            None => x.try_neg()?,
            Some(p) => log_sigmoid(x)?.mul_add(p.try_neg()?.try_add(1)?, x.try_neg()?)?,
        })
    })?;
    ctx.set_grad_with(2, || grad.try_mul(t.try_neg()?.try_mul(log_sigmoid(x)?)?))
}
