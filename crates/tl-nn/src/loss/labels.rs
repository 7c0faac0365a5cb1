//! Checking the class labels and class weights of a loss.

use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use crate::check;

/// Contiguous i64 labels, each of which is a class or is ignored.
#[derive(Clone)]
pub(super) struct Labels {
    pub values: Tensor,
    pub classes: usize,
    /// How many aren't ignored.
    pub counted: usize,
    pub ignore_index: i64,
}

impl Labels {
    pub fn new(op: &str, scores: &Tensor, labels: &Tensor, ignore_index: i64) -> Result<Self> {
        if labels.dtype().is_floating_point() || labels.dtype() == DType::Bool {
            let dtype = labels.dtype();
            let message = format_args!("{op}: the labels are {dtype}; expected an integer dtype");
            return Err(Error::new(ErrorKind::DType, message));
        }
        let classes = class_count(op, scores.shape(), labels.shape())?;
        let values = labels.to_dtype(DType::I64)?.contiguous()?;
        let counted = count_labels(op, values.as_slice()?, classes, ignore_index)?;
        Ok(Self {
            values,
            classes,
            counted,
            ignore_index,
        })
    }

    /// The labels as indices, with padding for those that are ignored.
    pub fn indices(&self) -> Result<Tensor> {
        match self.ignored()? {
            Some(ignored) => self.values.masked_fill(&ignored, i64::MAX),
            None => Ok(self.values.clone()),
        }
    }

    /// Which labels are ignored, if any is.
    pub fn ignored(&self) -> Result<Option<Tensor>> {
        let any = self.counted < self.values.numel();
        any.then(|| self.values.eq(self.ignore_index)).transpose()
    }
}

/// The dimension of the classes.
pub(super) fn class_dim(scores: &Tensor) -> usize {
    usize::from(scores.ndim() > 1)
}

/// Checks a weight for each class, and gives it a shape that broadcasts to `scores`.
pub(super) fn class_weights(op: &str, weight: &Tensor, scores: &Tensor) -> Result<Tensor> {
    let dim = class_dim(scores);
    let shape = [scores.shape()[dim], 1, 1, 1, 1];
    check::operand(op, "class weights", weight, &shape[..1], scores.dtype())?;
    weight.reshape(&shape[..scores.ndim() - dim])
}

fn class_count(op: &str, logits: &[usize], labels: &[usize]) -> Result<usize> {
    let expected = match (logits, labels) {
        ([] | [0] | [_, 0, ..], _) => "[batch, classes, ..] with at least one class",
        ([classes], []) => return Ok(*classes),
        ([batch, classes, rest @ ..], [n, others @ ..]) if batch == n && rest == others => {
            return Ok(*classes);
        }
        _ => "[batch, classes, ..] and [batch, ..]",
    };
    let message = format_args!(
        "{op}: the input has shape {logits:?} and the labels {labels:?}; expected {expected}"
    );
    Err(Error::new(ErrorKind::Shape, message))
}

fn count_labels(op: &str, labels: &[i64], classes: usize, ignore_index: i64) -> Result<usize> {
    let mut counted = 0;
    for (position, &label) in labels.iter().enumerate() {
        if label == ignore_index {
            continue;
        }
        if !usize::try_from(label).is_ok_and(|label| label < classes) {
            let message = format_args!(
                "{op}: label {label} at position {position} is out of range for {classes} classes; \
                 expected 0 to {}, or {ignore_index} to skip the sample",
                classes - 1
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        counted += 1;
    }
    Ok(counted)
}
