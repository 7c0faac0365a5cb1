//! Binary cross-entropy, from logits.

use tl_simd::internal::Unary;
use tl_tensor::internal::{broadcast_shape, derivative, record_from, sum_to_shape, unary};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::Reduction;
use crate::check;
use crate::fusion::sources_of;
use crate::precision::with_wide;
use crate::setters::setters;

const OP: &str = "binary_cross_entropy_with_logits";

/// ln sigmoid(x)
const LOG_SIGMOID: Unary = Unary::Softplus(-1.0, f64::INFINITY);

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
            let losses = losses(logits, &targets.to_dtype(logits.dtype())?, pos_weight)?;
            options.reduction.apply(match weight {
                Some(weight) => weight.try_mul(losses)?,
                None => losses,
            })
        },
    )
}

fn check_factor(name: &str, factor: Option<&Tensor>, logits: &Tensor) -> Result<()> {
    let Some(factor) = factor else {
        return Ok(());
    };
    let (shape, full) = (factor.shape(), logits.shape());
    if !broadcast_shape(OP, shape, full).is_ok_and(|both| *both == *full) {
        let message = format_args!(
            "{OP}: {name} has shape {shape:?}, which doesn't broadcast to the logits' {full:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    check::operand(OP, name, factor, shape, logits.dtype())
}

/// `(1 − t) x − (1 − t + p t) ln sigmoid(x)`, where `p` is the positive weight.
fn losses(logits: &Tensor, targets: &Tensor, pos_weight: Option<&Tensor>) -> Result<Tensor> {
    let sources = sources_of([Some(logits), Some(targets), pos_weight]);
    let (x, t, p) = (
        logits.detach(),
        targets.detach(),
        pos_weight.map(Tensor::detach),
    );
    let losses = match &p {
        None => x
            .try_mul(t.mul_add(-1, 1)?)?
            .try_sub(unary(LOG_SIGMOID, &x)?)?,
        Some(p) => {
            let mut weighted = unary(LOG_SIGMOID, &x)?;
            weighted.mul_(t.mul_add(p.try_neg()?.try_add(1)?, -1)?)?;
            x.mul_add(t.mul_add(-1, 1)?, weighted)?
        }
    };
    let backward = derivative(OP, move |ctx, grad| {
        if ctx.needs_grad(0) {
            let mut slope = x.sigmoid()?;
            match &p {
                None => slope.sub_(&t)?,
                Some(p) => {
                    slope.mul_(t.mul_add(p.try_sub(1)?, 1)?)?;
                    slope.sub_(t.try_mul(p)?)?;
                }
            }
            ctx.set_grad(0, grad.try_mul(slope)?)?;
        }
        if ctx.needs_grad(1) {
            let slope = match &p {
                None => x.try_neg()?,
                Some(p) => {
                    unary(LOG_SIGMOID, &x)?.mul_add(p.try_neg()?.try_add(1)?, x.try_neg()?)?
                }
            };
            ctx.set_grad(1, grad.try_mul(slope)?)?;
        }
        if let Some(p) = p.as_ref().filter(|_| ctx.needs_grad(2)) {
            let full = grad.try_mul(t.try_neg()?.try_mul(unary(LOG_SIGMOID, &x)?)?)?;
            ctx.set_grad(2, sum_to_shape(full, p.shape())?)?;
        }
        Ok(())
    });
    record_from(backward, &sources, losses)
}
