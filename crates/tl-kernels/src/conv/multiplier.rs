//! The gradients of a depthwise convolution that makes several channels out of each.
//!
//! With each input channel repeated that many times it is a plain depthwise one, which fills the lanes.

use tl_mem::Block;
use tl_simd::Float;

use super::Conv;
use crate::Result;
use crate::parallel::for_each_part;
use crate::view::View;

/// With more outputs for each input, those fill the lanes well enough.
const MOST_REPEATS: usize = 4;

impl Conv {
    /// The depthwise convolution of the repeated channels, if this one has a small multiplier.
    pub(super) fn with_repeated_channels(&self) -> Option<Self> {
        let has_multiplier = self.groups > 1 && self.group_inputs() == 1;
        (has_multiplier && (2..=MOST_REPEATS).contains(&self.group_outputs())).then_some(Self {
            in_channels: self.out_channels,
            groups: self.out_channels,
            ..*self
        })
    }

    /// The channels-last `images` with each channel repeated.
    pub(super) fn repeat_channels<T: Float>(&self, images: &[T]) -> Result<Block<T>> {
        fn repeat<T: Copy, const N: usize>(from: &[T], to: &mut [T]) {
            let copies = to.as_chunks_mut::<N>().0.iter_mut().zip(from);
            copies.for_each(|(to, &value)| *to = [value; N]);
        }
        let repeats = self.group_outputs();
        let repeat = [repeat::<T, 2>, repeat::<T, 3>, repeat::<T, MOST_REPEATS>][repeats - 2];
        let mut repeated = Block::new(self.input_shape().iter().product::<usize>() * repeats)?;
        for_each_part(&mut repeated, repeats, 1, |start, part| {
            repeat(&images[start / repeats..], part)
        });
        Ok(repeated)
    }

    /// Writes the input's gradient, as the sum of those of the `depthwise` one's repeats.
    pub(super) fn sum_repeats_grad<T: Float>(
        &self,
        depthwise: &Self,
        [weight, output_grad]: [View<'_, T>; 2],
        grad: &mut [T],
    ) -> Result<()> {
        fn add<T: Float, const N: usize>(from: &[T], to: &mut [T]) {
            for (sum, terms) in to.iter_mut().zip(from.as_chunks::<N>().0) {
                *sum = terms[1..].iter().fold(terms[0], |sum, &term| sum + term);
            }
        }
        let repeats = self.group_outputs();
        let add = [add::<T, 2>, add::<T, 3>, add::<T, MOST_REPEATS>][repeats - 2];
        let mut repeated = Block::new(grad.len() * repeats)?;
        depthwise.input_grad(weight, output_grad, &mut repeated)?;
        for_each_part(grad, 1, repeats, |start, part| {
            add(&repeated[start * repeats..], part)
        });
        Ok(())
    }
}
