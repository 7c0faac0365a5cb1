//! Softmax and negative log-likelihood in one pass.

use tl_par::internal::task_count;
use tl_simd::Float;
use tl_simd::internal::{self as simd, Binary};
use tl_tensor::internal::{
    Backward, BackwardContext, MAX_RANK, Real, binary, data, data_mut, in_order, is_recording,
    record, uninit, uninit_in_order, with_real,
};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use super::{Reduction, scalar_value};
use crate::check::{self, Allowed};

const OP: &str = "cross_entropy";

/// Roughly the CPU cycles that a row and each of its logits take.
const CYCLES_PER_ROW: usize = 40;
const CYCLES_PER_LOGIT: usize = 3;

/// The settings of [`cross_entropy_with`], with PyTorch's defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrossEntropyOptions {
    label_smoothing: f64,
    ignore_index: i64,
    reduction: Reduction,
}

impl CrossEntropyOptions {
    /// The defaults, which [`cross_entropy`] uses.
    pub fn new() -> Self {
        Self {
            label_smoothing: 0.0,
            ignore_index: -100,
            reduction: Reduction::Mean,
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
    Batch::new(logits, labels, options)?.loss_and_grad()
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
        check::settings(
            OP,
            &[(
                "label_smoothing",
                options.label_smoothing,
                Allowed::Fraction,
            )],
        )?;
        check::real(OP, logits.dtype())?;
        if labels.dtype().is_floating_point() || labels.dtype() == DType::Bool {
            let dtype = labels.dtype();
            let message = format_args!("{OP}: the labels are {dtype}; expected an integer dtype");
            return Err(Error::new(ErrorKind::DType, message));
        }
        let classes = class_count(logits.shape(), labels.shape())?;
        let labels = labels.to_dtype(DType::I64)?.contiguous()?;
        let values = labels.as_slice()?;
        let counted = count_labels(values, classes, options.ignore_index)?;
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

fn class_count(logits: &[usize], labels: &[usize]) -> Result<usize> {
    let expected = match (logits, labels) {
        ([] | [0] | [_, 0, ..], _) => "[batch, classes, ..] with at least one class",
        ([classes], []) => return Ok(*classes),
        ([batch, classes, rest @ ..], [n, others @ ..]) if batch == n && rest == others => {
            return Ok(*classes);
        }
        _ => "[batch, classes, ..] and [batch, ..]",
    };
    let message = format_args!(
        "{OP}: the logits have shape {logits:?} and the labels {labels:?}; expected {expected}"
    );
    Err(Error::new(ErrorKind::Shape, message))
}

fn count_labels(labels: &[i64], classes: usize, ignore_index: i64) -> Result<usize> {
    let mut counted = 0;
    for (position, &label) in labels.iter().enumerate() {
        if label == ignore_index {
            continue;
        }
        if !usize::try_from(label).is_ok_and(|label| label < classes) {
            let message = format_args!(
                "{OP}: label {label} at position {position} is out of range for {classes} classes; \
                 expected 0 to {}, or {ignore_index} to skip the sample",
                classes - 1
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        counted += 1;
    }
    Ok(counted)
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
