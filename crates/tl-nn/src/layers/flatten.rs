//! The flattening layer.

use tl_tensor::{Result, Tensor};

use crate::{Layer, Mode, impl_module};

/// Merges every dimension after the batch into one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Flatten {
    pub(crate) start_dim: isize,
}

impl_module!(Flatten { start_dim });

impl Flatten {
    /// Turns `[batch, ..]` into `[batch, features]`.
    pub fn new() -> Self {
        Self { start_dim: 1 }
    }

    /// The first dimension to merge; a negative one counts from the end. Default: 1.
    pub fn start_dim(self, start_dim: isize) -> Self {
        Self { start_dim }
    }
}

impl Default for Flatten {
    fn default() -> Self {
        Self::new()
    }
}

impl Layer for Flatten {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.flatten(self.start_dim)
    }
}
