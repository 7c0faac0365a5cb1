//! Reductions, running sums and rankings.

use tl_nn::{DType, KeepDim, Result, Tensor};

use super::arithmetic::{divide, in_f64};
use super::call::{dim, dims, sizes};
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("ArgMax", 1..=1, |spec| position(spec, |x, dim| x.argmax(dim))),
    op("ArgMin", 1..=1, |spec| position(spec, |x, dim| x.argmin(dim))),
    op("CumSum", 2..=2, cumsum),
    op("ReduceL1", 1..=2, |spec| reduce(spec, |x, dims| x.abs()?.sum(dims))),
    op("ReduceL2", 1..=2, |spec| reduce(spec, l2)),
    op("ReduceLogSum", 1..=2, |spec| reduce(spec, |x, dims| x.sum(dims)?.log())),
    op("ReduceLogSumExp", 1..=2, |spec| reduce(spec, |x, dims| x.logsumexp(dims))),
    op("ReduceMax", 1..=2, |spec| reduce(spec, |x, dims| extreme(x, dims, true))),
    op("ReduceMean", 1..=2, |spec| reduce(spec, mean)),
    op("ReduceMin", 1..=2, |spec| reduce(spec, |x, dims| extreme(x, dims, false))),
    op("ReduceProd", 1..=2, |spec| reduce(spec, |x, dims| x.prod(dims))),
    op("ReduceSum", 1..=2, |spec| reduce(spec, |x, dims| x.sum(dims))),
    op("ReduceSumSquare", 1..=2, |spec| reduce(spec, |x, dims| x.square()?.sum(dims))),
    op("TopK", 1..=2, top_k),
];

type Kept<'a> = KeepDim<&'a [usize]>;

fn reduce(spec: &mut Spec, f: fn(&Tensor, Kept) -> Result<Tensor>) -> Kernel {
    let (axes, keeps) = (spec.list("axes", 1), spec.get_or("keepdims", true));
    let empty_means_none = spec.get_or("noop_with_empty_axes", false);
    kernel(move |call| {
        let (x, axes) = (
            call.input(0),
            axes.get(call)?.filter(|axes| !axes.is_empty()),
        );
        if axes.is_none() && empty_means_none {
            return f(&x.reshape([x.numel(), 1])?, KeepDim(&[1]))?
                .to_dtype(x.dtype())?
                .reshape(x.shape());
        }
        let dims = dims(axes.as_deref(), x.ndim())?;
        let result = f(x, KeepDim(&dims))?.to_dtype(x.dtype())?;
        let others = (0..x.ndim())
            .filter(|dim| !dims.contains(dim))
            .map(|dim| x.shape()[dim]);
        if keeps {
            Ok(result)
        } else {
            result.reshape(others.collect::<Vec<_>>())
        }
    })
}

fn mean(x: &Tensor, dims: Kept) -> Result<Tensor> {
    if x.dtype().is_floating_point() {
        return x.mean(dims);
    }
    let count: usize = dims.0.iter().map(|&dim| x.shape()[dim]).product();
    divide(&x.sum(dims)?, &Tensor::full([], count as i64, DType::I64)?)
}

fn l2(x: &Tensor, dims: Kept) -> Result<Tensor> {
    if x.dtype().is_floating_point() {
        x.norm(dims)
    } else {
        in_f64(x, |x| x.norm(dims))
    }
}

fn extreme(x: &Tensor, dims: Kept, largest: bool) -> Result<Tensor> {
    if x.numel() > 0 {
        return if largest { x.amax(dims) } else { x.amin(dims) };
    }
    let nothing = x.sum(dims)?.to_dtype(x.dtype())?;
    let pick = |least: i64, most: i64| nothing.full_like(if largest { least } else { most });
    match x.dtype() {
        DType::Bool => pick(0, 1),
        DType::U8 => pick(0, u8::MAX.into()),
        DType::U32 => pick(0, u32::MAX.into()),
        DType::I32 => pick(i32::MIN.into(), i32::MAX.into()),
        DType::I64 => pick(i64::MIN, i64::MAX),
        _ => nothing.full_like(if largest {
            f64::NEG_INFINITY
        } else {
            f64::INFINITY
        }),
    }
}

fn position(spec: &mut Spec, f: fn(&Tensor, usize) -> Result<Tensor>) -> Kernel {
    let (axis, keeps) = (spec.get_or("axis", 0), spec.get_or("keepdims", true));
    let last_wins = spec.get_or("select_last_index", false);
    kernel(move |call| {
        let (x, dim) = (call.input(0), dim(axis, call.input(0).ndim())?);
        let found = match last_wins {
            true => f(&x.flip([dim])?, dim)?
                .try_neg()?
                .try_add(x.shape()[dim] as i64 - 1)?,
            false => f(x, dim)?,
        };
        if keeps {
            found.unsqueeze(dim)
        } else {
            Ok(found)
        }
    })
}

fn cumsum(spec: &mut Spec) -> Kernel {
    let (exclusive, reverse) = (
        spec.get_or("exclusive", false),
        spec.get_or("reverse", false),
    );
    kernel(move |call| {
        let dim = dim(call.number(1)?, call.input(0).ndim())?;
        let turned = |x: &Tensor| {
            if reverse {
                x.flip([dim])
            } else {
                Ok(x.clone())
            }
        };
        let mut x = turned(call.input(0))?;
        if exclusive && x.shape()[dim] > 0 {
            x = Tensor::cat(
                &[x.narrow(dim, 0, 1)?.zeros_like()?, x.select(dim, ..-1)?],
                dim,
            )?;
        }
        turned(&x.cumsum(dim)?.to_dtype(x.dtype())?)
    })
}

fn top_k(spec: &mut Spec) -> Kernel {
    let (axis, largest, k) = (
        spec.get_or("axis", -1i64),
        spec.get_or("largest", true),
        spec.get("k"),
    );
    // Where any order will do, so does a sorted one.
    spec.allow("sorted");
    spec.gives_outputs(2);
    Box::new(move |call| {
        let k = sizes(&[k.map_or_else(|| call.number(1), Ok)?])?[0];
        let (values, indices) = call.input(0).topk_with(k, axis, largest)?;
        Ok(vec![values, indices])
    })
}
