//! Cutting, joining and padding.

use tl_kernels::internal::Region;
use tl_nn::{DType, PadMode, Result};

use super::call::Call;
use crate::error::bail;
use crate::export::graph::{Value, axis, string};
use crate::export::value::Operand;

pub(super) fn slice<'g>(x: Value<'g>, shape: &[usize], region: &Region) -> Value<'g> {
    let Region {
        starts,
        lens,
        steps,
    } = region;
    let dropped: Vec<_> = (0..shape.len()).filter(|&dim| steps[dim] == 0).collect();
    let bounds = |dim: usize| {
        let (len, step) = if steps[dim] == 0 {
            (1, 1)
        } else {
            (lens[dim], steps[dim])
        };
        let end = len
            .saturating_mul(step)
            .saturating_add(starts[dim])
            .min(shape[dim]);
        (len < shape[dim]).then_some([starts[dim], end, dim, step.min(shape[dim])])
    };
    let cuts: Vec<_> = (0..shape.len()).filter_map(bounds).collect();
    if cuts.is_empty() {
        return x.squeeze(&dropped);
    }
    let lists = [0, 1, 2, 3].map(|field| {
        x.graph
            .sizes(&Vec::from_iter(cuts.iter().map(|cut| cut[field])))
    });
    x.op("Slice", &lists, &[]).squeeze(&dropped)
}

pub(super) fn slice_assign<'g>(call: &Call<'g>, region: &Region) -> Value<'g> {
    let x = call.wide(0);
    let positions = x
        .unary("Size")
        .typed(DType::I64)
        .positions()
        .reshape_as(x.shape());
    let targets = slice(positions, call.shape(0), region);
    let values = call.wide(1).binary("Expand", targets.shape());
    x.flatten()
        .op(
            "ScatterElements",
            &[targets.flatten(), values.flatten()],
            &[],
        )
        .reshape_as(x.shape())
}

pub(super) fn split<'g>(call: &Call<'g>, dim: usize) -> Vec<Value<'g>> {
    let lens: Vec<_> = call.outputs.iter().map(|shape| shape[dim]).collect();
    call.input(0).node(
        "Split",
        &[Some(call.graph.sizes(&lens))],
        &[axis(dim)],
        lens.len(),
    )
}

pub(super) fn cat<'g>(call: &Call<'g>, dim: usize) -> Value<'g> {
    let others: Vec<_> = (1..call.inputs.len())
        .map(|index| call.input(index))
        .collect();
    call.input(0).op("Concat", &others, &[axis(dim)])
}

pub(super) fn flip<'g>(call: &Call<'g>, dims: u8) -> Value<'g> {
    let dims: Vec<_> = (0..call.rank(0))
        .filter(|dim| dims >> dim & 1 == 1)
        .collect();
    if dims.is_empty() {
        return call.input(0);
    }
    let each = |bound| call.graph.ints(&vec![bound; dims.len()]);
    call.input(0).op(
        "Slice",
        &[each(-1), each(i64::MIN), call.graph.sizes(&dims), each(-1)],
        &[],
    )
}

pub(super) fn pad<'g>(call: &Call<'g>, widths: &[[usize; 2]], mode: PadMode) -> Result<Value<'g>> {
    let x = call.wide(0);
    Ok(match mode {
        _ if widths.is_empty() => x,
        PadMode::Constant(value) => pad_with_number(x, widths, value),
        PadMode::Reflect => x.op("Pad", &[pads(x, widths)], &[string("mode", "reflect")]),
        PadMode::Replicate => x.op("Pad", &[pads(x, widths)], &[string("mode", "edge")]),
        // Pad wraps only from opset 19 on.
        PadMode::Circular => widths
            .iter()
            .enumerate()
            .filter(|(_, widths)| **widths != [0; 2])
            .fold(x, |x, (dim, &[before, after])| {
                let len = call.shape(0)[dim];
                let part = |start, end| {
                    x.op(
                        "Slice",
                        &[start, end, dim].map(|bound| call.graph.sizes(&[bound])),
                        &[],
                    )
                };
                part(len - before, len).op("Concat", &[x, part(0, after)], &[axis(dim)])
            }),
        _ => bail!(InvalidArgument, "ONNX has no padding like {mode:?}"),
    })
}

pub(super) fn pad_with_number<'g>(x: Value<'g>, widths: &[[usize; 2]], number: f64) -> Value<'g> {
    x.op("Pad", &[pads(x, widths), number.beside(x)], &[])
}

/// All widths before, and then all after.
fn pads<'g>(x: Value<'g>, widths: &[[usize; 2]]) -> Value<'g> {
    x.graph.sizes(&Vec::from_iter(
        (0..2).flat_map(|side| widths.iter().map(move |width| width[side])),
    ))
}
