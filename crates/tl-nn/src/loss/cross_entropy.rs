//! Softmax and negative log-likelihood in one pass.

use tl_kernels::Reduction;
use tl_kernels::internal::{self as kernels, MAX_RANK, Op};
use tl_tensor::internal::{
    Backward, Forward, OpTable, data, data_mut, in_order, is_half, not_float, uninit,
    uninit_in_order, with_real, with_recording,
};
use tl_tensor::{Result, Tensor};

use super::labels::{Labels, class_dim};
use super::nll;
use super::reduction::{divisor, scalar_value};
use crate::check::{self, Allowed};
use crate::precision::with_wide;

const OP: &str = "cross_entropy";

const CROSS_ENTROPY: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// The settings of [`cross_entropy_with`], with PyTorch's defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrossEntropyOptions {
    weight: Option<Tensor>,
    label_smoothing: f64,
    ignore_index: i64,
    reduction: Reduction,
}

impl CrossEntropyOptions {
    /// The defaults, which [`cross_entropy`] uses.
    pub fn new() -> Self {
        Self {
            weight: None,
            label_smoothing: 0.0,
            ignore_index: -100,
            reduction: Reduction::Mean,
        }
    }

    /// A factor for each class. With labels, a mean then divides by the sum of theirs. Default: 1.
    pub fn weight(self, weight: Tensor) -> Self {
        Self {
            weight: Some(weight),
            ..self
        }
    }

    /// The share of each target, from 0 to 1, that is spread evenly over all classes. Default: 0.
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        Self {
            label_smoothing,
            ..self
        }
    }

    /// The label of samples to skip, which a mean doesn't count either. Default: −100.
    pub fn ignore_index(self, ignore_index: i64) -> Self {
        Self {
            ignore_index,
            ..self
        }
    }

    /// How the samples' losses are combined. Default: their mean.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    fn op(&self) -> Op {
        Op::CrossEntropy {
            smoothing: self.label_smoothing,
            ignore_index: self.ignore_index,
            reduction: self.reduction,
        }
    }
}

impl Default for CrossEntropyOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// The mean cross-entropy between the softmax of `logits` and the classes in `labels`.
///
/// `logits` is `[batch, classes, ..]` and `labels` is `[batch, ..]`, of any integer dtype; one
/// sample may also come as `[classes]` with a scalar label. Samples labelled −100 are skipped, and
/// a logit of −∞ masks its class. A class less than e⁻⁵⁰ times as likely as the best (e⁻⁵⁰⁰ in f64)
/// counts as impossible in the gradient, which keeps subnormal numbers out of the backward pass.
///
/// For soft targets, give `labels` the shape and dtype of `logits`, with each class's probability.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let logits = Tensor::zeros([3, 2], DType::F32)?;
/// let labels = Tensor::from_slice(&[0u8, 1, 1], [3])?;
/// assert_eq!(cross_entropy(&logits, &labels)?.item::<f32>()?, 2f32.ln());
///
/// let options = CrossEntropyOptions::new().label_smoothing(0.1).reduction(Reduction::None);
/// assert_eq!(cross_entropy_with(&logits, &labels, &options)?.shape(), [3]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// Shapes or dtypes other than these, or a label that is no class.
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    cross_entropy_with(logits, labels, &CrossEntropyOptions::new())
}

/// [`cross_entropy`] with other settings than the defaults.
pub fn cross_entropy_with(
    logits: &Tensor,
    labels: &Tensor,
    options: &CrossEntropyOptions,
) -> Result<Tensor> {
    if !is_one_pass(logits, labels, options)? {
        return composed(logits, labels, options);
    }
    CROSS_ENTROPY.apply(options.op(), [Some(logits), Some(labels)])
}

/// The loss of [`cross_entropy`] and its gradient with respect to `logits`, with no graph.
pub fn softmax_cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<(Tensor, Tensor)> {
    softmax_cross_entropy_with(logits, labels, &CrossEntropyOptions::new())
}

/// [`softmax_cross_entropy`] with other settings than the defaults. With [`Reduction::None`], the
/// gradient is that of the losses' sum.
pub fn softmax_cross_entropy_with(
    logits: &Tensor,
    labels: &Tensor,
    options: &CrossEntropyOptions,
) -> Result<(Tensor, Tensor)> {
    if is_one_pass(logits, labels, options)? {
        let (loss, grad) = one_pass(&options.op(), logits, labels, true)?;
        return Ok((loss, grad.expect("the gradient was asked for")));
    }
    with_recording(|| {
        let logits = logits.detach().requires_grad()?;
        let weight = options.weight.as_ref().map(Tensor::detach);
        let loss = composed(
            &logits,
            &labels.detach(),
            &CrossEntropyOptions { weight, ..*options },
        )?;
        let grads = loss.backward_with(&loss.ones_like()?)?;
        Ok((
            loss.detach(),
            grads
                .get(&logits)
                .expect("the loss depends on the logits")
                .clone(),
        ))
    })
}

/// Checks the settings, and says whether the kernel covers the arguments.
fn is_one_pass(logits: &Tensor, labels: &Tensor, options: &CrossEntropyOptions) -> Result<bool> {
    check::settings(
        OP,
        &[(
            "label_smoothing",
            options.label_smoothing,
            Allowed::Fraction,
        )],
    )?;
    if !logits.dtype().is_floating_point() {
        return Err(not_float(OP, logits.dtype()));
    }
    Ok(options.weight.is_none() && !is_half(logits.dtype()) && !is_soft(logits, labels))
}

fn is_soft(logits: &Tensor, labels: &Tensor) -> bool {
    labels.dtype().is_floating_point() && logits.ndim() > 0 && labels.shape() == logits.shape()
}

/// Any form of the loss, from recorded ops.
fn composed(logits: &Tensor, labels: &Tensor, options: &CrossEntropyOptions) -> Result<Tensor> {
    let (smoothing, reduction) = (options.label_smoothing, options.reduction);
    let targets = is_soft(logits, labels).then_some(labels);
    with_wide(
        OP,
        logits,
        [options.weight.as_ref(), targets],
        |logits, [weight, targets]| {
            let log_probs = logits.log_softmax(class_dim(logits))?;
            if let Some(targets) = targets {
                check::alike(OP, ("the input", logits), ("the target", targets))?;
                return nll::of_probabilities(
                    OP, &log_probs, targets, weight, smoothing, reduction,
                );
            }
            let labels = Labels::new(OP, logits, labels, options.ignore_index)?;
            nll::of_labels(OP, &log_probs, &labels, weight, smoothing, reduction)
        },
    )
}

/// The loss, and if asked its gradient, from one kernel.
fn one_pass(
    op: &Op,
    logits: &Tensor,
    labels: &Tensor,
    with_grad: bool,
) -> Result<(Tensor, Option<Tensor>)> {
    let Op::CrossEntropy {
        smoothing,
        ignore_index,
        reduction,
    } = *op
    else {
        unreachable!()
    };
    let labels = Labels::new(OP, logits, labels, ignore_index)?;
    let (shape, dtype, divisor) = (
        logits.shape(),
        logits.dtype(),
        divisor(reduction, labels.counted),
    );
    let mut classes_last: [usize; MAX_RANK] = std::array::from_fn(|dim| dim);
    if shape.len() > 2 {
        classes_last[1..shape.len()].rotate_left(1);
    }
    let order = &classes_last[..shape.len()];
    let mut grad = with_grad
        .then(|| uninit_in_order(shape, order, dtype))
        .transpose()?;
    let (logits, mut losses) = (
        in_order(logits, order)?,
        uninit(labels.values.shape(), dtype)?,
    );
    let sum = with_real!(OP, dtype, T => Ok(kernels::softmax_cross_entropy::<T>(
        &data(&logits)?[..logits.numel()],
        labels.values.as_slice()?,
        (smoothing, ignore_index),
        data_mut(&mut losses)?,
        (grad.as_mut().map(data_mut).transpose()?, 1.0 / divisor),
    )))?;
    match reduction {
        Reduction::None => Ok((losses, grad)),
        _ => Ok((Tensor::full([], sum / divisor, dtype)?, grad)),
    }
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let (loss, grad) = one_pass(op, ctx.input(0), ctx.input(1), ctx.is_recorded())?;
    ctx.save_inputs([0, 1])?;
    grad.map_or(Ok(()), |grad| ctx.save_extra(&grad))?;
    Ok(loss)
}

fn backward(_: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let (upstream, grad) = (ctx.grad(), ctx.extra(0));
    let grad = match upstream.shape() {
        [] if scalar_value(&upstream)? == 1.0 => grad.clone(),
        [] => grad.try_mul(&upstream)?,
        _ => grad.try_mul(&upstream.unsqueeze(1)?)?,
    };
    ctx.set_grad(0, grad)
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::CrossEntropy {
        smoothing,
        ignore_index,
        reduction,
    } = *op
    else {
        unreachable!()
    };
    let (labels, options) = (
        ctx.input(1),
        CrossEntropyOptions {
            weight: None,
            label_smoothing: smoothing,
            ignore_index,
            reduction,
        },
    );
    ctx.differentiate(|[logits]| {
        Ok([composed(
            logits.expect("a loss has an input"),
            labels,
            &options,
        )?])
    })
}
