//! Lining up the operands of an element-wise kernel.

use std::borrow::Cow;

use super::copy::copy_in_order;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::shape::{Shape, broadcast_shape, same};
use crate::tensor::Tensor;
use tl_kernels::internal::Walk;

#[inline]
pub(crate) fn expect_same_dtype(op: &str, a: DType, b: DType) -> Result<()> {
    if a != b {
        bail!(
            DType,
            "{op}: expected operands of one dtype, got {a} and {b}; convert with `to_dtype`"
        );
    }
    Ok(())
}

/// The shape that operands of one dtype broadcast to.
pub(super) fn common_shape(op: &str, operands: &[&Tensor]) -> Result<Shape> {
    let mut shape = Shape::of(operands[0].shape());
    for x in &operands[1..] {
        expect_same_dtype(op, operands[0].dtype(), x.dtype())?;
        if !same(&shape, x.shape()) {
            shape = broadcast_shape(op, &shape, x.shape())?;
        }
    }
    Ok(shape)
}

/// The order of dimensions of the first operand that is as large as the result.
pub(super) fn result_order(shape: &[usize], operands: &[Cow<Tensor>]) -> Shape {
    let leader = operands
        .iter()
        .find(|x| same(x.shape(), shape) && !x.strides().contains(&0));
    leader.map_or_else(|| Shape::row_major(shape.len()), |x| x.layout.order())
}

/// The loops over a result that isn't empty. In the innermost, every stride is 0 or 1.
pub(super) fn walk_in_order<const N: usize>(
    shape: &[usize],
    order: &[usize],
    operands: &mut [Cow<Tensor>; N],
) -> Result<Walk<N>> {
    for x in operands.iter_mut() {
        make_runs_adjacent(x, shape, order)?;
    }
    let layouts = operands.each_ref().map(|x| x.layout.broadcast_to(shape));
    let strides = |dim: usize| layouts.each_ref().map(|layout| layout.strides()[dim]);
    Ok(Walk::new(
        order.iter().map(|&dim| (shape[dim], strides(dim))),
    ))
}

/// Copies `x` if the result's innermost loop would skip through it, which vectors can't do.
pub(super) fn make_runs_adjacent(
    x: &mut Cow<Tensor>,
    shape: &[usize],
    order: &[usize],
) -> Result<()> {
    let added = shape.len() - x.ndim();
    let inner = order
        .iter()
        .rfind(|&&dim| shape[dim] > 1)
        .and_then(|dim| dim.checked_sub(added));
    if inner.is_some_and(|dim| x.shape()[dim] > 1 && x.strides()[dim] > 1) {
        let own_order: Shape = order
            .iter()
            .filter_map(|dim| dim.checked_sub(added))
            .collect();
        *x = Cow::Owned(copy_in_order(x, &own_order)?);
    }
    Ok(())
}
