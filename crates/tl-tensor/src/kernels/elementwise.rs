//! Element-wise kernels with broadcasting.
//!
//! A result takes the dimension order of an operand, so dense operands that agree run as one flat
//! loop. An operand passed by value gives the result its storage, if nothing else uses that.

use std::borrow::Cow;

use tl_simd::internal::{self as simd, Binary, Operand, Unary};

use super::copy::copy_in_order;
use super::walk::Walk;
use super::{GRAIN, for_each_part};
use crate::autograd::Link;
use crate::dtype::Real;
use crate::error::{Result, bail};
use crate::internal::with_real;
use crate::layout::Layout;
use crate::shape::{Shape, broadcast_shape, same};
use crate::tensor::{Tensor, data, data_mut};

/// Applies `op` to each element, without recording.
pub fn unary(op: Unary, x: &Tensor) -> Result<Tensor> {
    with_real!(unary_name(op), x.dtype(), T => {
        if !x.layout.is_dense() {
            return unary_owned(op, x.dense()?);
        }
        let mut output = x.uninit_like(x.dtype())?;
        run_unary::<T>(op, Some(data(x)?), data_mut(&mut output)?);
        Ok(output)
    })
}

/// As [`unary`], but in place if the storage isn't shared.
pub fn unary_owned(op: Unary, mut x: Tensor) -> Result<Tensor> {
    if !x.is_writable() {
        return unary(op, &x);
    }
    x.link = Link::None;
    with_real!(unary_name(op), x.dtype(), T => {
        run_unary::<T>(op, None, data_mut(&mut x)?);
        Ok(x)
    })
}

fn run_unary<T: Real>(op: Unary, input: Option<&[T]>, output: &mut [T]) {
    let cycles = if matches!(op, Unary::Neg | Unary::Relu) {
        1
    } else {
        size_of::<T>()
    };
    for_each_part(output, GRAIN, cycles, |start, part| {
        simd::unary(op, input.map(|input| &input[start..][..part.len()]), part);
    });
}

/// Applies `op` to each pair of elements after broadcasting, without recording.
pub fn binary(op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    combine(op, Cow::Borrowed(a), Cow::Borrowed(b))
}

/// As [`binary`], but into the storage of `a` if that has the result's shape and isn't shared.
pub fn binary_owned(op: Binary, a: Tensor, b: &Tensor) -> Result<Tensor> {
    combine(op, Cow::Owned(a), Cow::Borrowed(b))
}

pub(crate) fn combine(op: Binary, a: Cow<Tensor>, b: Cow<Tensor>) -> Result<Tensor> {
    let name = binary_name(op);
    if a.dtype() != b.dtype() {
        let (a, b) = (a.dtype(), b.dtype());
        bail!(
            DType,
            "{name}: expected operands of one dtype, got {a} and {b}; convert with `to_dtype`"
        );
    }
    let shape = broadcast_shape(name, a.shape(), b.shape())?;
    with_real!(name, a.dtype(), T => combine_as::<T>(op, &shape, a, b))
}

fn combine_as<T: Real>(
    op: Binary,
    shape: &[usize],
    mut a: Cow<Tensor>,
    mut b: Cow<Tensor>,
) -> Result<Tensor> {
    let leader = [&a, &b]
        .into_iter()
        .find(|x| same(x.shape(), shape) && !x.strides().contains(&0));
    let order = leader.map_or_else(|| Shape::row_major(shape.len()), |x| x.layout.order());
    if shape.contains(&0) {
        return Tensor::allocate(Layout::dense(shape, &order), T::DTYPE);
    }
    make_runs_adjacent(&mut a, shape, &order)?;
    make_runs_adjacent(&mut b, shape, &order)?;
    let (a_layout, b_layout) = (a.layout.broadcast_to(shape), b.layout.broadcast_to(shape));
    let walk = Walk::new(order.iter().map(|&dim| {
        (
            shape[dim],
            [a_layout.strides()[dim], b_layout.strides()[dim]],
        )
    }));

    let reusable = |x: &mut Cow<Tensor>| match x {
        Cow::Owned(x) => same(x.shape(), shape) && x.layout.is_dense_in(&order) && x.is_writable(),
        Cow::Borrowed(_) => false,
    };
    let (mut output, inputs) = if reusable(&mut a) {
        (a.into_owned(), [None, Some(data::<T>(&b)?)])
    } else if reusable(&mut b) {
        (b.into_owned(), [Some(data(&a)?), None])
    } else {
        (
            Tensor::allocate(Layout::dense(shape, &order), T::DTYPE)?,
            [Some(data(&a)?), Some(data(&b)?)],
        )
    };
    output.link = Link::None;

    let strides = walk.inner_strides();
    for_each_part(data_mut(&mut output)?, GRAIN, 1, |start, part| {
        walk.for_each_run(start, part.len(), |offsets, run| {
            let operand = |i: usize| match inputs[i] {
                None => Operand::Output,
                Some(input) if strides[i] == 0 => Operand::Scalar(input[offsets[i]]),
                Some(input) => Operand::Slice(&input[offsets[i]..][..run.len()]),
            };
            simd::binary(op, operand(0), operand(1), &mut part[run.clone()]);
        });
    });
    Ok(output)
}

/// Copies `x` if the result's innermost loop would skip through it, which vectors can't do.
fn make_runs_adjacent(x: &mut Cow<Tensor>, shape: &[usize], order: &[usize]) -> Result<()> {
    let added = shape.len() - x.ndim();
    let inner = order
        .iter()
        .rfind(|&&dim| shape[dim] > 1)
        .and_then(|dim| dim.checked_sub(added));
    if inner.is_some_and(|dim| x.shape()[dim] > 1 && x.strides()[dim] > 1) {
        let mut own_order = Shape::default();
        order
            .iter()
            .filter_map(|dim| dim.checked_sub(added))
            .for_each(|dim| own_order.push(dim));
        *x = Cow::Owned(copy_in_order(x, &own_order)?);
    }
    Ok(())
}

fn unary_name(op: Unary) -> &'static str {
    match op {
        Unary::Neg => "neg",
        Unary::Relu => "relu",
        Unary::Tanh => "tanh",
        Unary::Exp => "exp",
    }
}

fn binary_name(op: Binary) -> &'static str {
    match op {
        Binary::Add => "add",
        Binary::Sub => "sub",
        Binary::Mul => "mul",
        Binary::Div => "div",
        Binary::Max => "maximum",
        Binary::ReluBackward => "relu_backward",
        Binary::TanhBackward => "tanh_backward",
    }
}
