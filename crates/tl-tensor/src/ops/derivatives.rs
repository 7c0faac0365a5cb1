//! The derivative of each tensor op.
//!
//! Each rule is written in ops, so it can be differentiated in turn. Where a kernel does a rule's work
//! faster, it is used unless the pass [is recorded](Backward::is_recorded).

use std::borrow::Cow;

use tl_kernels::PadMode;
use tl_kernels::internal::{Binary, Fold, Op, Reduced, Region, Unary};
use tl_mem::internal::PoolVec;
use tl_simd::internal::Ternary;

use super::reduce::summed_to;
use super::second_derivative::second_derivative;
use super::{TENSOR_OPS, apply};
use crate::autograd::{Backward, adjoint};
use crate::axes::KeepDim;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::border::{fold_borders, interior};
use crate::kernels::cast::is_half;
use crate::kernels::elementwise::ternary;
use crate::kernels::index::{Indices, add_elements, add_rows};
use crate::kernels::matmul::summed_matmul;
use crate::kernels::softmax::softmax_backward;
use crate::tensor::Tensor;

pub(super) fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    if let Op::Split { dim, size } = *op {
        return split(ctx, dim, size);
    }
    let (grad, shape) = (ctx.grad(), ctx.input_shape(0));
    let zero = || Tensor::zeros([], grad.dtype());
    // Each arm sets the gradients of any later inputs, and gives that of the first.
    let first = match *op {
        Op::Unary(Unary::Neg) => negated(grad)?,
        Op::Unary(Unary::Powi(0)) => grad.zeros_like()?,
        Op::Unary(f) if f.derivative_reads_output() => unary_backward(f, grad, ctx.output(0))?,
        Op::Unary(f) => unary_backward(f, grad, ctx.input(0))?,
        Op::UnaryBackward(f) => {
            let (upstream, saved) = (ctx.input(0), ctx.input(1));
            ctx.set_grad_with(1, || {
                times(times(second_derivative(f, saved)?, upstream)?, &grad)
            })?;
            return ctx.set_grad_with(0, || unary_backward(f, grad, saved));
        }
        Op::Binary(f) => {
            // The last to use `grad` may overwrite it.
            let last = usize::from(ctx.needs_grad(1));
            if last == 1 && ctx.needs_grad(0) {
                ctx.set_grad(0, binary_grad(f, ctx, 0, grad.clone())?)?;
            }
            return ctx.set_grad(last, binary_grad(f, ctx, last, grad)?);
        }
        Op::MulAdd => {
            for (input, other) in [(0, 1), (1, 0)] {
                if let Some(factor) = ctx.optional(other) {
                    ctx.set_grad_with(input, || grad.try_mul(factor))?;
                }
            }
            return ctx.set_grad_with(2, || Ok(grad));
        }
        Op::Where => {
            let (mask, zero) = (ctx.input(2), zero()?);
            ctx.set_grad_with(0, || apply(Op::Where, [&grad, &zero, mask]))?;
            return ctx.set_grad_with(1, || apply(Op::Where, [&zero, &grad, mask]));
        }
        Op::Cast(_) => grad.to_dtype(ctx.input_dtype(0))?,

        Op::Reshape(_) => grad.reshape(shape)?,
        Op::Contiguous => grad,
        Op::Permute(order) => {
            let mut inverse = order;
            order
                .iter()
                .enumerate()
                .for_each(|(i, &dim)| inverse[dim] = i);
            apply(Op::Permute(inverse), [&grad])?
        }
        Op::Expand(_) => summed_to(grad, shape)?,
        Op::Slice(region) => return add_to_region(ctx, region, &grad),
        Op::SliceAssign(region) => {
            ctx.set_grad_with(1, || grad.region(region))?;
            let zero = zero()?;
            return ctx.set_grad_with(0, || assigned(grad, region, zero));
        }
        Op::Cat { dim } => {
            let mut start = 0;
            for input in 0..ctx.input_count() {
                let len = ctx.input_shape(input)[dim];
                ctx.set_grad(input, grad.narrow(dim, start, len)?)?;
                start += len;
            }
            return Ok(());
        }
        Op::Pad {
            widths,
            mode: PadMode::Constant(_),
        } => grad.region(interior(shape, &widths))?,
        Op::Pad { widths, mode } if ctx.is_recorded() => adjoint(
            op,
            [&grad],
            fold_borders(grad.detach(), shape, &widths, mode)?,
            |op, ctx| {
                let grad = apply(*op, [&ctx.grad()])?;
                ctx.set_grad(0, grad)
            },
        )?,
        Op::Pad { widths, mode } => fold_borders(grad, shape, &widths, mode)?,
        Op::Flip { .. } => apply(*op, [&grad])?,

        // The four indexing ops are each other's derivatives.
        Op::IndexSelect { dim } => return add_at(ctx, Op::IndexAdd { dim }, ctx.extra(0), &grad),
        Op::Gather { dim } => return add_at(ctx, Op::ScatterAdd { dim }, ctx.extra(0), &grad),
        Op::IndexAdd { dim } => {
            let index = ctx.extra(0);
            ctx.set_grad_with(2, || apply(Op::IndexSelect { dim }, [&grad, index]))?;
            grad
        }
        Op::ScatterAdd { dim } => {
            let index = ctx.extra(0);
            ctx.set_grad_with(2, || apply(Op::Gather { dim }, [&grad, index]))?;
            grad
        }
        Op::Embedding { padding_row } => {
            let mut rows = ctx.extra(0).clone();
            if let Some(row) = padding_row {
                // This index is skipped.
                rows = rows.masked_fill(&rows.eq(row as i64)?, i64::MAX)?;
            }
            return add_at(ctx, Op::IndexAdd { dim: 0 }, &rows, &grad);
        }

        Op::Reduce(Fold::Sum, axes) => kept(&grad, &axes)?.expand(shape)?,
        Op::Reduce(_, axes) => {
            // Elements that tie for the extreme share its gradient.
            let wide = if is_half(grad.dtype()) {
                DType::F32
            } else {
                grad.dtype()
            };
            let ties = ctx
                .input(0)
                .eq(kept(ctx.output(0), &axes)?)?
                .to_dtype(wide)?;
            let share = kept(&grad, &axes)?
                .to_dtype(wide)?
                .try_div(summed_to(ties.clone(), &axes.kept_shape())?)?;
            times(ties, &share)?.to_dtype(grad.dtype())?
        }
        Op::Mean(axes) => kept(&grad.try_div(axes.count() as f64)?, &axes)?.expand(shape)?,
        Op::Var {
            axes,
            correction,
            root,
        } => {
            let (x, keeping) = (ctx.input(0), Reduced { keep: true, ..axes });
            let (deviations, result) = match ctx.is_recorded() {
                true => (
                    x.try_sub(apply(Op::Mean(keeping), [x])?)?,
                    apply(
                        Op::Var {
                            axes: keeping,
                            correction,
                            root,
                        },
                        [x],
                    )?,
                ),
                // These are in f64 if f32 couldn't hold the squares.
                false => (ctx.extra(0).clone(), ctx.extra(1).clone()),
            };
            let grad = kept(&grad, &axes)?.to_dtype(result.dtype())?;
            let factor = match root {
                true => grad.try_div(&result)?.masked_fill(&result.eq(0)?, 0)?,
                false => grad.try_mul(2)?,
            };
            let factor = factor.try_div(axes.count().saturating_sub(correction) as f64)?;
            times(deviations, &factor)?.to_dtype(x.dtype())?
        }
        Op::LogSumExp(axes) => {
            let shifted = ctx.input(0).try_sub(kept(ctx.output(0), &axes)?)?;
            let softmax = TENSOR_OPS.apply_owned(Op::Unary(Unary::Exp), [Cow::Owned(shifted)])?;
            times(softmax, &kept(&grad, &axes)?)?
        }
        Op::Softmax { dim, log } if !ctx.is_recorded() => {
            softmax_backward(log, ctx.output(0), &grad, dim)?
        }
        Op::Softmax { dim, log: true } => {
            grad.try_sub(times(ctx.output(0).exp()?, &grad.sum(KeepDim(dim))?)?)?
        }
        Op::Softmax { dim, log: false } => {
            let mean = grad.try_mul(ctx.output(0))?.sum(KeepDim(dim))?;
            times(grad.try_sub(mean)?, ctx.output(0))?
        }
        Op::Cumsum { dim } => {
            let flipped = |x: &Tensor| apply(Op::Flip { dims: 1 << dim }, [x]);
            flipped(&apply(*op, [&flipped(&grad)?])?)?
        }

        Op::Matmul => {
            let (lhs, rhs, is_recorded) = (ctx.input(0), ctx.input(1), ctx.is_recorded());
            let product = |a: &Tensor, b: &Tensor, shape| match is_recorded {
                true => apply(Op::Matmul, [a, b]),
                false => summed_matmul(a, b, shape),
            };
            ctx.set_grad_with(0, || product(&grad, &rhs.transpose(-1, -2)?, lhs.shape()))?;
            return ctx.set_grad_with(1, || product(&lhs.transpose(-1, -2)?, &grad, rhs.shape()));
        }
        _ => unreachable!("{} isn't a tensor op", op.name()),
    };
    ctx.set_grad(0, first)
}

/// The gradient of the input of `f`, from that of its output and from its input or
/// [output](Unary::derivative_reads_output).
#[inline]
pub fn unary_backward(f: Unary, grad: Tensor, saved: &Tensor) -> Result<Tensor> {
    TENSOR_OPS.apply_owned(
        Op::UnaryBackward(f),
        [Cow::Owned(grad), Cow::Borrowed(saved)],
    )
}

fn binary_grad(f: Binary, ctx: &Backward<'_>, input: usize, grad: Tensor) -> Result<Tensor> {
    let (a, b) = (|| ctx.input(0), || ctx.input(1));
    let if_larger = |grad: Tensor, larger: &Tensor, smaller: &Tensor| {
        if ctx.is_recorded() {
            let share = larger.eq(smaller)?.where_cond(grad.try_div(2)?, grad)?;
            return share.masked_fill(&larger.lt(smaller)?, 0);
        }
        let operands = [
            Cow::Owned(grad),
            Cow::Borrowed(larger),
            Cow::Borrowed(smaller),
        ];
        ternary(f.name(), Ternary::MaxBackward, operands)
    };
    let grad = match (f, input) {
        (Binary::Add | Binary::Sub, _) | (Binary::Fmod | Binary::Remainder, 0) => grad,
        (Binary::Mul, 0) => times(grad, b())?,
        (Binary::Mul, _) => times(grad, a())?,
        (Binary::Div, 0) => over(grad, b())?,
        // Dividing twice, since b² can overflow where the gradient doesn't.
        (Binary::Div, _) => times(over(a().try_div(b())?, b())?, &grad)?,
        (Binary::Max, 0) | (Binary::Min, 1) => if_larger(grad, a(), b())?,
        (Binary::Max | Binary::Min, _) => if_larger(grad, b(), a())?,
        (Binary::Fmod | Binary::Remainder, _) => {
            let minus_quotient = apply(Op::Binary(f), [a(), b()])?
                .try_sub(a())?
                .try_div(b())?
                .round()?;
            times(grad, &minus_quotient)?
        }
        (Binary::Prelu, 0) if ctx.is_recorded() => {
            a().gt(0)?.where_cond(&grad, grad.try_mul(b())?)?
        }
        (Binary::Prelu, 0) => {
            let operands = [Cow::Owned(grad), Cow::Borrowed(a()), Cow::Borrowed(b())];
            ternary(f.name(), Ternary::PreluBackward, operands)?
        }
        (Binary::Prelu, _) => times(grad, &a().clamp_max(0)?)?,
        (Binary::Pow, 0) => {
            // a⁰ is flat, even at a = 0.
            let mut is_flat = b().eq(0)?;
            if ctx.is_recorded() {
                // Elsewhere, this slope has one of its own along b.
                is_flat = is_flat.logical_and(&a().eq(0)?)?;
            }
            let lowered = is_flat.where_cond(0, b().try_sub(1)?)?;
            times(times(apply(Op::Binary(f), [a(), &lowered])?, b())?, &grad)?
        }
        (Binary::Pow, _) => {
            // As in PyTorch, 0ᵇ is flat for b of 0 or more.
            let slope = times(apply(Op::Binary(f), [a(), b()])?, &a().log()?)?;
            times(
                slope.masked_fill(&a().eq(0)?.logical_and(&b().ge(0)?)?, 0)?,
                &grad,
            )?
        }
    };
    let grad = summed_to(grad, ctx.input_shape(input))?;
    match (f, input) {
        (Binary::Sub | Binary::Div, 1) => negated(grad),
        _ => Ok(grad),
    }
}

fn split(ctx: &mut Backward<'_>, dim: usize, size: usize) -> Result<()> {
    let shape = ctx.input_shape(0);
    let outputs = 0..shape[dim].div_ceil(size);
    let grads = PoolVec::collect(outputs.map(|output| ctx.grad_of(output)))?;
    if let Some(whole) = Tensor::rejoined(&grads, dim).filter(|_| !ctx.is_recorded()) {
        return ctx.set_grad(0, whole);
    }
    if grads.iter().all(Option::is_some) {
        return ctx.set_grad(
            0,
            Tensor::cat(&PoolVec::collect(grads.iter().flatten())?, dim)?,
        );
    }
    for (output, grad) in grads.iter().enumerate() {
        if let Some(grad) = grad {
            add_to_region(
                ctx,
                Region::whole(shape).narrowed(dim, output * size, grad.shape()[dim]),
                grad,
            )?;
        }
    }
    Ok(())
}

fn add_to_region(ctx: &mut Backward<'_>, region: Region, grad: &Tensor) -> Result<()> {
    ctx.add_to_grad(|sum| {
        let part = sum.region(region)?.try_add(grad)?;
        assigned(sum, region, part)
    })
}

/// Adds `grad` to the first input's gradient with `op`, an `IndexAdd` or a `ScatterAdd`, at checked indices.
fn add_at(ctx: &mut Backward<'_>, op: Op, index: &Tensor, grad: &Tensor) -> Result<()> {
    let is_recorded = ctx.is_recorded();
    ctx.add_to_grad(|sum| match op {
        Op::IndexAdd { dim } if !is_recorded => add_rows(sum, dim, &Indices(index.clone()), grad),
        Op::ScatterAdd { dim } if !is_recorded => {
            add_elements(sum, dim, &Indices(index.clone()), grad)
        }
        _ => apply(op, [&sum, index, grad]),
    })
}

/// A reduction's result, or its gradient, with size 1 along the reduced dimensions.
fn kept(x: &Tensor, axes: &Reduced) -> Result<Tensor> {
    apply(Op::Reshape(axes.kept_shape()), [x])
}

// These take their first operand by value, so that they can work in place.

fn times(x: Tensor, factor: &Tensor) -> Result<Tensor> {
    TENSOR_OPS.apply_owned(
        Op::Binary(Binary::Mul),
        [Cow::Owned(x), Cow::Borrowed(factor)],
    )
}

fn over(x: Tensor, divisor: &Tensor) -> Result<Tensor> {
    TENSOR_OPS.apply_owned(
        Op::Binary(Binary::Div),
        [Cow::Owned(x), Cow::Borrowed(divisor)],
    )
}

fn negated(x: Tensor) -> Result<Tensor> {
    TENSOR_OPS.apply_owned(Op::Unary(Unary::Neg), [Cow::Owned(x)])
}

fn assigned(x: Tensor, region: Region, values: Tensor) -> Result<Tensor> {
    TENSOR_OPS.apply_owned(Op::SliceAssign(region), [Cow::Owned(x), Cow::Owned(values)])
}
