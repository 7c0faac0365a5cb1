//! The two kinds of tensor that a model owns.

use std::ops::Deref;
use std::sync::{Mutex, PoisonError};
use std::{fmt, mem};

use tl_mem::internal::without_fork;
use tl_tensor::internal::LeafId;
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use super::{Leaf, LeafMut, Module, Visitor, VisitorMut};
use crate::check;

/// A tensor that is learned. It dereferences to that tensor, a leaf of the graph, and
/// `&param` works in arithmetic.
///
/// Gradients and optimizer state are filed under its identity, which stays the same when the value
/// changes. A clone has a new identity, and shares the storage until either side is changed.
/// So cloning doesn't tie weights. For that, keep one `Param` and use it twice, as in
/// `linear(&x, embedding.weight(), None)`, and see [`StateDict::tie`](crate::StateDict::tie).
///
/// ```
/// use tl_nn::prelude::*;
///
/// let scale = Param::new(Tensor::ones([3], DType::F32)?)?;
/// let copy = scale.clone();
/// let grads = scale.sum_all()?.backward()?;
/// assert!(grads.get(&scale).is_some() && grads.get(&copy).is_none());
/// # Ok::<(), Error>(())
/// ```
pub struct Param {
    id: LeafId,
    /// Contiguous. It is the leaf `id`, or untracked while frozen.
    tensor: Tensor,
}

impl Param {
    /// A parameter that starts as `value`, which must be floating-point. Any graph is left behind.
    pub fn new(value: Tensor) -> Result<Self> {
        let dtype = value.dtype();
        if !dtype.is_floating_point() {
            let message = format_args!("Param::new: expected a floating-point tensor, got {dtype}");
            return Err(Error::new(ErrorKind::DType, message));
        }
        Ok(Self::with_new_id(value.detach().contiguous()?))
    }

    /// Replaces the value with one of the same shape and dtype, and keeps the identity.
    pub fn set(&mut self, value: &Tensor) -> Result<()> {
        check::alike(
            "Param::set",
            ("the parameter", self),
            ("the new value", value),
        )?;
        self.replace(value.detach().contiguous()?);
        Ok(())
    }

    /// Whether [`Module::freeze`] has taken it out of training.
    pub fn is_frozen(&self) -> bool {
        !self.tensor.tracks_grad()
    }

    pub(super) fn set_frozen(&mut self, frozen: bool) {
        self.hold(self.tensor.detach(), frozen);
    }

    pub(crate) fn id(&self) -> LeafId {
        self.id
    }

    /// For updates in place, which must keep the layout and the leaf.
    pub(crate) fn tensor_mut(&mut self) -> &mut Tensor {
        &mut self.tensor
    }

    pub(crate) fn replace(&mut self, contiguous: Tensor) {
        self.hold(contiguous, self.is_frozen());
    }

    fn hold(&mut self, untracked: Tensor, frozen: bool) {
        self.tensor = if frozen {
            untracked
        } else {
            self.id.attach(untracked)
        };
    }

    fn with_new_id(contiguous: Tensor) -> Self {
        let id = LeafId::unique();
        Self {
            id,
            tensor: id.attach(contiguous),
        }
    }
}

impl Deref for Param {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl<'a> From<&'a Param> for Option<&'a Tensor> {
    fn from(param: &'a Param) -> Self {
        Some(param)
    }
}

impl Clone for Param {
    fn clone(&self) -> Self {
        let mut clone = Self::with_new_id(self.tensor.detach());
        clone.set_frozen(self.is_frozen());
        clone
    }
}

impl fmt::Debug for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_frozen() {
            "frozen Param"
        } else {
            "Param"
        };
        summarise(f, kind, self.dtype(), self.shape())
    }
}

impl Module for Param {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.leaf(Leaf::Param(self));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.leaf(LeafMut::Param(self));
    }
}

/// A tensor that is saved with a model but not learned, such as a running mean.
///
/// It can be changed through `&self`, so a forward pass may update it. A clone is independent.
pub struct Buffer {
    value: Mutex<Tensor>,
    /// Whether a state that lacks it can still be loaded.
    pub(super) is_optional: bool,
}

impl Buffer {
    /// A buffer that starts as `value`. Any graph is left behind.
    pub fn new(value: Tensor) -> Self {
        Self {
            value: Mutex::new(value.detach()),
            is_optional: false,
        }
    }

    /// The same buffer, which keeps its value when a state without it is loaded.
    pub(crate) fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }

    /// The present value, which later changes don't affect.
    pub fn get(&self) -> Tensor {
        self.with_value(|value| value.clone())
    }

    /// Replaces the value with one of the same shape and dtype. Any graph is left behind.
    pub fn set(&self, value: &Tensor) -> Result<()> {
        check::alike(
            "Buffer::set",
            ("the buffer", &self.get()),
            ("the new value", value),
        )?;
        // The old value is dropped once the lock is free.
        drop(self.with_value(|old| mem::replace(old, value.detach())));
        Ok(())
    }

    pub(super) fn tensor_mut(&mut self) -> &mut Tensor {
        self.value.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_value<R>(&self, f: impl FnOnce(&mut Tensor) -> R) -> R {
        // The value is only ever replaced whole, so a panic can't leave it half written.
        without_fork(|| f(&mut self.value.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self {
            value: Mutex::new(self.get()),
            is_optional: self.is_optional,
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.get();
        summarise(f, "Buffer", value.dtype(), value.shape())
    }
}

impl Module for Buffer {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.leaf(Leaf::Buffer(self));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.leaf(LeafMut::Buffer(self));
    }
}

/// One line without the values, so that printing a model shows its structure.
fn summarise(f: &mut fmt::Formatter<'_>, kind: &str, dtype: DType, shape: &[usize]) -> fmt::Result {
    write!(f, "{kind}({dtype} {shape:?})")
}
