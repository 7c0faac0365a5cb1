//! Group norm of small samples, as layer norm whose rows are the groups.
//!
//! Treating each channel of each sample on its own costs more than its few values do. So each value of
//! a sample gets a weight and a bias instead.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Map, MapInput, Unary, unary, unary_backward};

use super::{ChannelNorm, LayerNorm};
use crate::Result;
use crate::parallel::{GRAIN, for_each_part};

impl<T: Float> ChannelNorm<'_, T> {
    /// Whether, as a group norm, it should run as layer norm. Each group must lie in one piece for that.
    pub fn suits_layer_norm(&self) -> bool {
        let [_, outer, channels, inner] = self.shape;
        (outer == 1 || self.group_len == channels)
            && self.sample_len() > 0
            && (outer * inner <= 128 || self.sample_len() <= 4096)
    }

    /// Writes the output, with each sample's own statistics.
    pub fn forward_as_layer_norm(&self, output: &mut [T]) -> Result<()> {
        let (weight, bias) = (self.per_value(self.weight)?, self.per_value(self.bias)?);
        self.layer_norm(weight.as_deref())
            .forward(bias.as_deref(), output);
        if let Some(f) = self.activation {
            for_each_part(output, GRAIN, f.cycles(), |_, part| {
                unary(f, &mut Map::flat([MapInput::Output], part))
            });
        }
        Ok(())
    }

    /// Writes the gradients of the weight, of the bias and of the input.
    pub fn backward_as_layer_norm(
        &self,
        grad: &[T],
        param_grads: [&mut [T]; 2],
        input_grad: &mut [T],
    ) -> Result<()> {
        let (weight, [.., channels, inner]) = (self.per_value(self.weight)?, self.shape);
        let through_activation = self
            .activation
            .map(|f| self.before_activation(f, grad, input_grad.len()))
            .transpose()?;
        let grad = through_activation.as_deref().unwrap_or(grad);
        let mut per_value = Block::new(2 * self.sample_len())?;
        self.layer_norm(weight.as_deref())
            .backward(grad, input_grad, &mut per_value)?;
        for (sums, values) in param_grads
            .into_iter()
            .zip(per_value.chunks(self.sample_len()))
        {
            sums.fill(T::ZERO);
            for values in values.chunks_exact(channels * inner) {
                for (sum, plane) in sums.iter_mut().zip(values.chunks_exact(inner)) {
                    *sum += tl_simd::sum(plane);
                }
            }
        }
        Ok(())
    }

    /// The gradient of the input of `f`, which is computed again for that.
    fn before_activation(&self, f: Unary, grad: &[T], len: usize) -> Result<Block<T>> {
        let (activation, mut values) = (f.derivative_reads_output().then_some(f), Block::new(len)?);
        Self {
            activation,
            ..*self
        }
        .forward_as_layer_norm(&mut values)?;
        for_each_part(&mut values, GRAIN, f.cycles(), |start, part| {
            let grad = MapInput::Slice(&grad[start..][..part.len()]);
            unary_backward(f, &mut Map::flat([grad, MapInput::Output], part));
        });
        Ok(values)
    }

    fn sample_len(&self) -> usize {
        self.shape[1..].iter().product()
    }

    fn layer_norm<'a>(&'a self, weight: Option<&'a [T]>) -> LayerNorm<'a, T> {
        let groups = self.shape[2] / self.group_len;
        LayerNorm {
            input: self.input,
            len: self.sample_len() / groups,
            groups,
            weight,
            eps: self.eps,
            centered: true,
        }
    }

    /// A sample in which each value is that of its channel.
    fn per_value(&self, per_channel: Option<&[T]>) -> Result<Option<Block<T>>> {
        let ([.., channels, inner], Some(per_channel)) = (self.shape, per_channel) else {
            return Ok(None);
        };
        let mut values = Block::new(self.sample_len())?;
        for (plane, &value) in values
            .chunks_exact_mut(inner)
            .zip(per_channel[..channels].iter().cycle())
        {
            plane.fill(value);
        }
        Ok(Some(values))
    }
}
