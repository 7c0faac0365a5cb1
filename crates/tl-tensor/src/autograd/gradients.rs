//! The result of a backward pass.

use std::borrow::Cow;
use std::fmt::{self, Debug};

use half::{bf16, f16};
use tl_mem::internal::PoolVec;
use tl_simd::internal::Binary;

use super::graph::{LeafId, leaf_id};
use super::table::Table;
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
        let mut leaves = PoolVec::with_capacity(self.len())?;
        self.0
            .iter()
            .try_for_each(|&(id, _)| leaves.push(LeafId(id)))?;
        scale_gradients(self, &leaves, factor)
    }

    fn change(&mut self, leaf: LeafId, f: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        let Some(mut grad) = self.0.remove(leaf.0) else {
            return Ok(());
        };
        let outcome = f(&mut grad);
        // This takes the room that the removal left, so it can't fail.
        self.0.insert(leaf.0, grad)?;
        outcome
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
    grads.0.remove(leaf.0);
    grad.map_or(Ok(()), |grad| grads.0.insert(leaf.0, grad))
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
    // Shares end on cache lines.
    let tasks = tl_par::internal::task_count(values.len() / 2);
    let share = values.len().div_ceil(tasks).max(1).next_multiple_of(64);
    tl_par::for_each(values.chunks_mut(share), |share| {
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
