//! `index_select` and `gather`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Indices, position, row_len};
use crate::create::{uninit, uninit_in_order};
use crate::error::Result;
use crate::kernels::with_bits;
use crate::shape::Shape;
use crate::tensor::{Tensor, data};
use tl_kernels::internal::{GRAIN, Layout, Walk, for_each_part};

/// The slices of `x` along `dim` that a list of indices names.
pub(crate) fn read_rows(x: &Tensor, dim: usize, indices: &Indices) -> Result<Tensor> {
    let list = indices.list()?;
    let mut shape = Shape::of(x.shape());
    shape[dim] = list.numel();
    let order = x.layout.order();
    let mut output = uninit_in_order(&shape, &order, x.dtype())?;
    if output.numel() == 0 {
        return Ok(output);
    }
    let len = row_len(&shape, &order, dim);
    let mut dims = order
        .iter()
        .map(|&other| (other, (shape[other], [x.strides()[other]])));
    let outside = Walk::new(
        dims.by_ref()
            .take_while(|&(other, _)| other != dim)
            .map(|(_, dim)| dim),
    );
    let inside = Walk::new(dims.map(|(_, dim)| dim));
    if inside.dim(0) != (len, [1]) {
        // The slices have gaps. Copying all of `x` could cost far more than the few that are read.
        let along = (0..x.ndim()).map(|other| (shape[other], usize::from(other == dim)));
        let expanded = list.with_layout(Layout::from_dims(list.layout.offset(), along));
        return read_elements(x, dim, &Indices(expanded));
    }
    let list = &data::<i64>(&list)?[..shape[dim]];
    let along = [x.shape()[dim], x.strides()[dim]];
    with_bits!(x.dtype(), B => {
        let output = cast_slice_mut(output.dense_bytes_mut());
        copy_rows::<B>(cast_slice(x.bytes()), &outside, along, list, len, output);
    });
    Ok(output)
}

fn copy_rows<B: Pod + Send + Sync>(
    values: &[B],
    outside: &Walk<1>,
    [size, stride]: [usize; 2],
    list: &[i64],
    len: usize,
    output: &mut [B],
) {
    for_each_part(output, len, 1, |start, mut part| {
        let (mut outer, mut first) = (start / len / list.len(), start / len % list.len());
        while !part.is_empty() {
            let rows;
            (rows, part) = part.split_at_mut(((list.len() - first) * len).min(part.len()));
            let values = values
                .get(outside.offsets_at(outer)[0]..)
                .unwrap_or_default();
            if len == 1 {
                for (slot, &index) in rows.iter_mut().zip(&list[first..]) {
                    *slot = position(index, size).map_or(B::zeroed(), |at| values[at * stride]);
                }
            } else {
                for (row, &index) in rows.chunks_exact_mut(len).zip(&list[first..]) {
                    match position(index, size) {
                        Some(at) => row.copy_from_slice(&values[at * stride..][..len]),
                        None => row.fill(B::zeroed()),
                    }
                }
            }
            (outer, first) = (outer + 1, 0);
        }
    });
}

/// The elements of `x` whose position along `dim` the indices give, in their shape.
pub(crate) fn read_elements(x: &Tensor, dim: usize, Indices(index): &Indices) -> Result<Tensor> {
    let mut output = uninit(index.shape(), x.dtype())?;
    let walk = Walk::new(
        index
            .layout
            .dims()
            .enumerate()
            .map(|(other, (size, stride))| {
                (
                    size,
                    [stride, if other == dim { 0 } else { x.strides()[other] }],
                )
            }),
    );
    let (index, along) = (data::<i64>(index)?, [x.shape()[dim], x.strides()[dim]]);
    with_bits!(x.dtype(), B => {
        let output = cast_slice_mut(output.dense_bytes_mut());
        copy_elements::<B>(cast_slice(x.bytes()), &walk, along, index, output);
    });
    Ok(output)
}

fn copy_elements<B: Pod + Send + Sync>(
    values: &[B],
    walk: &Walk<2>,
    [size, stride]: [usize; 2],
    index: &[i64],
    output: &mut [B],
) {
    let ([index_step, step], [index_row, row]) = (walk.inner_strides(), walk.row_strides());
    for_each_part(output, GRAIN, 3, |start, part| {
        walk.for_each_block(start, part.len(), |[index_at, at], block, cols| {
            for (r, slots) in part[block].chunks_exact_mut(cols).enumerate() {
                let (index, at) = (&index[index_at + r * index_row..], at + r * row);
                if (index_step, step, stride) == (1, 0, 1) {
                    let values = values.get(at..at + size).unwrap_or_default();
                    for (slot, &i) in slots.iter_mut().zip(index) {
                        *slot = position(i, values.len()).map_or(B::zeroed(), |i| values[i]);
                    }
                    continue;
                }
                for (c, slot) in slots.iter_mut().enumerate() {
                    *slot = position(index[c * index_step], size)
                        .map_or(B::zeroed(), |i| values[at + c * step + i * stride]);
                }
            }
        });
    });
}
