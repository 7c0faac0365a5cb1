//! The result of a backward pass.

use std::borrow::Cow;
use std::fmt::{self, Debug};

use tl_simd::internal::Binary;

use super::graph::leaf_id;
use super::table::Table;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::kernels::cast::{cast, widened};
use crate::kernels::elementwise::combine;
use crate::shape::same;
use crate::tensor::Tensor;

/// The gradient of each leaf that a [`Tensor::backward`] reached.
///
/// Leaves don't store gradients, so there is nothing to reset between steps.
#[derive(Default)]
#[must_use = "gradients are returned, not stored in the leaves"]
pub struct Gradients(pub(super) Table);

impl Gradients {
    /// No gradients: a start for [`accumulate`](Self::accumulate).
    pub fn new() -> Self {
        Self::default()
    }

    /// The gradient of `leaf`, with its shape and dtype.
    ///
    /// `None` if it isn't a leaf, or the differentiated tensor doesn't depend on it.
    pub fn get(&self, leaf: &Tensor) -> Option<&Tensor> {
        self.0.get(leaf_id(leaf)?.0)
    }

    /// The number of leaves that have a gradient.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether no leaf has a gradient.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `other` leaf by leaf, as for a batch taken in parts. After an error, `self` is unchanged.
    pub fn accumulate(&mut self, mut other: Gradients) -> Result<()> {
        let mut sums = Table::default();
        sums.reserve(self.len().max(other.len()))?;
        for (id, grad) in other.0.drain() {
            let sum = match self.0.get(id) {
                Some(total) => add_gradients(grad, Cow::Borrowed(total))?,
                None => grad,
            };
            sums.insert(id, sum)?;
        }
        for (id, total) in self.0.iter() {
            if sums.get(*id).is_none() {
                sums.insert(*id, total.clone())?;
            }
        }
        self.0 = sums;
        Ok(())
    }
}

/// Sums two gradients of one tensor, in place if either is unique.
pub(super) fn add_gradients(a: Tensor, b: Cow<Tensor>) -> Result<Tensor> {
    let dtype = a.dtype();
    if !same(a.shape(), b.shape()) || dtype != b.dtype() {
        let (a, b, other) = (a.shape(), b.shape(), b.dtype());
        bail!(
            Autograd,
            "one leaf has gradients of two forms: {dtype} {a:?} and {other} {b:?}"
        );
    }
    if matches!(dtype, DType::F16 | DType::BF16) {
        return cast(
            &add_gradients(widened(&a)?, Cow::Owned(widened(&b)?))?,
            dtype,
        );
    }
    combine(Binary::Add, Cow::Owned(a), b)
}

impl Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by_key(|(id, _)| id);
        f.write_str("Gradients ")?;
        f.debug_list()
            .entries(entries.iter().map(|(_, grad)| grad))
            .finish()
    }
}
