//! Arithmetic that writes to its left side.

use tl_simd::internal::Binary;

use super::operand::{Operand, Side};
use crate::autograd::{Link, is_recording};
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::kernels::elementwise::binary_in_place;
use crate::shape::{broadcast_shape, same};
use crate::tensor::Tensor;
use crate::trace::is_traced;

impl Tensor {
    /// `self += other`, returning the error at which the operator would panic.
    ///
    /// `other` must broadcast to this tensor's shape. Storage that is shared is left alone, so no
    /// other tensor changes, and after an error neither does this one.
    ///
    /// Gradients flow through the write, as in PyTorch. Also as there, a leaf can be written to
    /// only inside [`no_grad`](crate::no_grad). It is then a new leaf, to which gradients of its
    /// old values don't apply.
    ///
    /// ```
    /// # use tl_tensor::{Tensor, no_grad};
    /// let mut x = Tensor::from_slice(&[3.0f32], [1])?.requires_grad()?;
    /// let grads = x.square()?.backward()?;
    /// let step = grads.get(&x).unwrap() * 0.25;
    /// no_grad(|| x.sub_(step))?;
    /// assert_eq!(x.to_vec::<f32>()?, [1.5]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn add_(&mut self, other: impl Operand) -> Result<()> {
        self.update(Binary::Add, other.into_side())
    }

    /// `self -= other`, under the rules of [`add_`](Self::add_).
    pub fn sub_(&mut self, other: impl Operand) -> Result<()> {
        self.update(Binary::Sub, other.into_side())
    }

    /// `self *= other`, under the rules of [`add_`](Self::add_).
    pub fn mul_(&mut self, other: impl Operand) -> Result<()> {
        self.update(Binary::Mul, other.into_side())
    }

    /// `self /= other`, under the rules of [`add_`](Self::add_).
    pub fn div_(&mut self, other: impl Operand) -> Result<()> {
        self.update(Binary::Div, other.into_side())
    }

    fn update(&mut self, op: Binary, other: Side) -> Result<()> {
        let name = match op {
            Binary::Add => "add_",
            Binary::Sub => "sub_",
            Binary::Mul => "mul_",
            Binary::Div => "div_",
            _ => op.name(),
        };
        let source = match &other {
            Side::Tensor(other) => Some(&**other),
            Side::Number(_) => None,
        };
        if let Some(source) = source {
            expect_fit(name, source.shape(), self.shape())?;
        }
        if self.records_write(name, source)? {
            *self = self.with(op, other)?;
            return Ok(());
        }
        let is_real = matches!(self.dtype(), DType::F32 | DType::F64);
        if is_real && !source.is_some_and(is_traced) && self.is_writable() {
            let other = other.into_tensor(name, self.dtype())?;
            binary_in_place(op, self, other)?;
        } else {
            self.replace_values(self.with(op, other)?);
        }
        self.link.renew_leaf();
        Ok(())
    }

    /// Whether writing values of `source` to this tensor goes in the graph. Refuses one that can't.
    pub(super) fn records_write(&self, op: &str, source: Option<&Tensor>) -> Result<bool> {
        if !is_recording(&[self, source.unwrap_or(self)]) {
            return self.expect_unrecorded(op).map(|()| false);
        }
        if matches!(self.link, Link::Leaf(_)) {
            bail!(
                Autograd,
                "{op}: can't write to a leaf while recording; do that inside `no_grad`"
            );
        }
        Ok(true)
    }
}

/// Refuses a `source` shape that doesn't broadcast to `target`.
pub(super) fn expect_fit(op: &str, source: &[usize], target: &[usize]) -> Result<()> {
    if !broadcast_shape(op, source, target).is_ok_and(|shape| same(&shape, target)) {
        bail!(
            Shape,
            "{op}: shape {source:?} doesn't broadcast to shape {target:?}"
        );
    }
    Ok(())
}
