//! The negative log-likelihood without smoothing, which reads one value for each label.

use tl_tensor::internal::{Real, Shape, data, data_mut, derivative, record, uninit};
use tl_tensor::{Result, Tensor};

use super::Reduction;
use super::labels::{Labels, class_dim};

/// The labels of contiguous scores, seen as `[batch, classes, inner]`, and the classes' weights.
struct Picks {
    labels: Labels,
    inner: usize,
    weight: Option<Tensor>,
}

impl Picks {
    /// Calls `f` with the number, the position among the scores and the weight of each label that counts.
    #[inline]
    fn for_each<T: Real>(&self, mut f: impl FnMut(usize, usize, T)) -> Result<()> {
        let weights = self.weight.as_ref().map(data::<T>).transpose()?;
        let (labels, inner) = (&self.labels, self.inner.max(1));
        for (sample, row) in labels
            .values
            .as_slice::<i64>()?
            .chunks_exact(inner)
            .enumerate()
        {
            for (i, &label) in row
                .iter()
                .enumerate()
                .filter(|(_, label)| **label != labels.ignore_index)
            {
                let class = label as usize;
                let weight = weights.map_or(T::ONE, |weights| weights[class]);
                f(
                    sample * inner + i,
                    (sample * labels.classes + class) * inner + i,
                    weight,
                );
            }
        }
        Ok(())
    }
}

/// `weight` has been checked, and gets no gradient.
pub(super) fn loss<T: Real>(
    log_probs: &Tensor,
    labels: Labels,
    weight: Option<&Tensor>,
    reduction: Reduction,
) -> Result<Tensor> {
    let picks = Picks {
        labels,
        inner: log_probs.shape()[class_dim(log_probs) + 1..]
            .iter()
            .product(),
        weight: weight
            .map(|weight| weight.detach().contiguous())
            .transpose()?,
    };
    let scores = log_probs.detach().contiguous()?;
    let (scores, shape) = (data::<T>(&scores)?, Shape::of(log_probs.shape()));
    let (mut output, mut divisor);
    if reduction == Reduction::None {
        (output, divisor) = (Tensor::zeros(picks.labels.values.shape(), T::DTYPE)?, 1.0);
        let losses = data_mut::<T>(&mut output)?;
        picks.for_each::<T>(|n, at, weight| losses[n] = -scores[at] * weight)?;
    } else {
        let mut total = 0.0;
        (output, divisor) = (uninit(&[], T::DTYPE)?, 0.0);
        picks.for_each::<T>(|_, at, weight| {
            total -= (scores[at] * weight).widened();
            divisor += weight.widened();
        })?;
        if reduction == Reduction::Sum {
            divisor = 1.0;
        }
        data_mut::<T>(&mut output)?[0] = T::narrowed(total / divisor);
    }
    let backward = derivative("nll_loss", move |ctx, grad| {
        let (grad, mut result) = (grad.contiguous()?, Tensor::zeros(&*shape, T::DTYPE)?);
        let (grads, slots) = (data::<T>(&grad)?, data_mut::<T>(&mut result)?);
        let (step, factor) = (
            usize::from(reduction == Reduction::None),
            T::narrowed(-1.0 / divisor),
        );
        picks.for_each::<T>(|n, at, weight| slots[at] = grads[n * step] * factor * weight)?;
        ctx.set_grad(0, result)
    });
    record(backward, &[log_probs], output)
}
