//! Reading and adding by indices. The largest value of their dtype is padding, which ONNX lacks.

use tl_nn::{DType, Result, Tensor};

use super::call::{Argument, Call};
use crate::export::graph::{Value, axis, string};

struct Indices<'g> {
    /// With 0 in place of padding.
    positions: Value<'g>,
    /// None if there can't be any.
    is_padding: Option<Value<'g>>,
}

impl<'g> Indices<'g> {
    fn new(Argument { value, traced }: Argument<'g>) -> Result<Self> {
        let positions = value.cast(DType::I64);
        let padding = match value.dtype {
            DType::I32 => i32::MAX.into(),
            DType::U32 => u32::MAX.into(),
            _ => i64::MAX,
        };
        let has_padding = |known: &Tensor| known.eq(padding)?.any(..)?.item();
        if value.dtype == DType::U8 || !traced.constant.as_ref().map_or(Ok(true), has_padding)? {
            return Ok(Self {
                positions,
                is_padding: None,
            });
        }
        let is_padding = positions.equal(
            value
                .graph
                .converted(Tensor::full([], padding, DType::I64), DType::I64),
        );
        Ok(Self {
            positions: positions.unless(is_padding, 0.0),
            is_padding: Some(is_padding),
        })
    }

    /// The second input, which is a list or a scalar, as a list.
    fn list(call: &Call<'g>) -> Result<Self> {
        let mut argument = call.argument(1);
        if call.rank(1) != 1 {
            argument.value = argument.value.flatten();
        }
        Self::new(argument)
    }

    fn along(&self, dim: usize, rank: usize) -> Self {
        Self {
            positions: self.positions.along(dim, rank),
            is_padding: self.is_padding.map(|mask| mask.along(dim, rank)),
        }
    }

    fn zeroed(&self, values: Value<'g>) -> Value<'g> {
        self.is_padding
            .map_or(values, |mask| values.wide().unless(mask, 0.0))
    }

    fn add(&self, call: &Call<'g>, dim: usize) -> Value<'g> {
        let source = self.zeroed(call.wide(2));
        let targets = self.positions.binary("Expand", source.shape());
        call.wide(0).op(
            "ScatterElements",
            &[targets, source],
            &[axis(dim), string("reduction", "add")],
        )
    }
}

pub(super) fn select<'g>(call: &Call<'g>, dim: usize) -> Result<Value<'g>> {
    let indices = Indices::list(call)?;
    Ok(indices
        .along(dim, call.rank(0))
        .zeroed(call.input(0).gather(dim, indices.positions)))
}

pub(super) fn add<'g>(call: &Call<'g>, dim: usize) -> Result<Value<'g>> {
    Ok(Indices::list(call)?.along(dim, call.rank(0)).add(call, dim))
}

pub(super) fn gather<'g>(call: &Call<'g>, dim: usize) -> Result<Value<'g>> {
    let indices = Indices::new(call.argument(1))?;
    Ok(indices.zeroed(
        call.input(0)
            .op("GatherElements", &[indices.positions], &[axis(dim)]),
    ))
}

pub(super) fn scatter_add<'g>(call: &Call<'g>, dim: usize) -> Result<Value<'g>> {
    Ok(Indices::new(call.argument(1))?.add(call, dim))
}

pub(super) fn one_hot<'g>(call: &Call<'g>, classes: usize) -> Value<'g> {
    call.wide(0)
        .unsqueeze(&[call.rank(0)])
        .equal(call.graph.size(classes).positions())
}
