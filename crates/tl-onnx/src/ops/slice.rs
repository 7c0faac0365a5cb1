//! Cutting, joining and padding.

use tl_nn::{PadMode, Result, Step, Tensor};

use super::call::{Call, dim, dims, sizes};
use super::operator::{Kernel, MANY, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("Concat", 1..=MANY, concat),
    op("Pad", 1..=4, pad),
    op("Slice", 1..=5, slice),
    op("Split", 1..=2, split),
    op("Trilu", 1..=2, trilu),
];

fn concat(spec: &mut Spec) -> Kernel {
    let axis: i64 = spec.required("axis");
    kernel(move |call| Tensor::cat(&call.all().collect::<Vec<_>>(), axis))
}

fn split(spec: &mut Spec) -> Kernel {
    let (axis, lengths, count) = (
        spec.get_or("axis", 0),
        spec.list("split", 1),
        spec.outputs.len(),
    );
    spec.only("num_outputs", count);
    spec.gives_outputs(count);
    Box::new(move |call| {
        let (x, dim) = (call.input(0), dim(axis, call.input(0).ndim())?);
        let lengths = match lengths.get(call)? {
            Some(lengths) => sizes(&lengths)?,
            None => {
                let (total, each) = (x.shape()[dim], x.shape()[dim].div_ceil(count.max(1)));
                (0..count)
                    .map(|i| total.saturating_sub(i * each).min(each))
                    .collect()
            }
        };
        if lengths.len() != count {
            bail!(Shape, "it has {count} outputs, but {} sizes", lengths.len());
        }
        Ok(x.split_with_sizes(lengths, dim)?.into_iter().collect())
    })
}

fn slice(spec: &mut Spec) -> Kernel {
    let (starts, ends) = (spec.list("starts", 1), spec.list("ends", 2));
    let (axes, steps) = (spec.list("axes", 3), spec.list("steps", 4));
    kernel(move |call| {
        let (mut x, starts, ends) = (
            call.input(0).clone(),
            starts.required(call)?,
            ends.required(call)?,
        );
        let axes = axes
            .get(call)?
            .unwrap_or_else(|| (0..starts.len() as i64).collect());
        let steps = steps.get(call)?.unwrap_or_else(|| vec![1; starts.len()]);
        if [&ends, &axes, &steps]
            .iter()
            .any(|list| list.len() != starts.len())
        {
            bail!(Shape, "expected as many ends, axes and steps as starts");
        }
        for (i, dim) in dims(Some(&axes), x.ndim())?.into_iter().enumerate() {
            x = slice_along(&x, dim, starts[i], ends[i], steps[i])?;
        }
        Ok(x)
    })
}

fn slice_along(x: &Tensor, dim: usize, start: i64, end: i64, step: i64) -> Result<Tensor> {
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    let size = x.shape()[dim] as i64;
    if step >= 0 || size == 0 {
        return x.select(dim, Step(start..end, stride));
    }
    let from_front =
        |at: i64, least: i64| (if at < 0 { at + size } else { at }).clamp(least, size - 1);
    let covered = x.select(dim, from_front(end, -1) + 1..from_front(start, 0) + 1)?;
    covered.flip([dim])?.select(dim, Step(.., stride))
}

fn pad(spec: &mut Spec) -> Kernel {
    let modes = [
        ("constant", None),
        ("reflect", Some(PadMode::Reflect)),
        ("edge", Some(PadMode::Replicate)),
        ("wrap", Some(PadMode::Circular)),
    ];
    let (mode, pads, value) = (
        spec.choice("mode", &modes),
        spec.list("pads", 1),
        spec.get_or("value", 0.0),
    );
    kernel(move |call| {
        let (x, widths) = (call.input(0), pad_widths(call, &pads.required(call)?)?);
        if widths.iter().all(|&width| width == 0) {
            return Ok(x.clone());
        }
        let Some(mode) = mode else {
            let is_given = call.optional(2).is_some_and(|value| value.numel() > 0);
            return x.pad_with(
                widths,
                PadMode::Constant(if is_given { call.number(2)? } else { value }),
            );
        };
        // Only a constant border can be negative.
        let (cropped, added): (Vec<_>, Vec<_>) = widths
            .iter()
            .map(|&width| (width.min(0), width.max(0)))
            .unzip();
        if added == widths {
            x.pad_with(added, mode)
        } else {
            x.pad(cropped)?.pad_with(added, mode)
        }
    })
}

/// Puts ONNX's amounts, which are all those before and then all those after, in PyTorch's order.
fn pad_widths(call: &Call, pads: &[i64]) -> Result<Vec<i64>> {
    let (rank, axes) = (
        call.input(0).ndim(),
        call.optional(3).map(|_| call.ints(3)).transpose()?,
    );
    let dims = dims(axes.as_deref(), rank)?;
    if pads.len() != 2 * dims.len() {
        bail!(
            Shape,
            "expected two pads for each of {} axes, got {}",
            dims.len(),
            pads.len()
        );
    }
    let mut widths = vec![[0; 2]; rank];
    for (i, dim) in dims.iter().enumerate() {
        widths[rank - 1 - dim] = [pads[i], pads[i + dims.len()]];
    }
    Ok(widths.concat())
}

fn trilu(spec: &mut Spec) -> Kernel {
    let upper = spec.get_or("upper", true);
    kernel(move |call| {
        let diagonal: i64 = call.optional(1).map_or(Ok(0), |_| call.number(1))?;
        if upper {
            call.input(0).triu(diagonal)
        } else {
            call.input(0).tril(diagonal)
        }
    })
}
