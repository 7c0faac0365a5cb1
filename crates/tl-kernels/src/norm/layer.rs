//! Layer norm and RMS norm of contiguous rows.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal as simd;

use crate::Result;
use crate::parallel::{for_each_part, task_count};
use crate::reduce::column_sums;

/// An input, and how to normalise it.
#[derive(Clone, Copy)]
pub struct LayerNorm<'a, T> {
    /// The rows.
    pub input: &'a [T],
    /// The length of a row.
    pub len: usize,
    /// How many consecutive rows have a weight and a bias of their own: group norm's groups, or 1.
    pub groups: usize,
    /// The factor of each column of those rows.
    pub weight: Option<&'a [T]>,
    /// What is added to the variance.
    pub eps: f64,
    /// Whether the mean is subtracted. If not, this is RMS norm.
    pub centered: bool,
}

impl<T: Float> LayerNorm<'_, T> {
    /// Writes the normalised rows.
    pub fn forward(&self, bias: Option<&[T]>, output: &mut [T]) {
        for_each_part(output, self.len * self.groups, 4, |start, part| {
            simd::layer_norm(&self.rows_from(start), bias, part)
        });
    }

    /// Writes the input's gradient. Unless `param_grads` is empty, the weight's and then the bias's go there.
    pub fn backward(&self, grad: &[T], input_grad: &mut [T], param_grads: &mut [T]) -> Result<()> {
        // The rows that take turns with the parameters count as one here.
        let (len, sums_each) = (self.len * self.groups, param_grads.len());
        let rows = input_grad.len() / len.max(1);
        // The parameters' gradients are summed in blocks of rows that depend on the shape alone.
        let block = (rows / 16).clamp(8, 128);
        let blocks = rows.div_ceil(block);
        let mut partials = Block::<T>::new(blocks * sums_each)?;
        let share = blocks
            .div_ceil(task_count(input_grad.len().saturating_mul(3)))
            .max(1);
        let mut all_sums = partials.chunks_mut((share * sums_each).max(1));
        let parts = input_grad
            .chunks_mut((share * block * len).max(1))
            .enumerate();
        let parts = parts.map(|(task, part)| (task, part, all_sums.next().unwrap_or_default()));
        tl_par::for_each(parts, |(task, part, sums)| {
            for (i, result) in part.chunks_mut(block * len).enumerate() {
                let start = (task * share + i) * block * len;
                simd::layer_norm_backward(
                    &self.rows_from(start),
                    &grad[start..],
                    result,
                    &mut sums[i * sums_each..][..sums_each],
                );
            }
        });
        column_sums(&partials, blocks, param_grads)
    }

    /// The rows from value `start` on.
    fn rows_from(&self, start: usize) -> simd::LayerNorm<'_, T> {
        let Self {
            input,
            len,
            groups,
            weight,
            eps,
            centered,
        } = *self;
        simd::LayerNorm {
            input: &input[start..],
            len,
            groups,
            weight,
            eps,
            centered,
        }
    }
}
