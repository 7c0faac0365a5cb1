//! Batch norm and group norm of a dense array, in any order of dimensions.

use std::ops::Range;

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
        if let [sets, 1, channels, inner] = self.shape
            && self.group_len > 1
        {
            // A group's values are adjacent, so it can count as one channel.
            let shape = [sets, 1, channels / self.group_len, self.group_len * inner];
            return Self {
                shape,
                group_len: 1,
                ..*self
            }
            .statistics([mean, variance]);
        }
        let (tiling, count) = (Tiling::new(self.shape), self.values_per_group());
        let mut centers = Block::<T>::zeroed(mean.len())?;
        for _ in 0..2 {
            let (spread, mut is_accurate) =
                (self.spread_groups(&tiling, |group| centers[group])?, true);
            let sums = tiling.sums(&mut [], 1, &|tile, _, sums| {
                tile.sums(self.input, None, &spread, sums)
            })?;
            for group in 0..mean.len() {
                let [offset, square] = sums.each_ref().map(|sums| {
                    sums[group * self.group_len..][..self.group_len]
                        .iter()
                        .sum::<f64>()
                        / count
                });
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
    /// Without an activation, `input_grad` may be empty, or hold the output's gradient in place of `grad`.
    /// With one, the activation's input is computed again.
    pub fn backward(
        &self,
        ([mean, variance], is_own): ([&[T]; 2], bool),
        grad: Option<&[T]>,
        param_grads: [&mut [T]; 2],
        input_grad: &mut [T],
    ) -> Result<()> {
        let (tiling, inverse) = (Tiling::new(self.shape), self.inverse_deviations(variance)?);
        let affine = self.affine(&tiling, mean, &inverse)?;
        let [centers, scale, _] = &affine;
        let sums = tiling.sums(input_grad, self.cycles(), &|tile, result, sums| {
            let grad = grad.map(|grad| &grad[tile.values.clone()]);
            let (Some(f), Some(grad)) = (self.activation, grad) else {
                return tile.sums(self.input, grad.or(Some(result)), centers, sums);
            };
            self.normalize(tile, &affine, result);
            // ReLU's input has the sign of its output.
            if f.derivative_reads_output() && f != Unary::Relu {
                unary(f, &mut Map::flat([MapInput::Output], result));
            }
            unary_backward(
                f,
                &mut Map::flat([MapInput::Slice(grad), MapInput::Output], result),
            );
            tile.sums(self.input, Some(result), centers, sums);
        })?;
        self.write_param_grads(&sums, &inverse, param_grads)?;
        if input_grad.is_empty() {
            return Ok(());
        }

        let grad = grad.filter(|_| self.activation.is_none());
        let grad_of = |tile: &Tile| grad.map_or(MapInput::Output, |grad| tile.of(grad));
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
        [sums, moments]: &[Block<f64>; 2],
        inverse: &[f64],
        [weight_grad, bias_grad]: [&mut [T]; 2],
    ) -> Result<()> {
        let mut totals = Block::<[f64; 2]>::zeroed(self.shape[2])?;
        // No values have a variance of NaN, but no gradient.
        let inverse = if self.values_per_group() == 0.0 {
            &[]
        } else {
            inverse
        };
        for ((all, own), inverse) in self.groups().zip(inverse) {
            for ((total, sum), moment) in totals[own]
                .iter_mut()
                .zip(&sums[all.clone()])
                .zip(&moments[all])
            {
                *total = [total[0] + moment * inverse, total[1] + sum];
            }
        }
        for (channel, total) in totals.iter().enumerate() {
            [weight_grad[channel], bias_grad[channel]] = total.map(T::narrowed);
        }
        Ok(())
    }

    /// The gradient that reaches `x` through the statistics is `shift + slope · (x − mean)`.
    fn through_statistics(
        &self,
        tiling: &Tiling,
        [sums, moments]: &[Block<f64>; 2],
        inverse: &[f64],
    ) -> Result<[Block<T>; 2]> {
        let mut terms = Block::<[T; 2]>::new(inverse.len())?;
        for (((all, own), terms), inverse) in self.groups().zip(&mut *terms).zip(inverse) {
            let (mut sum, mut moment) = (0.0, 0.0);
            for (index, channel) in all.zip(own) {
                let weight = self.weight.map_or(1.0, |weight| weight[channel].widened());
                sum += sums[index] * weight;
                moment += moments[index] * weight;
            }
            let share = -inverse / self.values_per_group();
            *terms = [share * sum, share * moment * inverse * inverse].map(T::narrowed);
        }
        Ok([
            self.spread_groups(tiling, |group| terms[group][0])?,
            self.spread_groups(tiling, |group| terms[group][1])?,
        ])
    }

    /// Each line's center, scale and shift.
    fn affine(&self, tiling: &Tiling, mean: &[T], inverse: &[f64]) -> Result<[Block<T>; 3]> {
        let scale = tiling.spread(&|set, scale| {
            self.fill_groups(set, scale, |group| T::narrowed(inverse[group]));
            let weights = scale.iter_mut().zip(self.weight.unwrap_or_default());
            weights.for_each(|(scale, &weight)| *scale *= weight);
        })?;
        let shift = tiling.spread(&|_, shift| match self.bias {
            Some(bias) => shift.copy_from_slice(&bias[..shift.len()]),
            None => shift.fill(T::ZERO),
        })?;
        Ok([
            self.spread_groups(tiling, |group| mean[group])?,
            scale,
            shift,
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

    fn spread_groups(&self, tiling: &Tiling, value: impl Fn(usize) -> T) -> Result<Block<T>> {
        tiling.spread(&|set, channels| self.fill_groups(set, channels, &value))
    }

    /// Gives each channel of a set the `value` of its group.
    fn fill_groups(&self, set: usize, channels: &mut [T], value: impl Fn(usize) -> T) {
        let first = set * channels.len() / self.group_len;
        for (group, channels) in (first..).zip(channels.chunks_exact_mut(self.group_len)) {
            channels.fill(value(group));
        }
    }

    /// Each group's channels, counted through all sets, and within its own.
    fn groups(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let ([sets, _, channels, _], len) = (self.shape, self.group_len);
        (0..sets).flat_map(move |set| {
            let starts = (0..channels)
                .step_by(len)
                .map(move |own| (set * channels + own, own));
            starts.map(move |(all, own)| (all..all + len, own..own + len))
        })
    }

    fn values_per_group(&self) -> f64 {
        (self.shape[1] * self.group_len * self.shape[3]) as f64
    }

    fn cycles(&self) -> usize {
        1 + self.activation.map_or(0, Unary::cycles)
    }
}
