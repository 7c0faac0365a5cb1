//! Softmax and negative log-likelihood in one pass.

use tl_par::internal::task_count;
use tl_simd::Float;
use tl_simd::internal::{self as simd, Binary};
use tl_tensor::internal::{
    Backward, BackwardContext, MAX_RANK, Real, binary, data, data_mut, in_order, is_half,
    is_recording, not_float, record, uninit, uninit_in_order, with_real, with_recording,
};
use tl_tensor::{Result, Tensor};

use super::labels::{Labels, class_dim};
use super::{Reduction, nll, scalar_value};
use crate::check::{self, Allowed};
use crate::precision::with_wide;

const OP: &str = "cross_entropy";

/// Roughly the CPU cycles that a row and each of its logits take.
const CYCLES_PER_ROW: usize = 40;
const CYCLES_PER_LOGIT: usize = 3;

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
    let batch = Batch::new(logits, labels, options)?;
    if !is_recording(&[logits]) {
        return batch.loss(None);
    }
    let (loss, grad) = batch.loss_and_grad()?;
    record(CrossEntropyBackward { grad }, &[logits], loss)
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
        return Batch::new(logits, labels, options)?.loss_and_grad();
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

/// Checked arguments, laid out as one row of logits for each label.
struct Batch<'a> {
    logits: Tensor,
    labels: Tensor,
    classes: usize,
    /// How many labels aren't ignored.
    counted: usize,
    options: &'a CrossEntropyOptions,
}

impl<'a> Batch<'a> {
    fn new(logits: &Tensor, labels: &Tensor, options: &'a CrossEntropyOptions) -> Result<Self> {
        check::real(OP, logits.dtype())?;
        let Labels {
            values: labels,
            classes,
            counted,
            ..
        } = Labels::new(OP, logits, labels, options.ignore_index)?;
        let rank = logits.ndim();
        let logits = in_order(logits, &classes_last(rank)[..rank])?;
        Ok(Self {
            logits,
            labels,
            classes,
            counted,
            options,
        })
    }

    fn loss_and_grad(&self) -> Result<(Tensor, Tensor)> {
        let (shape, dtype) = (self.logits.shape(), self.logits.dtype());
        let mut grad = uninit_in_order(shape, &classes_last(shape.len())[..shape.len()], dtype)?;
        Ok((self.loss(Some(&mut grad))?, grad))
    }

    fn loss(&self, grad: Option<&mut Tensor>) -> Result<Tensor> {
        let mut losses = uninit(self.labels.shape(), self.logits.dtype())?;
        let divisor = self.options.reduction.divisor(self.counted);
        with_real!(OP, losses.dtype(), T => {
            let values = data_mut::<T>(&mut losses)?;
            self.run(values, grad.map(data_mut).transpose()?, 1.0 / divisor)?;
            if self.options.reduction == Reduction::None {
                return Ok(losses);
            }
            Tensor::full([], tl_simd::sum(values).widened() / divisor, losses.dtype())
        })
    }

    fn run<T: Real>(
        &self,
        losses: &mut [T],
        grads: Option<&mut [T]>,
        grad_scale: f64,
    ) -> Result<()> {
        let (rows, classes) = (losses.len(), self.classes);
        if rows == 0 {
            return Ok(());
        }
        let settings = simd::CrossEntropy {
            classes,
            ignore_index: self.options.ignore_index,
            smoothing: self.options.label_smoothing,
            grad_scale,
        };
        let logits = &data::<T>(&self.logits)?[..rows * classes];
        let labels = self.labels.as_slice::<i64>()?;
        let row_cycles = classes
            .saturating_mul(CYCLES_PER_LOGIT)
            .saturating_add(CYCLES_PER_ROW);
        let share = rows.div_ceil(task_count(rows.saturating_mul(row_cycles)));
        let mut grads = grads.map(|grads| grads.chunks_mut(share * classes));
        let inputs = logits.chunks(share * classes).zip(labels.chunks(share));
        let outputs = losses
            .chunks_mut(share)
            .map(|losses| (losses, grads.as_mut().and_then(Iterator::next)));
        tl_par::for_each(
            inputs.zip(outputs),
            |((logits, labels), (losses, grads))| {
                simd::cross_entropy(&settings, logits, labels, losses, grads);
            },
        );
        Ok(())
    }
}

/// Starts with the order of `rank` dimensions that makes the classes the innermost.
fn classes_last(rank: usize) -> [usize; MAX_RANK] {
    let mut order = std::array::from_fn(|dim| dim);
    if rank > 2 {
        order[1..rank].rotate_left(1);
    }
    order
}

struct CrossEntropyBackward {
    /// The gradient under an upstream gradient of ones.
    grad: Tensor,
}

impl Backward for CrossEntropyBackward {
    fn name(&self) -> &'static str {
        OP
    }

    fn backward(&self, ctx: &mut BackwardContext, upstream: Tensor) -> Result<()> {
        let grad = match upstream.shape() {
            [] if scalar_value(&upstream)? == 1.0 => self.grad.clone(),
            [] => binary(Binary::Mul, &self.grad, &upstream)?,
            _ => binary(Binary::Mul, &self.grad, &upstream.unsqueeze(1)?)?,
        };
        ctx.set_grad(0, grad)
    }
}
