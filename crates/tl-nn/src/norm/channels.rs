//! Sums over everything but the channels, which are dimension 1, in any memory order.

use tl_mem::Block;
use tl_par::internal::task_count;
use tl_simd::internal::{centered_column_sums, centered_sums};
use tl_tensor::internal::{Real, Shape, data, data_mut, dim_order, in_order, uninit};
use tl_tensor::{Result, Tensor};

/// The fewest rows, and about the fewest values, in one partial sum when channels are innermost.
const BLOCK_ROWS: usize = 32;
const BLOCK_VALUES: usize = 4096;

/// A dense tensor, whose memory is `[outer, count, inner]`.
#[derive(Clone)]
pub(super) struct Channels {
    pub values: Tensor,
    order: Shape,
    pub count: usize,
    inner: usize,
}

impl Channels {
    pub fn new(input: &Tensor) -> Result<Self> {
        let (order, shape) = (dim_order(input), input.shape());
        let inside = order.iter().rev().take_while(|&&dim| dim != 1);
        Ok(Self {
            values: in_order(input, &order)?,
            count: shape[1],
            inner: inside.map(|&dim| shape[dim]).product(),
            order,
        })
    }

    /// The number of values in each channel.
    pub fn samples(&self) -> usize {
        self.values.numel() / self.count.max(1)
    }

    /// `value(channel)` of each channel, in a shape that broadcasts to the values.
    pub fn tabulate<T: Real>(&self, value: impl Fn(usize) -> f64) -> Result<Tensor> {
        let shape = [self.count, 1, 1, 1, 1];
        let mut table = uninit(&shape[..self.values.ndim() - 1], T::DTYPE)?;
        for (channel, slot) in data_mut::<T>(&mut table)?.iter_mut().enumerate() {
            *slot = T::narrowed(value(channel));
        }
        Ok(table)
    }

    /// `other`, of the same shape, laid out as the values are.
    pub fn alike(&self, other: &Tensor) -> Result<Tensor> {
        in_order(other, &self.order)
    }

    /// Each channel's `[Σ u, Σ u (x − center)]`, where `u` is `weights`, which lie [alike](Self::alike),
    /// or else `x − center`. The partial sums depend on the shape alone.
    pub fn sums<T: Real>(
        &self,
        weights: Option<&Tensor>,
        centers: &Tensor,
    ) -> Result<Block<[f64; 2]>> {
        let (len, count) = (self.values.numel(), self.count);
        let mut totals = Block::<[f64; 2]>::zeroed(count)?;
        if len == 0 {
            return Ok(totals);
        }
        let (x, centers) = (
            &data::<T>(&self.values)?[..len],
            &data::<T>(centers)?[..count],
        );
        let weights = weights.map(data::<T>).transpose()?;
        let (block, sums_each) = match self.inner {
            1 => (
                BLOCK_ROWS.max(BLOCK_VALUES / count).min(256) * count,
                2 * count,
            ),
            inner => (inner, 2),
        };
        let blocks = len.div_ceil(block);
        let mut partials = Block::<T>::new(blocks * sums_each)?;
        let share = blocks.div_ceil(task_count(len / 2 + 20 * blocks));
        tl_par::for_each(
            partials.chunks_mut(share * sums_each).enumerate(),
            |(task, partials)| {
                let mut channel = task * share % count;
                for (index, sums) in (task * share..).zip(partials.chunks_exact_mut(sums_each)) {
                    let part = index * block..len.min((index + 1) * block);
                    let (x, weights) = (&x[part.clone()], weights.map(|weights| &weights[part]));
                    match self.inner {
                        1 => centered_column_sums(x, weights, centers, sums),
                        _ => sums.copy_from_slice(&centered_sums(x, weights, centers[channel])),
                    }
                    channel = if channel + 1 < count { channel + 1 } else { 0 };
                }
            },
        );
        // How far apart a row of partial sums has its channels, and a channel's two sums.
        let (apart, second) = if self.inner == 1 { (1, count) } else { (2, 1) };
        for row in partials.chunks_exact(2 * count) {
            for (channel, total) in totals.iter_mut().enumerate() {
                total[0] += row[channel * apart].widened();
                total[1] += row[channel * apart + second].widened();
            }
        }
        Ok(totals)
    }
}
