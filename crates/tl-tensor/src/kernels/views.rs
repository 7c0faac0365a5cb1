//! Untracked views of a tensor.

use tl_kernels::internal::{Layout, Reduced, Region};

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

    /// Two or more `parts` joined along `dim` as a view, if all are there and lie as if split from one.
    pub(crate) fn rejoined(parts: &[Option<Self>], dim: usize) -> Option<Self> {
        let [Some(first), Some(second), ..] = parts else {
            return None;
        };
        let distance = second.layout.offset().checked_sub(first.layout.offset())?;
        let step = distance.checked_div(first.shape()[dim])?;
        let mut len = 0;
        for part in parts {
            let part = part.as_ref().filter(|part| part.shares_storage(first))?;
            let stride = |d: usize| if d == dim { step } else { first.strides()[d] };
            let mut dims = part.layout.dims().enumerate();
            let is_in_place = part.layout.offset() == first.layout.offset() + len * step
                && dims.all(|(d, (size, own))| size == 1 || own == stride(d));
            len += is_in_place.then_some(part.shape()[dim])?;
        }
        let dims = first.layout.dims().enumerate();
        let dims = dims.map(|(d, own)| if d == dim { (len, step) } else { own });
        Some(first.with_layout(Layout::from_dims(first.layout.offset(), dims)))
    }

    /// Gives a reduction's result its final shape, from one with size 1 along `axes`.
    pub(crate) fn squeezed(mut self, axes: &Reduced) -> Self {
        self.layout = axes.squeeze(&self.layout);
        self
    }
}
