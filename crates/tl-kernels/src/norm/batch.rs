//! Batch norm of a dense array, in any order of dimensions.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Binary, binary, centered_column_sums, centered_sums, recenter, recenter_plus_product,
};

use crate::Result;
use crate::elementwise::broadcast_map;
use crate::parallel::for_each_part;
use crate::walk::Walk;

/// The fewest rows, and about the fewest values, in one partial sum when channels are innermost.
const BLOCK_ROWS: usize = 32;
const BLOCK_VALUES: usize = 4096;

/// An input, and how to normalise it. Arrays for the channels have one value each.
#[derive(Clone, Copy)]
pub struct BatchNorm<'a, T> {
    /// Exactly the input's values, which lie as `[outer, channels, inner]`.
    pub input: &'a [T],
    /// The number of channels.
    pub channels: usize,
    /// The values from one channel to the next.
    pub inner: usize,
    /// The factor of each channel.
    pub weight: Option<&'a [T]>,
    /// What is added to the variance.
    pub eps: f64,
}

impl<T: Float> BatchNorm<'_, T> {
    /// Writes each channel's mean and biased variance. The second pass also corrects the first one's mean.
    pub fn statistics(&self, [mean, variance]: [&mut [T]; 2]) -> Result<()> {
        let samples = self.samples();
        let sums = self.sums(None, &Block::zeroed(self.channels)?)?;
        let centers = self.per_channel(|c| sums[c][0] / samples)?;
        for (c, &[sum, squares]) in self.sums(None, &centers)?.iter().enumerate() {
            let offset = sum / samples;
            mean[c] = T::narrowed(centers[c].widened() + offset);
            variance[c] = T::narrowed((squares / samples - offset.powi(2)).abs());
        }
        Ok(())
    }

    /// Writes the output, laid out as the input is.
    pub fn forward(
        &self,
        [mean, variance]: [&[T]; 2],
        bias: Option<&[T]>,
        output: &mut [T],
    ) -> Result<()> {
        let [_, scale] = self.factors(variance)?;
        let shift = self.per_channel(|c| bias.map_or(0.0, |bias| bias[c].widened()))?;
        let inputs = [self.input, mean, &scale, &shift].map(Some);
        broadcast_map(
            &self.walk([true, false, false, false]),
            inputs,
            output,
            1,
            &recenter,
        );
        Ok(())
    }

    /// Writes the gradients of the weight, of the bias and, if asked, of the input. With `is_own`, the
    /// statistics are the input's own, and pass a gradient back too.
    pub fn backward(
        &self,
        ([mean, variance], is_own): ([&[T]; 2], bool),
        grad: &[T],
        [weight_grad, bias_grad]: [&mut [T]; 2],
        input_grad: Option<&mut [T]>,
    ) -> Result<()> {
        let ([inverse, scale], sums, samples) = (
            self.factors(variance)?,
            self.sums(Some(grad), mean)?,
            self.samples(),
        );
        let for_weight = |c: usize| {
            if samples == 0.0 {
                0.0
            } else {
                sums[c][1] * inverse[c].widened()
            }
        };
        for c in 0..self.channels {
            (weight_grad[c], bias_grad[c]) = (T::narrowed(for_weight(c)), T::narrowed(sums[c][0]));
        }
        match input_grad {
            None => {}
            Some(result) if !is_own => {
                let inputs = [grad, &scale].map(Some);
                broadcast_map(&self.walk([true, false]), inputs, result, 1, &|map| {
                    binary(Binary::Mul, map)
                });
            }
            Some(result) => {
                let share = |c: usize| -scale[c].widened() / samples;
                let slope =
                    self.per_channel(|c| share(c) * for_weight(c) * inverse[c].widened())?;
                let shift = self.per_channel(|c| share(c) * sums[c][0])?;
                let inputs = [self.input, mean, &slope, &shift, grad, &scale].map(Some);
                let walk = self.walk([true, false, false, false, true, false]);
                broadcast_map(&walk, inputs, result, 2, &recenter_plus_product);
            }
        }
        Ok(())
    }

    /// The number of values in each channel.
    fn samples(&self) -> f64 {
        (self.input.len() / self.channels.max(1)) as f64
    }

    fn per_channel(&self, value: impl Fn(usize) -> f64) -> Result<Block<T>> {
        let mut values = Block::new(self.channels)?;
        values
            .iter_mut()
            .enumerate()
            .for_each(|(c, slot)| *slot = T::narrowed(value(c)));
        Ok(values)
    }

    /// One over each channel's deviation, and that times its weight.
    fn factors(&self, variance: &[T]) -> Result<[Block<T>; 2]> {
        let inverse = self.per_channel(|c| 1.0 / (variance[c].widened() + self.eps).sqrt())?;
        let scale = self.per_channel(|c| {
            (inverse[c] * self.weight.map_or(T::ONE, |weight| weight[c])).widened()
        })?;
        Ok([inverse, scale])
    }

    /// Steps through arrays that are like the input, or else have a value per channel.
    fn walk<const N: usize>(&self, is_like_input: [bool; N]) -> Walk<N> {
        let strides = |full: usize, per_channel: usize| {
            is_like_input.map(|is| if is { full } else { per_channel })
        };
        let row = self.channels * self.inner;
        Walk::new([
            (self.input.len() / row.max(1), strides(row, 0)),
            (self.channels, strides(self.inner, 1)),
            (self.inner, strides(1, 0)),
        ])
    }

    /// Each channel's `[Σ u, Σ u (x − center)]`, where `u` is `weights`, or else `x − center`.
    /// The partial sums depend on the shape alone.
    fn sums(&self, weights: Option<&[T]>, centers: &[T]) -> Result<Block<[f64; 2]>> {
        let (len, channels) = (self.input.len(), self.channels);
        let mut totals = Block::<[f64; 2]>::zeroed(channels)?;
        if len == 0 {
            return Ok(totals);
        }
        let (block, sums_each) = match self.inner {
            1 => (
                BLOCK_ROWS.max(BLOCK_VALUES / channels).min(256) * channels,
                2 * channels,
            ),
            inner => (inner, 2),
        };
        let mut partials = Block::<T>::new(len.div_ceil(block) * sums_each)?;
        let cycles = (block.min(len) / 2 + 20).div_ceil(sums_each);
        for_each_part(&mut partials, sums_each, cycles, |start, partials| {
            let mut channel = start / sums_each % channels;
            for (index, sums) in (start / sums_each..).zip(partials.chunks_exact_mut(sums_each)) {
                let part = index * block..len.min((index + 1) * block);
                let (x, weights) = (
                    &self.input[part.clone()],
                    weights.map(|weights| &weights[part]),
                );
                match self.inner {
                    1 => centered_column_sums(x, weights, &centers[..channels], sums),
                    _ => sums.copy_from_slice(&centered_sums(x, weights, centers[channel])),
                }
                channel = if channel + 1 < channels {
                    channel + 1
                } else {
                    0
                };
            }
        });
        // The distance between channels in a row of partial sums, and between a channel's two sums.
        let (apart, second) = if self.inner == 1 {
            (1, channels)
        } else {
            (2, 1)
        };
        for row in partials.chunks_exact(2 * channels) {
            for (channel, total) in totals.iter_mut().enumerate() {
                total[0] += row[channel * apart].widened();
                total[1] += row[channel * apart + second].widened();
            }
        }
        Ok(totals)
    }
}
