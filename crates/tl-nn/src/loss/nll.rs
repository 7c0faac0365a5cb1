//! The negative log-likelihood, and the forms of cross-entropy that are built on it.

use tl_kernels::Reduction;
use tl_kernels::internal::Op;
use tl_tensor::{Result, Tensor};

use super::labels::{Labels, class_dim, class_weights};
use super::pick::NLL_LOSS;
use super::reduction::reduce;
use crate::precision::with_wide;
use crate::setters::setters;

/// The settings of [`nll_loss_with`], with PyTorch's defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct NllLossOptions {
    weight: Option<Tensor>,
    ignore_index: i64,
    reduction: Reduction,
}

impl NllLossOptions {
    /// The defaults, which [`nll_loss`] uses.
    pub fn new() -> Self {
        Self {
            weight: None,
            ignore_index: -100,
            reduction: Reduction::Mean,
        }
    }

    setters! {
        /// A factor for each class. A mean then divides by the sum of the labels' factors. Default: 1.
        weight: Tensor = Some;
        /// The label of samples to skip, which a mean doesn't count either. Default: −100.
        ignore_index: i64;
        /// How the samples' losses are combined. Default: their mean.
        reduction: Reduction;
    }
}

impl Default for NllLossOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// The mean of minus the log-probability of each label.
///
/// Shapes and labels are as for [`cross_entropy`](crate::cross_entropy), which is this after
/// [`Tensor::log_softmax`], and quicker.
pub fn nll_loss(log_probs: &Tensor, labels: &Tensor) -> Result<Tensor> {
    nll_loss_with(log_probs, labels, &NllLossOptions::new())
}

/// [`nll_loss`] with other settings than the defaults.
pub fn nll_loss_with(
    log_probs: &Tensor,
    labels: &Tensor,
    options: &NllLossOptions,
) -> Result<Tensor> {
    const OP: &str = "nll_loss";
    with_wide(
        OP,
        log_probs,
        [options.weight.as_ref()],
        |log_probs, [weight]| {
            let labels = Labels::new(OP, log_probs, labels, options.ignore_index)?;
            of_labels(OP, log_probs, &labels, weight, 0.0, options.reduction)
        },
    )
}

/// The loss of targets that put `smoothing` evenly on all classes, and the rest on the label.
pub(super) fn of_labels(
    op: &str,
    log_probs: &Tensor,
    labels: &Labels,
    weight: Option<&Tensor>,
    smoothing: f64,
    reduction: Reduction,
) -> Result<Tensor> {
    let spread_weight = weight
        .map(|weight| class_weights(op, weight, log_probs))
        .transpose()?;
    if smoothing == 0.0 && !weight.is_some_and(Tensor::tracks_grad) {
        let op = Op::NllLoss {
            ignore_index: labels.ignore_index,
            reduction,
        };
        let weight = weight.map(Tensor::contiguous).transpose()?;
        return NLL_LOSS.apply(op, [Some(log_probs), Some(&labels.values), weight.as_ref()]);
    }
    let (dim, indices) = (class_dim(log_probs), labels.indices()?);
    let mut losses = log_probs
        .gather(dim, &indices.unsqueeze(dim)?)?
        .squeeze(dim)?
        .try_mul(smoothing - 1.0)?;
    let own_weights = match weight {
        Some(weight) => Some(
            weight
                .index_select(0, &indices.flatten(0)?)?
                .reshape(indices.shape())?,
        ),
        None => None,
    };
    if let Some(own_weights) = &own_weights {
        losses = own_weights.try_mul(losses)?;
    }
    if smoothing > 0.0 {
        let mut all = match spread_weight {
            Some(weight) => log_probs.try_mul(weight)?.sum(dim)?,
            None => log_probs.sum(dim)?,
        };
        if let Some(ignored) = labels.ignored()? {
            all = all.masked_fill(&ignored, 0)?;
        }
        losses = all.mul_add(-smoothing / labels.classes as f64, losses)?;
    }
    if reduction != Reduction::Mean {
        return reduce(losses, reduction);
    }
    match own_weights {
        Some(own_weights) => losses.sum_all()?.try_div(own_weights.sum_all()?),
        None => losses.sum_all()?.try_div(labels.counted as f64),
    }
}

/// The loss of `targets` that give each class a probability.
pub(super) fn of_probabilities(
    op: &str,
    log_probs: &Tensor,
    targets: &Tensor,
    weight: Option<&Tensor>,
    smoothing: f64,
    reduction: Reduction,
) -> Result<Tensor> {
    let dim = class_dim(log_probs);
    let mut targets = targets.clone();
    if smoothing > 0.0 {
        targets = targets.mul_add(1.0 - smoothing, smoothing / log_probs.shape()[dim] as f64)?;
    }
    if let Some(weight) = weight {
        targets = class_weights(op, weight, log_probs)?.try_mul(targets)?;
    }
    reduce(log_probs.try_mul(targets)?.sum(dim)?.try_neg()?, reduction)
}
