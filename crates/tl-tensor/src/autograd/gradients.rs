//! The result of a backward pass.

use std::borrow::Cow;
use std::fmt::{self, Debug};

use half::{bf16, f16};
use hashbrown::HashTable;
use tl_kernels::internal::{GRAIN, for_each_part};
use tl_mem::internal::{InPool, PoolVec};
use tl_simd::internal::Binary;

use super::graph::LeafId;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::kernels::cast::{cast, widened};
use crate::kernels::elementwise::combine;
use crate::shape::same;
use crate::tensor::{Tensor, data_mut, make_writable};

/// The gradient of each leaf that a [`Tensor::backward`] reached.
///
/// Leaves don't store gradients, so there is nothing to reset between steps.
#[derive(Default)]
#[must_use = "gradients are returned, not stored in the leaves"]
pub struct Gradients(HashTable<(u64, Tensor), InPool>);

/// Fibonacci hashing, which spreads evenly spaced ids.
#[inline]
fn hash(id: u64) -> u64 {
    id.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Gradients {
    /// No gradients: a start for [`accumulate`](Self::accumulate).
    pub fn new() -> Self {
        Self::default()
    }

    /// The gradient of `leaf`, with its shape and dtype.
    ///
    /// `None` if it isn't a leaf, or the differentiated tensor doesn't depend on it.
    pub fn get(&self, leaf: &Tensor) -> Option<&Tensor> {
        self.find(LeafId::of(leaf)?.0)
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
    pub fn accumulate(&mut self, other: Gradients) -> Result<()> {
        let mut sums = Self::new();
        sums.reserve(self.len().max(other.len()))?;
        for (id, grad) in other.0 {
            let sum = match self.find(id) {
                Some(total) => add_gradients(grad, Cow::Borrowed(total))?,
                None => grad,
            };
            sums.insert(id, sum)?;
        }
        for (id, total) in &self.0 {
            if sums.find(*id).is_none() {
                sums.insert(*id, total.clone())?;
            }
        }
        *self = sums;
        Ok(())
    }

    /// Multiplies every gradient by a finite `factor`. After an error, `self` is unchanged.
    ///
    /// ```
    /// # use tl_tensor::{DType, Gradients, Tensor};
    /// let weight = Tensor::ones([], DType::F32)?.requires_grad()?;
    /// let mut mean = Gradients::new();
    /// for x in [1.0, 3.0] {
    ///     mean.accumulate((&weight * x).backward()?)?;
    /// }
    /// mean.scale(0.5)?;
    /// assert_eq!(mean.get(&weight).unwrap().item::<f32>()?, 2.0);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn scale(&mut self, factor: f64) -> Result<()> {
        if !factor.is_finite() {
            bail!(
                InvalidArgument,
                "Gradients::scale: expected a finite factor, got {factor}"
            );
        }
        let leaves = PoolVec::collect(self.0.iter().map(|&(id, _)| LeafId(id)))?;
        scale_gradients(self, &leaves, factor)
    }

    #[inline]
    pub(super) fn find(&self, id: u64) -> Option<&Tensor> {
        self.0
            .find(hash(id), |entry| entry.0 == id)
            .map(|(_, grad)| grad)
    }

    /// Applies `f` to the gradient of `leaf`, if it has one.
    fn change(&mut self, leaf: LeafId, f: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        let entry = self.0.find_mut(hash(leaf.0), |entry| entry.0 == leaf.0);
        entry.map_or(Ok(()), |(_, grad)| f(grad))
    }

    #[inline]
    pub(super) fn remove(&mut self, id: u64) -> Option<Tensor> {
        let ((_, grad), _) = self
            .0
            .find_entry(hash(id), |entry| entry.0 == id)
            .ok()?
            .remove();
        Some(grad)
    }

    /// `id` must not have a gradient yet.
    #[inline]
    pub(super) fn insert(&mut self, id: u64, grad: Tensor) -> Result<()> {
        self.reserve(1)?;
        self.0
            .insert_unique(hash(id), (id, grad), |entry| hash(entry.0));
        Ok(())
    }

    #[inline]
    pub(super) fn reserve(&mut self, additional: usize) -> Result<()> {
        Ok(self
            .0
            .try_reserve(additional, |entry| hash(entry.0))
            .map_err(InPool::refusal)?)
    }
}

/// Multiplies the gradients of `leaves` by `factor`: all of them, or none after an error.
pub fn scale_gradients(grads: &mut Gradients, leaves: &[LeafId], factor: f64) -> Result<()> {
    // Every copy is made before any value changes.
    leaves
        .iter()
        .try_for_each(|&leaf| grads.change(leaf, make_writable))?;
    leaves
        .iter()
        .try_for_each(|&leaf| grads.change(leaf, |grad| multiply(grad, factor)))
}

/// Replaces or removes the gradient of `leaf`.
pub fn set_gradient(grads: &mut Gradients, leaf: LeafId, grad: Option<Tensor>) -> Result<()> {
    grads.remove(leaf.0);
    grad.map_or(Ok(()), |grad| grads.insert(leaf.0, grad))
}

fn multiply(grad: &mut Tensor, factor: f64) -> Result<()> {
    // A factor beyond f32's range may still give products within it.
    let narrow = Some(factor as f32).filter(|factor| factor.is_normal());
    let times = move |x: f32| narrow.map_or((f64::from(x) * factor) as f32, |factor| x * factor);
    match grad.dtype() {
        DType::F16 => map_in_place(data_mut(grad)?, move |x: f16| {
            f16::from_f32(times(x.into()))
        }),
        DType::BF16 => map_in_place(data_mut(grad)?, move |x: bf16| {
            bf16::from_f32(times(x.into()))
        }),
        DType::F32 => map_in_place(data_mut(grad)?, times),
        _ => map_in_place(data_mut(grad)?, move |x: f64| x * factor),
    }
    Ok(())
}

fn map_in_place<T: Copy + Send>(values: &mut [T], f: impl Fn(T) -> T + Copy + Sync) {
    for_each_part(values, GRAIN, 1, |_, share| {
        // A copy of its own can't alias the values, which lets the loop be vectorised.
        share.iter_mut().for_each(move |value| *value = f(*value));
    });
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
