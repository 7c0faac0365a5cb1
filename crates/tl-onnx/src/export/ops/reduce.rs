//! Reductions, rankings and other ops along a dimension.

use tl_kernels::internal::Reduced;
use tl_nn::DType;

use super::call::Call;
use crate::export::graph::{Value, axis, int};

fn dims(axes: &Reduced) -> Vec<usize> {
    (0..axes.shape.len())
        .filter(|&dim| axes.covers(dim))
        .collect()
}

pub(super) fn over<'g>(call: &Call<'g>, op: &'static str, axes: &Reduced) -> Value<'g> {
    call.wide(0).reduce(op, &dims(axes), axes.keep)
}

pub(super) fn variance<'g>(
    call: &Call<'g>,
    axes: &Reduced,
    correction: usize,
    root: bool,
) -> Value<'g> {
    let (x, dims) = (call.wide(0), dims(axes));
    let deviations = x - x.reduce("ReduceMean", &dims, true);
    let freedom = (call.graph.size(axes.count()) - correction as f64).binary("Max", 0.0);
    let variance =
        (deviations * deviations).reduce("ReduceSum", &dims, axes.keep) / freedom.cast(x.dtype);
    if root {
        variance.unary("Sqrt")
    } else {
        variance
    }
}

pub(super) fn arg_extreme<'g>(call: &Call<'g>, largest: bool) -> Value<'g> {
    let op = if largest { "ArgMax" } else { "ArgMin" };
    along_dim(call, |x| {
        x.op(op, &[], &[int("axis", -1)]).typed(DType::I64)
    })
}

pub(super) fn arg_top<'g>(call: &Call<'g>, k: usize, largest: bool) -> Value<'g> {
    let k = Some(call.graph.sizes(&[k]));
    along_dim(call, |x| {
        x.node("TopK", &[k], &[int("largest", largest.into())], 2)[1].typed(DType::I64)
    })
}

pub(super) fn cumsum<'g>(call: &Call<'g>, dim: usize) -> Value<'g> {
    along_dim(call, |x| x.binary("CumSum", call.graph.size(dim)))
}

pub(super) fn softmax<'g>(call: &Call<'g>, dim: usize, log: bool) -> Value<'g> {
    along_dim(call, |x| {
        x.op(
            if log { "LogSoftmax" } else { "Softmax" },
            &[],
            &[axis(dim)],
        )
    })
}

/// Gives a scalar the dimension that ONNX asks for.
fn along_dim<'g>(call: &Call<'g>, op: impl Fn(Value<'g>) -> Value<'g>) -> Value<'g> {
    match call.rank(0) {
        0 => op(call.wide(0).flatten()).reshape(call.outputs[0]),
        _ => op(call.wide(0)),
    }
}
