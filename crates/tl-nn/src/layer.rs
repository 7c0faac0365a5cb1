//! Modules that map a tensor to a tensor.

use tl_tensor::{Result, Rng, Tensor, no_grad};

use crate::fusion::BoundOp;
use crate::module::Module;

/// A module with a forward pass.
pub trait Layer: Module + Send + Sync {
    /// Applies the layer to `x`, recording a graph unless inside [`no_grad`].
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor>;

    /// [`forward`](Self::forward) in evaluation mode, with no graph recorded.
    fn predict(&self, x: &Tensor) -> Result<Tensor> {
        no_grad(|| self.forward(x, &mut Mode::eval()))
    }

    /// The layer as one op, if it is a built-in one that can fuse with its neighbours.
    #[doc(hidden)]
    fn as_bound_op(&self) -> Option<BoundOp<'_>> {
        None
    }
}

impl<L: Layer + ?Sized> Layer for Box<L> {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        (**self).forward(x, mode)
    }

    fn predict(&self, x: &Tensor) -> Result<Tensor> {
        (**self).predict(x)
    }
}

/// Whether a forward pass trains or evaluates, and where its randomness comes from.
///
/// This is independent of [`no_grad`]: evaluation mode still records a graph.
#[derive(Debug)]
pub struct Mode<'a> {
    rng: Option<&'a mut Rng>,
}

impl<'a> Mode<'a> {
    /// Training, with random layers drawing from `rng`.
    pub fn train(rng: &'a mut Rng) -> Self {
        Self { rng: Some(rng) }
    }

    /// Evaluation.
    pub fn eval() -> Self {
        Self { rng: None }
    }

    /// Whether this is a training pass.
    pub fn is_training(&self) -> bool {
        self.rng.is_some()
    }

    /// The random source, which a training pass always has.
    pub fn rng(&mut self) -> Option<&mut Rng> {
        self.rng.as_deref_mut()
    }
}
