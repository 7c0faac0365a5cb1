//! Softmax and negative log-likelihood in one pass.

use tl_simd::Float;
use tl_simd::internal::{CrossEntropy, cross_entropy};

use crate::parallel::task_count;

/// Rough costs, for deciding whether to divide the rows among threads.
const CYCLES_PER_ROW: usize = 40;
const CYCLES_PER_LOGIT: usize = 3;

/// Writes the loss of each row of `logits`, and its gradient times `grad_scale` if there is room for
/// that. Returns the sum of the losses.
pub fn softmax_cross_entropy<T: Float>(
    logits: &[T],
    labels: &[i64],
    (smoothing, ignore_index): (f64, i64),
    losses: &mut [T],
    (grads, grad_scale): (Option<&mut [T]>, f64),
) -> f64 {
    let rows = losses.len();
    if rows == 0 {
        return 0.0;
    }
    let classes = logits.len() / rows;
    let settings = CrossEntropy {
        classes,
        ignore_index,
        smoothing,
        grad_scale,
    };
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
            cross_entropy(&settings, logits, labels, losses, grads);
        },
    );
    tl_simd::sum(losses).widened()
}
