//! The derivative of each tensor op.

use std::borrow::Cow;

use tl_kernels::PadMode;
use tl_kernels::internal::{Binary, Fold, Op, Region, Unary};
use tl_simd::internal::Ternary;

use crate::autograd::Backward;
use crate::error::Result;
use crate::kernels::border::{fold_borders, interior};
use crate::kernels::cast::{cast, widened};
use crate::kernels::elementwise::{binary, binary_owned, ternary, unary_backward, unary_owned};
use crate::kernels::index::{Indices, add_elements, add_rows, read_elements, read_rows};
use crate::kernels::matmul::summed_matmul;
use crate::kernels::place::{flip, write_region};
use crate::kernels::plain::select;
use crate::kernels::reduce::{reduce, sum_to_shape};
use crate::kernels::softmax::softmax_backward;
use crate::tensor::Tensor;

pub(super) fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    if let Op::Split { dim, size } = *op {
        return split(ctx, dim, size);
    }
    let (mut grad, shape) = (ctx.grad(), ctx.input_shape(0));
    let indices = |ctx: &Backward<'_>| Indices(ctx.extra(0).clone());
    // Each arm sets the gradients of any later inputs, and gives that of the first.
    let first = match *op {
        Op::Unary(Unary::Neg) => unary_owned(Unary::Neg, grad)?,
        Op::Unary(Unary::Powi(0)) => grad.zeros_like()?,
        Op::Unary(f) if f.derivative_reads_output() => unary_backward(f, grad, ctx.output(0))?,
        Op::Unary(f) => unary_backward(f, grad, ctx.input(0))?,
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
                    ctx.set_grad_with(input, || binary(Binary::Mul, &grad, factor))?;
                }
            }
            return ctx.set_grad_with(2, || Ok(grad));
        }
        Op::Where => {
            let (mask, zero) = (ctx.input(2), Tensor::zeros([], grad.dtype())?);
            ctx.set_grad_with(0, || select(op.name(), mask, &grad, &zero))?;
            return ctx.set_grad_with(1, || select(op.name(), mask, &zero, &grad));
        }
        Op::Cast(_) => cast(&grad, ctx.input_dtype(0))?,

        Op::Reshape(_) => grad.reshaped(shape)?,
        Op::Permute(order) => {
            let mut inverse = order;
            order
                .iter()
                .enumerate()
                .for_each(|(i, &dim)| inverse[dim] = i);
            grad.with_layout(grad.layout.permuted(&inverse))
        }
        Op::Expand(_) => sum_to_shape(grad, shape)?,
        Op::Slice(region) => return add_to_region(ctx, &region, &grad),
        Op::SliceAssign(region) => {
            ctx.set_grad_with(1, || Ok(grad.part(&region)))?;
            if ctx.needs_grad(0) {
                let zero = Tensor::zeros([], grad.dtype())?;
                write_region(&mut grad, &region, &zero)?;
            }
            grad
        }
        Op::Cat { dim } => {
            let mut start = 0;
            for input in 0..ctx.input_count() {
                let len = ctx.input_shape(input)[dim];
                ctx.set_grad(
                    input,
                    grad.with_layout(grad.layout.narrowed(dim, start, len)),
                )?;
                start += len;
            }
            return Ok(());
        }
        Op::Pad {
            widths,
            mode: PadMode::Constant(_),
        } => grad.part(&interior(shape, &widths)),
        Op::Pad { widths, mode } => fold_borders(grad, shape, &widths, mode)?,
        Op::Flip { dims } => flip(&grad, dims)?,

        // The four indexing ops are each other's derivatives.
        Op::IndexSelect { dim } => {
            let indices = indices(ctx);
            return ctx.add_to_grad(|sum| add_rows(sum, dim, &indices, &grad));
        }
        Op::Gather { dim } => {
            let indices = indices(ctx);
            return ctx.add_to_grad(|sum| add_elements(sum, dim, &indices, &grad));
        }
        Op::IndexAdd { dim } => {
            let indices = indices(ctx);
            ctx.set_grad_with(2, || read_rows(&grad, dim, &indices))?;
            grad
        }
        Op::ScatterAdd { dim } => {
            let indices = indices(ctx);
            ctx.set_grad_with(2, || read_elements(&grad, dim, &indices))?;
            grad
        }
        Op::Embedding { padding_row } => {
            let Indices(mut rows) = indices(ctx);
            if let Some(row) = padding_row {
                // An index beyond the table is skipped.
                rows = rows.masked_fill(&rows.eq(row as i64)?, i64::MAX)?;
            }
            return ctx.add_to_grad(|sum| add_rows(sum, 0, &Indices(rows), &grad));
        }

        Op::Reduce(Fold::Sum, axes) => grad.spread(&axes),
        Op::Reduce(_, axes) => {
            // Elements that tie for the extreme share its gradient.
            let grad = widened(&grad.unsqueezed(&axes))?;
            let ties = cast(
                &ctx.input(0).eq(ctx.output(0).clone().unsqueezed(&axes))?,
                grad.dtype(),
            )?;
            let share = grad.try_div(reduce(Fold::Sum, &ties, &axes.kept_shape())?)?;
            cast(
                &binary_owned(Binary::Mul, ties, &share)?,
                ctx.input_dtype(0),
            )?
        }
        Op::Mean(axes) => grad.try_div(axes.count() as f64)?.spread(&axes),
        Op::Var {
            axes,
            correction,
            root,
        } => {
            // These are in f64 if f32 couldn't hold the squares.
            let (deviations, result) = (ctx.extra(0), ctx.extra(1));
            let grad = cast(&grad.unsqueezed(&axes), result.dtype())?;
            let factor = match root {
                true => grad.try_div(result)?.masked_fill(&result.eq(0)?, 0)?,
                false => grad.try_mul(2)?,
            };
            let factor = factor.try_div(axes.count().saturating_sub(correction) as f64)?;
            cast(
                &binary(Binary::Mul, deviations, &factor)?,
                ctx.input_dtype(0),
            )?
        }
        Op::LogSumExp(axes) => {
            let output = ctx.output(0).clone().unsqueezed(&axes);
            let softmax = unary_owned(Unary::Exp, binary(Binary::Sub, ctx.input(0), &output)?)?;
            binary_owned(Binary::Mul, softmax, &grad.unsqueezed(&axes))?
        }
        Op::Softmax { dim, log } => softmax_backward(log, ctx.output(0), &grad, dim)?,

        Op::Matmul => {
            let (lhs, rhs) = (ctx.input(0), ctx.input(1));
            ctx.set_grad_with(0, || {
                summed_matmul(&grad, &rhs.transpose(-1, -2)?, lhs.shape())
            })?;
            return ctx.set_grad_with(1, || {
                summed_matmul(&lhs.transpose(-1, -2)?, &grad, rhs.shape())
            });
        }
        _ => unreachable!("{} isn't a tensor op", op.name()),
    };
    ctx.set_grad(0, first)
}

fn binary_grad(f: Binary, ctx: &Backward<'_>, input: usize, grad: Tensor) -> Result<Tensor> {
    let (a, b) = (|| ctx.input(0), || ctx.input(1));
    let if_larger = |grad, larger, smaller| {
        ternary(
            f.name(),
            Ternary::MaxBackward,
            [
                Cow::Owned(grad),
                Cow::Borrowed(larger),
                Cow::Borrowed(smaller),
            ],
        )
    };
    let times = |grad: Tensor, slope: Tensor| binary_owned(Binary::Mul, slope, &grad);
    let grad = match (f, input) {
        (Binary::Add | Binary::Sub, _) => grad,
        (Binary::Mul, 0) => binary_owned(Binary::Mul, grad, b())?,
        (Binary::Mul, _) => binary_owned(Binary::Mul, grad, a())?,
        (Binary::Div, 0) => binary_owned(Binary::Div, grad, b())?,
        // Dividing twice, since b² can overflow where the gradient doesn't.
        (Binary::Div, _) => times(
            grad,
            binary_owned(Binary::Div, binary(Binary::Div, a(), b())?, b())?,
        )?,
        (Binary::Max, 0) | (Binary::Min, 1) => if_larger(grad, a(), b())?,
        (Binary::Max | Binary::Min, _) => if_larger(grad, b(), a())?,
        (Binary::Pow, 0) => {
            // a⁰ is flat, even at a = 0.
            let lowered = b().try_sub(1)?.masked_fill(&b().eq(0)?, 0)?;
            times(
                grad,
                binary_owned(Binary::Mul, binary(Binary::Pow, a(), &lowered)?, b())?,
            )?
        }
        (Binary::Pow, _) => {
            // As in PyTorch, 0ᵇ is flat for b of 0 or more.
            let slope = binary_owned(Binary::Mul, binary(Binary::Pow, a(), b())?, &a().log()?)?;
            times(
                grad,
                slope.masked_fill(&a().eq(0)?.logical_and(&b().ge(0)?)?, 0)?,
            )?
        }
    };
    let grad = sum_to_shape(grad, ctx.input_shape(input))?;
    match (f, input) {
        (Binary::Sub | Binary::Div, 1) => unary_owned(Unary::Neg, grad),
        _ => Ok(grad),
    }
}

fn split(ctx: &mut Backward<'_>, dim: usize, size: usize) -> Result<()> {
    let shape = ctx.input_shape(0);
    for output in 0..shape[dim].div_ceil(size) {
        if let Some(grad) = ctx.grad_of(output) {
            add_to_region(
                ctx,
                &Region::whole(shape).narrowed(dim, output * size, grad.shape()[dim]),
                &grad,
            )?;
        }
    }
    Ok(())
}

fn add_to_region(ctx: &mut Backward<'_>, region: &Region, grad: &Tensor) -> Result<()> {
    ctx.add_to_grad(|mut sum| {
        let part = binary(Binary::Add, &sum.part(region), grad)?;
        write_region(&mut sum, region, &part).map(|()| sum)
    })
}
