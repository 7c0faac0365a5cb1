//! Normalisations.

use super::call::Call;
use crate::export::graph::{Value, axis, float};

/// The result, and the mean and the variance that it used.
pub(super) fn batch<'g>(call: &Call<'g>, eps: f64) -> Vec<Value<'g>> {
    let (x, rank) = (call.input(0), call.rank(0));
    let (mean, variance) = call.optional(3).zip(call.optional(4)).unwrap_or_else(|| {
        let dims: Vec<_> = (0..rank).filter(|&dim| dim != 1).collect();
        let mean = x.reduce("ReduceMean", &dims, false);
        let deviations = x - mean.along(1, rank);
        (
            mean,
            (deviations * deviations).reduce("ReduceMean", &dims, false),
        )
    });
    let or_full = |input, number| {
        call.optional(input)
            .unwrap_or_else(|| call.graph.full(&call.shape(0)[1..2], number, x.dtype))
    };
    let inputs = [or_full(1, 1.0), or_full(2, 0.0), mean, variance];
    vec![
        x.op("BatchNormalization", &inputs, &[float("epsilon", eps)]),
        mean,
        variance,
    ]
}

pub(super) fn layer<'g>(call: &Call<'g>, dims: usize, eps: f64) -> Value<'g> {
    let (x, first) = (call.input(0), call.rank(0) - dims);
    let weight = call
        .optional(1)
        .unwrap_or_else(|| call.graph.full(&call.shape(0)[first..], 1.0, x.dtype));
    x.node(
        "LayerNormalization",
        &[Some(weight), call.optional(2)],
        &[axis(first), float("epsilon", eps)],
        1,
    )[0]
}

pub(super) fn rms<'g>(call: &Call<'g>, dims: usize, eps: f64) -> Value<'g> {
    let (x, dims) = (
        call.input(0),
        Vec::from_iter(call.rank(0) - dims..call.rank(0)),
    );
    let scaled = x / (x.binary("Pow", 2.0).reduce("ReduceMean", &dims, true) + eps).unary("Sqrt");
    call.optional(1).map_or(scaled, |weight| scaled * weight)
}

/// An instance norm of the groups, since GroupNormalization has a weight for each channel only from opset 21 on.
pub(super) fn group<'g>(call: &Call<'g>, groups: usize, eps: f64) -> Value<'g> {
    let (x, shape) = (call.input(0), call.shape(0));
    let instance_norm = |x: Value<'g>, affine: [Option<Value<'g>>; 2]| {
        let or_full = |index: usize, number| {
            affine[index].unwrap_or_else(|| call.graph.full(&[groups], number, x.dtype))
        };
        x.op(
            "InstanceNormalization",
            &[or_full(0, 1.0), or_full(1, 0.0)],
            &[float("epsilon", eps)],
        )
    };
    let (weight, bias) = (call.optional(1), call.optional(2));
    if groups == shape[1] && shape.len() > 2 {
        return instance_norm(x, [weight, bias]);
    }
    let grouped = x.reshape(&[
        shape[0],
        groups,
        shape[1..].iter().product::<usize>() / groups,
    ]);
    let normed = instance_norm(grouped, [None; 2]).reshape(shape);
    let scaled = weight.map_or(normed, |weight| normed * weight.along(1, shape.len()));
    bias.map_or(scaled, |bias| scaled + bias.along(1, shape.len()))
}
