//! How each tensor op is computed, and what it saves for its derivative.

use std::borrow::Cow;
use std::mem;

use tl_kernels::PadMode;
use tl_kernels::internal::{Binary, Fold, Op, Region, Unary};
use tl_simd::internal::Ternary;

use crate::autograd::Forward;
use crate::create::uninit_in_order;
use crate::error::Result;
use crate::kernels::border::{add_borders, add_constant_borders};
use crate::kernels::cast::cast;
use crate::kernels::elementwise::{combine, ternary, unary, unary_backward, unary_owned};
use crate::kernels::index::{Indices, add_elements, add_rows, read_elements, read_rows};
use crate::kernels::matmul::matmul;
use crate::kernels::place::{flip, interleave, write_region};
use crate::kernels::plain::{compare, select};
use crate::kernels::rank::{first_extreme, top};
use crate::kernels::reduce::reduce;
use crate::kernels::scan::cumsum;
use crate::kernels::softmax::softmax;
use crate::kernels::statistics::{log_sum_exp, variance};
use crate::patterns::one_hot;
use crate::shape::Shape;
use crate::tensor::Tensor;

pub(super) fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let x = ctx.input(0);
    match *op {
        Op::Unary(f) => {
            let reads_output = f.derivative_reads_output();
            if !reads_output && f != Unary::Neg {
                ctx.save_inputs([0])?;
            }
            let output = match ctx.take(0) {
                Cow::Owned(x) => unary_owned(f, x)?,
                Cow::Borrowed(x) => unary(f, x)?,
            };
            if reads_output {
                ctx.save_output(output)
            } else {
                Ok(output)
            }
        }
        Op::UnaryBackward(f) => {
            ctx.save_inputs([0, 1])?;
            let grad = ctx.take(0).into_owned();
            unary_backward(f, grad, ctx.input(1))
        }
        Op::Binary(f) => {
            let saves = match f {
                Binary::Add | Binary::Sub => [false; 2],
                Binary::Mul => [ctx.needs_grad(1), ctx.needs_grad(0)],
                Binary::Div => [ctx.needs_grad(1), true],
                _ => [true; 2],
            };
            ctx.save_inputs((0..2).filter(|&input| saves[input]))?;
            combine(f, ctx.take(0), ctx.take(1))
        }
        Op::MulAdd => {
            let saves = [ctx.needs_grad(1), ctx.needs_grad(0)];
            ctx.save_inputs((0..2).filter(|&input| saves[input]))?;
            ternary(
                op.name(),
                Ternary::MulAdd,
                [0, 1, 2].map(|input| ctx.take(input)),
            )
        }
        Op::Where => {
            ctx.save_inputs([2])?;
            select(op.name(), ctx.input(2), ctx.input(0), ctx.input(1))
        }
        Op::Cast(dtype) => cast(x, dtype),
        Op::Compare(comparison) => compare(op.name(), comparison, [ctx.take(0), ctx.take(1)]),
        Op::OneHot { classes } => one_hot(x, classes),

        Op::Reshape(shape) => x.reshaped(&shape),
        Op::Contiguous => x.row_major(),
        Op::Permute(order) => Ok(x.with_layout(x.layout.permuted(&order))),
        Op::Expand(shape) => Ok(x.with_layout(x.layout.broadcast_to(&shape))),
        Op::Slice(region) => Ok(x.part(&region)),
        Op::SliceAssign(region) => {
            let values = ctx.take(1);
            // In place, and so that the caller has its tensor back as it was after an error.
            let target = ctx.inputs[0]
                .as_mut()
                .expect("the op has this input")
                .to_mut();
            let link = mem::take(&mut target.link);
            write_region(target, &region, &values).inspect_err(|_| target.link = link)?;
            Ok(ctx.take(0).into_owned())
        }
        Op::Split { dim, size } => {
            let (x, len) = (x.detach(), x.shape()[dim]);
            let part =
                |start: usize| x.with_layout(x.layout.narrowed(dim, start, size.min(len - start)));
            (size..len)
                .step_by(size)
                .try_for_each(|start| ctx.push_output(part(start), false))?;
            Ok(part(0))
        }
        Op::Cat { dim } => {
            let (inputs, mut shape) = (|| ctx.inputs.iter().flatten(), Shape::of(x.shape()));
            shape[dim] = inputs().fold(0, |len, input| input.shape()[dim].saturating_add(len));
            let largest = inputs()
                .max_by_key(|input| input.numel())
                .map_or(x, |input| input);
            let mut output = uninit_in_order(&shape, &largest.layout.order(), x.dtype())
                .map_err(|error| error.within("cat"))?;
            if interleave(&mut output, dim, ctx.inputs) {
                return Ok(output);
            }
            let mut start = 0;
            for input in inputs() {
                write_region(
                    &mut output,
                    &Region::whole(&shape).narrowed(dim, start, input.shape()[dim]),
                    input,
                )?;
                start += input.shape()[dim];
            }
            Ok(output)
        }
        Op::Pad {
            widths,
            mode: PadMode::Constant(value),
        } => add_constant_borders(x, &widths, value),
        Op::Pad { widths, mode } => {
            add_borders(x, &widths, mode).map_err(|error| error.within("pad"))
        }
        Op::Flip { dims } => flip(x, dims),

        Op::IndexSelect { dim } => {
            with_indices(op, ctx, dim, |x, indices, _| read_rows(x, dim, indices))
        }
        Op::Embedding { .. } => with_indices(op, ctx, 0, |x, indices, _| read_rows(x, 0, indices)),
        Op::Gather { dim } => {
            with_indices(op, ctx, dim, |x, indices, _| read_elements(x, dim, indices))
        }
        Op::IndexAdd { dim } => with_indices(op, ctx, dim, |x, indices, ctx| {
            add_rows(x.detach(), dim, indices, ctx.input(2))
        }),
        Op::ScatterAdd { dim } => with_indices(op, ctx, dim, |x, indices, ctx| {
            add_elements(x.detach(), dim, indices, ctx.input(2))
        }),

        Op::Reduce(Fold::Sum, axes) => {
            Ok(reduce(Fold::Sum, x, &axes.kept_shape())?.squeezed(&axes))
        }
        Op::Reduce(fold, axes) => {
            let output = reduce(fold, x, &axes.kept_shape())?.squeezed(&axes);
            ctx.save_inputs([0])?;
            ctx.save_output(output)
        }
        Op::Mean(axes) => reduce(Fold::Sum, x, &axes.kept_shape())?
            .squeezed(&axes)
            .try_div(axes.count() as f64),
        Op::Var {
            axes,
            correction,
            root,
        } => {
            let (result, deviations) = variance(x, &axes, correction, root, ctx.is_recorded())?;
            let output = cast(&result, x.dtype())?.squeezed(&axes);
            ctx.save_inputs([0])?;
            deviations
                .iter()
                .chain([&result])
                .try_for_each(|saved| ctx.save_extra(saved))?;
            Ok(output)
        }
        Op::LogSumExp(axes) => {
            let output = log_sum_exp(x, &axes)?.squeezed(&axes);
            ctx.save_inputs([0])?;
            ctx.save_output(output)
        }
        Op::ArgExtreme { largest } => first_extreme(x, largest),
        Op::ArgTop { k, largest } => top(x, k, largest),
        Op::Cumsum { dim } => cumsum(x, dim),
        Op::Softmax { dim, log } => {
            let output = softmax(log, x, dim)?;
            ctx.save_output(output)
        }

        Op::Matmul => {
            ctx.save_inputs([0, 1])?;
            matmul(ctx.input(0), ctx.input(1))
        }
        _ => unreachable!("{} isn't a tensor op", op.name()),
    }
}

/// Checks input 1 as indices along `dim` of input 0, and saves them.
fn with_indices(
    op: &Op,
    ctx: &mut Forward<'_, '_>,
    dim: usize,
    compute: impl FnOnce(&Tensor, &Indices, &Forward<'_, '_>) -> Result<Tensor>,
) -> Result<Tensor> {
    let indices = Indices::new(op.name(), ctx.input(1), dim, ctx.input(0).shape()[dim])?;
    ctx.save_extra(&indices.0)?;
    compute(ctx.input(0), &indices, ctx)
}
