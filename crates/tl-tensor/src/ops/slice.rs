//! Reading and writing evenly spaced parts of a tensor.

use std::borrow::Cow;
use std::mem;

use tl_kernels::internal::{Op, Region};

use super::in_place::expect_fit;
use super::operand::{Operand, Side};
use super::{TENSOR_OPS, apply};
use crate::autograd::Link;
use crate::error::{Result, bail};
use crate::selector::{Selection, Selector, Selectors};
use crate::shape::{Dim, same};
use crate::tensor::Tensor;

impl Tensor {
    /// A view of part of the tensor, as with Python's square brackets.
    ///
    /// ```
    /// # use tl_tensor::{DType, Step, Tensor};
    /// let x = Tensor::arange(0, 12, 1, DType::I32)?.reshape([3, 4])?;
    /// assert_eq!(x.slice(-1)?.to_vec::<i32>()?, [8, 9, 10, 11]); // x[-1]
    /// assert_eq!(x.slice((1.., 0))?.to_vec::<i32>()?, [4, 8]); // x[1:, 0]
    /// assert_eq!(x.slice((..1, Step(1.., 2)))?.to_vec::<i32>()?, [1, 3]); // x[:1, 1::2]
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn slice(&self, selectors: impl Selectors) -> Result<Tensor> {
        let region = selected("slice", self.shape(), 0, selectors.to_selections().as_ref())?;
        self.region(region)
    }

    /// [`slice`](Self::slice) along one dimension: `x.select(-1, 0)` is Python's `x[..., 0]`.
    pub fn select(&self, dim: impl Dim, selector: impl Selector) -> Result<Tensor> {
        let dim = self.dim("select", dim.signed())?;
        self.region(selected(
            "select",
            self.shape(),
            dim,
            &[selector.to_selection()],
        )?)
    }

    /// The `length` positions from `start` on along `dim`. A negative `start` counts from the end.
    pub fn narrow(&self, dim: impl Dim, start: impl Dim, length: usize) -> Result<Tensor> {
        let (dim, shape) = (self.dim("narrow", dim.signed())?, self.shape());
        let start = start.signed();
        let first = shape.get(dim).and_then(|&size| {
            let first = start + if start < 0 { size as i128 } else { 0 };
            (first >= 0 && first + length as i128 <= size as i128).then_some(first as usize)
        });
        let Some(start) = first else {
            bail!(
                Shape,
                "narrow: start {start} and length {length} don't fit in dimension {dim} of shape {shape:?}"
            );
        };
        self.region(Region::whole(shape).narrowed(dim, start, length))
    }

    /// Writes `value`, a number or a tensor that broadcasts, to a [`slice`](Self::slice).
    ///
    /// Shared storage, errors and gradients are treated as by [`add_`](Self::add_).
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let mut x = Tensor::zeros([2, 2], DType::F32)?;
    /// x.slice_assign((.., 1), 7.0)?; // x[:, 1] = 7
    /// assert_eq!(x.to_vec::<f32>()?, [0.0, 7.0, 0.0, 7.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn slice_assign(&mut self, selectors: impl Selectors, value: impl Operand) -> Result<()> {
        let region = selected(
            "slice_assign",
            self.shape(),
            0,
            selectors.to_selections().as_ref(),
        )?;
        self.assign(region, value.into_side())
    }

    pub(super) fn region(&self, region: Region) -> Result<Tensor> {
        match same(region.of(&self.layout).shape(), self.shape()) {
            true => Ok(self.stand_in(self.detach())),
            false => apply(Op::Slice(region), [self]),
        }
    }

    fn assign(&mut self, region: Region, value: Side) -> Result<()> {
        const OP: &str = "slice_assign";
        let mut value = value.into_tensor(OP, self.dtype())?.into_owned();
        let view = region.of(&self.layout);
        // As in PyTorch, spare leading dimensions of size 1 don't count.
        while value.ndim() > view.rank() && value.shape()[0] == 1 {
            value = value.squeeze(0)?;
        }
        expect_fit(OP, value.shape(), view.shape())?;
        self.records_write(OP, Some(&value))?;
        // The op gets the tensor itself, so that it needn't copy the storage, and leaves it on an error.
        let (was_leaf, target) = (
            matches!(self.link, Link::Leaf(_)),
            mem::replace(self, value.detach()),
        );
        let mut inputs = [Some(Cow::Owned(target)), Some(Cow::Borrowed(&value))];
        let result = TENSOR_OPS.apply_to(&Op::SliceAssign(region), &mut inputs);
        if let Some(target) = inputs[0].take() {
            *self = target.into_owned();
        }
        *self = if was_leaf {
            result?.requires_grad()?
        } else {
            result?
        };
        Ok(())
    }
}

/// `selections` are for the dimensions from `first` on.
fn selected(op: &str, shape: &[usize], first: usize, selections: &[Selection]) -> Result<Region> {
    let count = first + selections.len();
    if count > shape.len() {
        bail!(
            Shape,
            "{op}: can't index dimension {} of shape {shape:?}",
            count - 1
        );
    }
    let mut region = Region::whole(shape);
    for (dim, &selection) in (first..).zip(selections) {
        let size = shape[dim] as i128;
        let bound = |at: i128| (if at < 0 { at + size } else { at }).clamp(0, size) as usize;
        (region.starts[dim], region.lens[dim], region.steps[dim]) = match selection {
            Selection::Position(at) => (resolve_position(op, at, dim, shape)?, 1, 0),
            Selection::Range { step: 0, .. } => {
                bail!(
                    InvalidArgument,
                    "{op}: expected a step of at least 1, got 0"
                )
            }
            Selection::Range { start, end, step } => {
                let len = bound(end).saturating_sub(bound(start)).div_ceil(step);
                (bound(start), len, if len > 1 { step } else { 1 })
            }
        };
    }
    Ok(region)
}

/// Turns a position along `dim`, which may count from the end, into an index.
pub(super) fn resolve_position(op: &str, at: i128, dim: usize, shape: &[usize]) -> Result<usize> {
    let size = shape[dim] as i128;
    if !(-size..size).contains(&at) {
        bail!(
            InvalidArgument,
            "{op}: index {at} is out of range for dimension {dim} of shape {shape:?}"
        );
    }
    Ok(if at < 0 { at + size } else { at } as usize)
}
