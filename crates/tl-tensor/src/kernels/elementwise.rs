//! Element-wise kernels on floats, with broadcasting.
//!
//! A result takes the dimension order of an operand, so dense operands that agree run as one flat
//! loop. An operand passed by value gives the result its storage, if nothing else uses that.

use std::borrow::Cow;

use tl_simd::internal::{self as simd, Binary, Map, MapInput, Ternary, Unary};

use super::broadcast::{common_shape, result_order, walk_in_order};
use super::cast::{cast, is_half, widened};
use super::plain::integer_binary;
use crate::autograd::Link;
use crate::dtype::Real;
use crate::error::Result;
use crate::internal::with_real;
use crate::shape::same;
use crate::tensor::{Tensor, data, data_mut};
use tl_kernels::internal::broadcast_map;
use tl_kernels::internal::{GRAIN, Layout, Walk, for_each_part};

/// Applies `op` to each element, without recording.
pub(crate) fn unary(op: Unary, x: &Tensor) -> Result<Tensor> {
    if is_half(x.dtype()) {
        return cast(&unary_owned(op, widened(x)?)?, x.dtype());
    }
    with_real!(op.name(), x.dtype(), T => {
        if !x.layout.is_dense() {
            return unary_owned(op, x.dense()?);
        }
        let mut output = x.uninit_like(x.dtype())?;
        run_unary::<T>(op, Some(data(x)?), data_mut(&mut output)?);
        Ok(output)
    })
}

/// As [`unary`], but in place if the storage isn't shared.
pub(crate) fn unary_owned(op: Unary, mut x: Tensor) -> Result<Tensor> {
    if !x.is_writable() || is_half(x.dtype()) {
        return unary(op, &x);
    }
    x.link = Link::None;
    with_real!(op.name(), x.dtype(), T => {
        run_unary::<T>(op, None, data_mut(&mut x)?);
        Ok(x)
    })
}

fn run_unary<T: Real>(op: Unary, input: Option<&[T]>, output: &mut [T]) {
    for_each_part(output, GRAIN, op.cycles(), |start, part| {
        let input = input.map_or(MapInput::Output, |x| {
            MapInput::Slice(&x[start..][..part.len()])
        });
        simd::unary(op, &mut Map::flat([input], part));
    });
}

/// The gradient of the input of `op`, from that of its output and from its input or
/// [output](Unary::derivative_reads_output).
pub(crate) fn unary_backward(op: Unary, grad: Tensor, saved: &Tensor) -> Result<Tensor> {
    if is_half(grad.dtype()) {
        let wide = unary_backward(op, widened(&grad)?, &widened(saved)?)?;
        return cast(&wide, grad.dtype());
    }
    let (name, operands) = (op.name(), [Cow::Owned(grad), Cow::Borrowed(saved)]);
    with_real!(name, saved.dtype(), T => {
        zip::<T, 2>(name, operands, op.cycles(), &|map| simd::unary_backward(op, map))
    })
}

/// Applies `op` to each pair of elements after broadcasting, without recording.
pub(crate) fn binary(op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    combine(op, Cow::Borrowed(a), Cow::Borrowed(b))
}

/// As [`binary`], but into the storage of `a` if that has the result's shape and isn't shared.
pub(crate) fn binary_owned(op: Binary, a: Tensor, b: &Tensor) -> Result<Tensor> {
    combine(op, Cow::Owned(a), Cow::Borrowed(b))
}

pub(crate) fn combine(op: Binary, a: Cow<Tensor>, b: Cow<Tensor>) -> Result<Tensor> {
    let (name, dtype) = (op.name(), a.dtype());
    if is_half(dtype) && b.dtype() == dtype {
        return cast(&binary_owned(op, widened(&a)?, &widened(&b)?)?, dtype);
    }
    if !dtype.is_floating_point() {
        return integer_binary(name, op, [a, b]);
    }
    let cycles = match op {
        Binary::Pow => 8,
        Binary::Fmod | Binary::Remainder => 3,
        _ => 1,
    };
    common_shape(name, &[&a, &b])?;
    with_real!(name, dtype, T => zip::<T, 2>(name, [a, b], cycles, &|map| simd::binary(op, map)))
}

/// `target = op(target, other)`, where `target` is writable and `other` broadcasts to it.
pub(crate) fn binary_in_place(op: Binary, target: &mut Tensor, other: Cow<Tensor>) -> Result<()> {
    if target.numel() == 0 {
        return Ok(());
    }
    let mut operands = [Cow::Borrowed(&*target), other];
    let walk = walk_in_order(target.shape(), &target.layout.order(), &mut operands)?;
    let [_, other] = operands;
    let other = other.into_owned();
    with_real!(op.name(), target.dtype(), T => {
        let inputs = [None, Some(data::<T>(&other)?)];
        broadcast_map(&walk, inputs, data_mut(target)?, 1, &|map| simd::binary(op, map));
        Ok(())
    })
}

/// Applies `op` to each triple of elements after broadcasting, without recording.
pub(crate) fn ternary(name: &str, op: Ternary, operands: [Cow<Tensor>; 3]) -> Result<Tensor> {
    with_real!(name, operands[0].dtype(), T => {
        zip::<T, 3>(name, operands, 1, &|map| simd::ternary(op, map))
    })
}

/// A kernel of `N` operands.
type Kernel<'a, T, const N: usize> = &'a (dyn Fn(&mut Map<'_, T, N>) + Sync);

/// Runs `kernel`, which takes about `cycles` per element, over broadcast operands of type `T`.
fn zip<T: Real, const N: usize>(
    op: &str,
    mut operands: [Cow<Tensor>; N],
    cycles: usize,
    kernel: Kernel<T, N>,
) -> Result<Tensor> {
    // The usual operands need no planning.
    let is_plain = |x: &Cow<Tensor>| {
        x.dtype() == T::DTYPE
            && (x.ndim() == 0 || x.is_contiguous() && same(x.shape(), operands[0].shape()))
    };
    let (layout, walk);
    if operands.iter().all(is_plain) {
        layout = Layout::contiguous(operands[0].shape());
        walk = Walk::new([(
            layout.numel(),
            operands.each_ref().map(|x| usize::from(x.ndim() > 0)),
        )]);
    } else {
        let shape = common_shape(op, &operands.each_ref().map(|x| &**x))?;
        let order = result_order(&shape, &operands);
        layout = Layout::dense(&shape, &order);
        if shape.contains(&0) {
            return Tensor::allocate(layout, T::DTYPE);
        }
        walk = walk_in_order(&shape, &order, &mut operands)?;
    }
    let reused = operands.iter_mut().position(|x| match x {
        Cow::Owned(x) => x.layout.is_arranged_as(&layout) && x.is_writable(),
        Cow::Borrowed(_) => false,
    });
    let mut operands = operands.map(Some);
    let mut output = match reused.and_then(|index| operands[index].take()) {
        Some(operand) => operand.into_owned(),
        None => Tensor::allocate(layout, T::DTYPE)?,
    };
    output.link = Link::None;
    let mut inputs = [None; N];
    for (input, operand) in inputs.iter_mut().zip(&operands) {
        *input = operand.as_deref().map(data::<T>).transpose()?;
    }
    broadcast_map(&walk, inputs, data_mut(&mut output)?, cycles, kernel);
    Ok(output)
}
