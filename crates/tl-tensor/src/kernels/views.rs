//! Untracked views of a tensor.

use tl_kernels::internal::{Reduced, Region};

use crate::error::Result;
use crate::tensor::Tensor;

impl Tensor {
    pub(crate) fn part(&self, region: &Region) -> Self {
        self.with_layout(region.of(&self.layout))
    }

    /// A copy if the strides can't express `shape`.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        match self.layout.reshaped(shape) {
            Some(layout) => Ok(self.with_layout(layout)),
            None => self.row_major()?.reshaped(shape),
        }
    }

    /// Gives a reduction's result its final shape, from one with size 1 along `axes`.
    pub(crate) fn squeezed(mut self, axes: &Reduced) -> Self {
        self.layout = axes.squeeze(&self.layout);
        self
    }
}
