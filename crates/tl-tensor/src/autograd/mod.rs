//! Define-by-run differentiation.
//!
//! Leaves and nodes draw their ids from one counter, so a node's id exceeds those of all its inputs,
//! and visiting nodes by falling id is a valid order for backward.

mod apply;
mod backward;
mod context;
mod custom;
mod grad;
mod gradients;
mod graph;
mod pass;
mod queue;

use std::cell::Cell;

pub use apply::{Forward, Input, Kernel, OpTable, adjoint, is_recording};
pub use context::Backward;
pub(crate) use custom::without_derivative;
pub use custom::{BackwardContext, CustomOp, ForwardContext};
pub use grad::{grad, grad_with};
pub use gradients::{Gradients, scale_gradients, set_gradient};
pub use graph::LeafId;
pub(crate) use graph::{Link, Role};

use crate::error::{Result, bail};
use crate::tensor::Tensor;

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `f` without recording a graph on this thread: nothing that it computes tracks gradients.
pub fn no_grad<R>(f: impl FnOnce() -> R) -> R {
    with_mode(false, f)
}

/// Runs `f` with recording on, even inside [`no_grad`].
pub fn with_recording<R>(f: impl FnOnce() -> R) -> R {
    with_mode(true, f)
}

fn with_mode<R>(recording: bool, f: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDING.set(self.0);
        }
    }

    let _restore = Restore(RECORDING.replace(recording));
    f()
}

impl Tensor {
    /// Makes this floating-point tensor a leaf, whose gradient [`backward`](Self::backward) computes.
    ///
    /// Clones of a leaf are the same leaf. A tensor computed from a leaf must be
    /// [detached](Self::detach) before it can become one.
    pub fn requires_grad(self) -> Result<Tensor> {
        if let Some(producer) = self.link.producer_name() {
            bail!(
                Autograd,
                "requires_grad: the recorded result of `{producer}` can't be a leaf; call `detach` first"
            );
        }
        if !self.dtype().is_floating_point() {
            bail!(
                DType,
                "requires_grad: expected a floating-point tensor, got {}",
                self.dtype()
            );
        }
        Ok(if self.tracks_grad() {
            self
        } else {
            LeafId::unique().attach(self)
        })
    }

    /// Whether this is a leaf or was computed from one: PyTorch's `requires_grad` attribute.
    #[inline]
    pub fn tracks_grad(&self) -> bool {
        !matches!(self.link, Link::None)
    }

    /// The same values and storage, through which no gradient flows.
    #[inline]
    pub fn detach(&self) -> Tensor {
        self.with_layout(self.layout)
    }
}
