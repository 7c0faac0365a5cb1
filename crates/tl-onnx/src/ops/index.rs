//! Gathering and scattering.

use tl_nn::{DType, Result, Tensor};

use super::call::{Call, along, dim, expect_integers};
use super::create::positions;
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("Compress", 2..=2, compress),
    op("Gather", 2..=2, gather),
    op("GatherElements", 2..=2, gather_elements),
    op("GatherND", 2..=2, gather_nd),
    op("NonZero", 1..=1, |_| kernel(non_zero)),
    op("Scatter", 3..=3, scatter_elements),
    op("ScatterElements", 3..=3, scatter_elements),
    op("ScatterND", 3..=3, scatter_nd),
];

/// `x[indices]` along `dim`.
pub(super) fn take(x: &Tensor, dim: usize, indices: &Tensor) -> Result<Tensor> {
    expect_integers(indices)?;
    // The largest i64 would be taken for padding, and read as zeros.
    x.index(dim, &indices.to_dtype(DType::I64)?.minimum(i64::MAX - 1)?)
}

/// `indices` into a dimension of `len`, checked and counted from the front.
fn resolved(indices: &Tensor, len: usize) -> Result<Tensor> {
    take(&positions(len)?, 0, indices)
}

fn gather(spec: &mut Spec) -> Kernel {
    let axis = spec.get_or("axis", 0);
    kernel(move |call| {
        let (x, indices) = (call.input(0), call.input(1));
        let dim = dim(axis, x.ndim())?;
        // One position is a view.
        match indices.shape() {
            [] if call.is_static(1) => x.select(dim, call.ints(1)?[0]),
            [1] if call.is_static(1) => x.narrow(dim, call.ints(1)?[0], 1),
            _ => take(x, dim, indices),
        }
    })
}

fn gather_elements(spec: &mut Spec) -> Kernel {
    let axis = spec.get_or("axis", 0);
    kernel(move |call| {
        let (x, dim) = (call.input(0), dim(axis, call.input(0).ndim())?);
        x.gather(dim, &resolved(call.input(1), x.shape()[dim])?)
    })
}

/// `x` with the dimensions merged that the last dimension of `indices` has coordinates in, after
/// `batch_dims` that they share, and the position in those for each list of coordinates.
fn rows_and_positions(x: &Tensor, indices: &Tensor, batch_dims: usize) -> Result<(Tensor, Tensor)> {
    let (shape, index_shape) = (x.shape(), indices.shape());
    let fits = |&(&count, lists): &(&usize, &[usize])| {
        batch_dims <= lists.len()
            && batch_dims + count <= shape.len()
            && lists[..batch_dims] == shape[..batch_dims]
    };
    let Some((&count, lists)) = index_shape.split_last().filter(fits) else {
        bail!(
            Shape,
            "indices of shape {index_shape:?} don't fit data of shape {shape:?}"
        );
    };
    let (merged, inner) = shape.split_at(batch_dims + count);
    let batches = [&lists[..batch_dims], &vec![1; lists.len() - batch_dims]].concat();
    let mut rows = positions(batches.iter().product())?
        .reshape(batches)?
        .expand(lists)?;
    for (i, &len) in merged[batch_dims..].iter().enumerate() {
        rows = rows
            .try_mul(len as i64)?
            .try_add(resolved(&indices.select(-1, i)?, len)?)?;
    }
    Ok((
        x.reshape([&[merged.iter().product()], inner].concat())?,
        rows,
    ))
}

fn gather_nd(spec: &mut Spec) -> Kernel {
    let batch_dims = spec.get_or("batch_dims", 0);
    kernel(move |call| {
        let (rows, positions) = rows_and_positions(call.input(0), call.input(1), batch_dims)?;
        rows.index(0, &positions)
    })
}

/// Whether a scatter adds, or else replaces.
fn adds(spec: &mut Spec) -> bool {
    spec.choice("reduction", &[("none", false), ("add", true)])
}

fn scatter_nd(spec: &mut Spec) -> Kernel {
    let adds = adds(spec);
    kernel(move |call| {
        let (x, updates) = (call.input(0), call.input(2));
        let (rows, targets) = rows_and_positions(x, call.read(1)?, 0)?;
        expect_updates(updates, &[targets.shape(), &rows.shape()[1..]].concat())?;
        scatter(&rows, &targets, updates, adds)?.reshape(x.shape())
    })
}

fn scatter_elements(spec: &mut Spec) -> Kernel {
    let (axis, adds) = (spec.get_or("axis", 0), adds(spec));
    kernel(move |call| {
        let (x, indices, updates) = (call.input(0), call.read(1)?, call.input(2));
        expect_updates(updates, indices.shape())?;
        let dim = dim(axis, x.ndim())?;
        let targets = positions(x.numel())?
            .reshape(x.shape())?
            .gather(dim, &resolved(indices, x.shape()[dim])?)?;
        scatter(&x.flatten(0)?, &targets, updates, adds)?.reshape(x.shape())
    })
}

fn expect_updates(updates: &Tensor, shape: &[usize]) -> Result<()> {
    if updates.shape() != shape {
        bail!(
            Shape,
            "expected updates of shape {shape:?}, got {:?}",
            updates.shape()
        );
    }
    Ok(())
}

/// Adds to, or replaces, the `rows` that `targets` name. Of several replacements, the last stays.
fn scatter(rows: &Tensor, targets: &Tensor, updates: &Tensor, adds: bool) -> Result<Tensor> {
    let (len, targets) = (rows.shape()[0], targets.flatten(0)?.contiguous()?);
    let updates = updates.reshape([&[targets.numel()], &rows.shape()[1..]].concat())?;
    if adds {
        return rows.index_add(0, &targets, &updates);
    }
    let mut sources = positions(len)?;
    let slots = sources.as_mut_slice::<i64>()?;
    for (i, &target) in targets.as_slice::<i64>()?.iter().enumerate() {
        slots[target as usize] = (len + i) as i64;
    }
    Tensor::cat(&[rows, &updates], 0)?.index_select(0, &sources)
}

/// The row-major positions of the elements that aren't zero.
fn true_positions(x: &Tensor) -> Result<Tensor> {
    let mask = x.to_dtype(DType::Bool)?.contiguous()?;
    let found = (0..)
        .zip(mask.as_slice::<bool>()?)
        .filter(|(_, is_true)| **is_true);
    let mut list = Tensor::zeros([found.clone().count()], DType::I64)?;
    list.as_mut_slice::<i64>()?
        .iter_mut()
        .zip(found)
        .for_each(|(slot, (at, _))| *slot = at);
    Ok(list)
}

fn non_zero(call: &mut Call) -> Result<Tensor> {
    let x = call.read(0)?;
    let (found, shape) = (
        true_positions(x)?,
        if x.ndim() == 0 { &[1] } else { x.shape() },
    );
    let coordinates = |(dim, &len): (usize, &usize)| {
        let all = positions(len)?
            .reshape(along(dim, len, shape.len()))?
            .expand(shape)?;
        all.flatten(0)?.index_select(0, &found)
    };
    Tensor::stack(
        &shape
            .iter()
            .enumerate()
            .map(coordinates)
            .collect::<Result<Vec<_>>>()?,
        0,
    )
}

fn compress(spec: &mut Spec) -> Kernel {
    let axis: Option<i64> = spec.get("axis");
    kernel(move |call| {
        let (x, kept) = (call.input(0), true_positions(call.read(1)?)?);
        axis.map_or_else(
            || x.flatten(0)?.index_select(0, &kept),
            |axis| x.index_select(axis, &kept),
        )
    })
}
