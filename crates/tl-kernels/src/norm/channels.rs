//! Batch norm and group norm of a dense array, in any order of dimensions.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Binary, Map, MapInput, Unary, binary, recenter, recenter_plus_product, unary, unary_backward,
};

use super::tiling::{Tile, Tiling};
use crate::Result;

/// An input, and how to normalise it.
///
/// Each group of channels in each set has a mean and a variance. Batch norm has one set, and a
/// group for each channel. Group norm has a set for each sample.
#[derive(Clone, Copy)]
pub struct ChannelNorm<'a, T> {
    /// The values.
    pub input: &'a [T],
    /// How they lie: `[sets, outer, channels, inner]`.
    pub shape: [usize; 4],
    /// The channels in a group; at least 1.
    pub group_len: usize,
    /// The factor of each channel.
    pub weight: Option<&'a [T]>,
    /// The shift of each channel.
    pub bias: Option<&'a [T]>,
    /// What is added to the variance.
    pub eps: f64,
    /// What follows, while each tile is in cache.
    pub activation: Option<Unary>,
}

impl<T: Float> ChannelNorm<'_, T> {
    /// Writes each group's mean and biased variance.
    ///
    /// One pass sums the values and their squares. Where the mean is so far from zero that this costs
    /// the variance over three bits, a second pass sums around the mean.
    pub fn statistics(&self, [mean, variance]: [&mut [T]; 2]) -> Result<()> {
        let (tiling, count) = (Tiling::new(self.shape), self.values_per_group());
        let mut centers = Block::<T>::zeroed(mean.len())?;
        for _ in 0..2 {
            let (spread, mut is_accurate) = (
                self.spread_groups(&tiling, |group| centers[group].widened())?,
                true,
            );
            let sums = tiling.sums(&mut [], 1, &|tile, _, sums| {
                tile.sums(self.input, None, &spread, sums)
            })?;
            for (group, channels) in sums.chunks_exact(self.group_len).enumerate() {
                let [offset, square] =
                    [0, 1].map(|i| channels.iter().map(|sums| sums[i]).sum::<f64>() / count);
                mean[group] = T::narrowed(centers[group].widened() + offset);
                variance[group] = T::narrowed((square - offset * offset).abs());
                if square.is_infinite() || offset * offset > 0.875 * square {
                    (centers[group], is_accurate) = (mean[group], false);
                }
            }
            if is_accurate {
                break;
            }
        }
        Ok(())
    }

    /// Writes the output, laid out as the input is.
    pub fn forward(&self, [mean, variance]: [&[T]; 2], output: &mut [T]) -> Result<()> {
        let tiling = Tiling::new(self.shape);
        let affine = self.affine(&tiling, mean, &self.inverse_deviations(variance)?)?;
        tiling.for_each(output, self.cycles(), &|tile, output| {
            self.normalize(tile, &affine, output);
            if let Some(f) = self.activation {
                unary(f, &mut Map::flat([MapInput::Output], output));
            }
        });
        Ok(())
    }

    /// Writes the gradients of the weight, of the bias and of the input. With `is_own`, the statistics
    /// are the input's own, and pass a gradient back too.
    ///
    /// Without an activation, `input_grad` may be empty. With one, the activation's input is computed again.
    pub fn backward(
        &self,
        ([mean, variance], is_own): ([&[T]; 2], bool),
        grad: &[T],
        param_grads: [&mut [T]; 2],
        input_grad: &mut [T],
    ) -> Result<()> {
        let (tiling, inverse) = (Tiling::new(self.shape), self.inverse_deviations(variance)?);
        let affine = self.affine(&tiling, mean, &inverse)?;
        let [centers, scale, _] = &affine;
        let sums = tiling.sums(input_grad, self.cycles(), &|tile, result, sums| {
            let Some(f) = self.activation else {
                return tile.sums(self.input, Some(&grad[tile.values.clone()]), centers, sums);
            };
            self.normalize(tile, &affine, result);
            // ReLU's input has the sign of its output.
            if f.derivative_reads_output() && f != Unary::Relu {
                unary(f, &mut Map::flat([MapInput::Output], result));
            }
            unary_backward(f, &mut Map::flat([tile.of(grad), MapInput::Output], result));
            tile.sums(self.input, Some(result), centers, sums);
        })?;
        self.write_param_grads(&sums, &inverse, param_grads);
        if input_grad.is_empty() {
            return Ok(());
        }

        let grad_of = |tile: &Tile| self.activation.map_or(tile.of(grad), |_| MapInput::Output);
        if !is_own {
            tiling.for_each(input_grad, 1, &|tile, output| {
                let operands = [grad_of(tile), tile.per_line(scale)];
                binary(
                    Binary::Mul,
                    &mut Map {
                        operands,
                        cols: tile.cols,
                        output,
                    },
                );
            });
            return Ok(());
        }
        let [shift, slope] = self.through_statistics(&tiling, &sums, &inverse)?;
        tiling.for_each(input_grad, 2, &|tile, output| {
            let [center, slope, shift, scale] =
                [centers, &slope, &shift, scale].map(|values| tile.per_line(values));
            let operands = [
                tile.of(self.input),
                center,
                slope,
                shift,
                grad_of(tile),
                scale,
            ];
            recenter_plus_product(&mut Map {
                operands,
                cols: tile.cols,
                output,
            });
        });
        Ok(())
    }

    fn write_param_grads(
        &self,
        sums: &[[f64; 2]],
        inverse: &[f64],
        [weight_grad, bias_grad]: [&mut [T]; 2],
    ) {
        let [sets, _, channels, _] = self.shape;
        // No values have a variance of NaN, but no gradient.
        let sets = if self.values_per_group() == 0.0 {
            0
        } else {
            sets
        };
        for channel in 0..channels {
            let (mut for_weight, mut for_bias) = (0.0, 0.0);
            for set in 0..sets {
                let [sum, moment] = sums[set * channels + channel];
                for_weight += moment * inverse[self.group(set, channel)];
                for_bias += sum;
            }
            (weight_grad[channel], bias_grad[channel]) =
                (T::narrowed(for_weight), T::narrowed(for_bias));
        }
    }

    /// The gradient that reaches `x` through the statistics is `shift + slope · (x − mean)`.
    fn through_statistics(
        &self,
        tiling: &Tiling,
        sums: &[[f64; 2]],
        inverse: &[f64],
    ) -> Result<[Block<T>; 2]> {
        let mut lines = Block::<[f64; 2]>::new(inverse.len())?;
        let mut channels = (0..self.shape[2]).cycle();
        for ((line, sums), &inverse) in lines
            .iter_mut()
            .zip(sums.chunks_exact(self.group_len))
            .zip(inverse)
        {
            let (mut sum, mut moment) = (0.0, 0.0);
            for (sums, channel) in sums.iter().zip(&mut channels) {
                sum += sums[0] * self.weight_of(channel);
                moment += sums[1] * self.weight_of(channel);
            }
            let share = -inverse / self.values_per_group();
            *line = [share * sum, share * moment * inverse * inverse];
        }
        Ok([
            self.spread_groups(tiling, |group| lines[group][0])?,
            self.spread_groups(tiling, |group| lines[group][1])?,
        ])
    }

    /// Each line's center, scale and shift.
    fn affine(&self, tiling: &Tiling, mean: &[T], inverse: &[f64]) -> Result<[Block<T>; 3]> {
        Ok([
            self.spread_groups(tiling, |group| mean[group].widened())?,
            tiling.spread(|set, channel| {
                inverse[self.group(set, channel)] * self.weight_of(channel)
            })?,
            tiling.spread(|_, channel| self.bias.map_or(0.0, |bias| bias[channel].widened()))?,
        ])
    }

    fn normalize(&self, tile: &Tile, affine: &[Block<T>; 3], output: &mut [T]) {
        let [center, scale, shift] = affine.each_ref().map(|values| tile.per_line(values));
        let operands = [tile.of(self.input), center, scale, shift];
        recenter(&mut Map {
            operands,
            cols: tile.cols,
            output,
        });
    }

    fn inverse_deviations(&self, variance: &[T]) -> Result<Block<f64>> {
        let mut inverse = Block::new(self.shape[0] * self.shape[2] / self.group_len)?;
        for (inverse, variance) in inverse.iter_mut().zip(variance) {
            *inverse = 1.0 / (variance.widened() + self.eps).sqrt();
        }
        Ok(inverse)
    }

    fn spread_groups(&self, tiling: &Tiling, value: impl Fn(usize) -> f64) -> Result<Block<T>> {
        tiling.spread(|set, channel| value(self.group(set, channel)))
    }

    fn group(&self, set: usize, channel: usize) -> usize {
        (set * self.shape[2] + channel) / self.group_len
    }

    fn weight_of(&self, channel: usize) -> f64 {
        self.weight.map_or(1.0, |weight| weight[channel].widened())
    }

    fn values_per_group(&self) -> f64 {
        (self.shape[1] * self.group_len * self.shape[3]) as f64
    }

    fn cycles(&self) -> usize {
        1 + self.activation.map_or(0, Unary::cycles)
    }
}
