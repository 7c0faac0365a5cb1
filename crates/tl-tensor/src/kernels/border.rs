//! Padding with a constant, or with copies of a tensor's own elements.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::index::{Indices, add_rows};
use super::place::write_region;
use super::with_bits;
use crate::PadMode;
use crate::create::{uninit, uninit_in_order};
use crate::dtype::{DType, Value};
use crate::error::Result;
use crate::shape::{MAX_RANK, Shape};
use crate::tensor::{Tensor, data_mut};
use tl_kernels::internal::Region;
use tl_kernels::internal::for_each_part;

/// The padding of one dimension, by no more than `mode` allows.
#[derive(Clone, Copy)]
struct Border {
    mode: PadMode,
    before: usize,
    size: usize,
    after: usize,
}

/// The widths before and after each dimension.
type Widths = [[usize; 2]; MAX_RANK];

fn borders(shape: &[usize], widths: &Widths, mode: PadMode) -> [Border; MAX_RANK] {
    std::array::from_fn(|dim| {
        let ([before, after], size) = (widths[dim], shape.get(dim).copied().unwrap_or(0));
        Border {
            mode,
            before,
            size,
            after,
        }
    })
}

/// Where a tensor of `shape` lies once it is padded.
pub(crate) fn interior(shape: &[usize], widths: &Widths) -> Region {
    let starts = Shape::from_fn(shape.len(), |dim| widths[dim][0]);
    Region {
        starts,
        ..Region::whole(shape)
    }
}

pub(crate) fn add_constant_borders(x: &Tensor, widths: &Widths, value: f64) -> Result<Tensor> {
    let borders = borders(x.shape(), widths, PadMode::Constant(value));
    let shape = Shape::from_fn(x.ndim(), |dim| borders[dim].padded_size());
    let mut output = uninit_in_order(&shape, &x.layout.order(), x.dtype())
        .map_err(|error| error.within("pad"))?;
    // No f64 is the padding index of i64, so the nearest stands for it.
    let is_padding_index = x.dtype() == DType::I64 && value == i64::MAX as f64;
    output.fill_value(
        "pad",
        if is_padding_index {
            Value::Int(i64::MAX)
        } else {
            Value::Float(value)
        },
    )?;
    write_region(&mut output, &interior(x.shape(), widths), x)?;
    Ok(output)
}

impl Border {
    fn padded_size(self) -> usize {
        self.size
            .saturating_add(self.before)
            .saturating_add(self.after)
    }

    fn is_none(self) -> bool {
        self.before == 0 && self.after == 0
    }

    /// The position that is copied to `at`.
    #[inline]
    fn source(self, at: usize) -> usize {
        match (at.checked_sub(self.before), self.mode) {
            (Some(inside), _) if inside < self.size => inside,
            (None, PadMode::Reflect) => self.before - at,
            (None, PadMode::Circular) => self.size + at - self.before,
            (None, _) => 0,
            (Some(past), PadMode::Reflect) => 2 * (self.size - 1) - past,
            (Some(past), PadMode::Circular) => past - self.size,
            (Some(_), _) => self.size - 1,
        }
    }
}

/// `x` with a border for each of its dimensions.
pub(crate) fn add_borders(x: &Tensor, widths: &Widths, mode: PadMode) -> Result<Tensor> {
    let borders = &borders(x.shape(), widths, mode);
    let x = x.dense()?;
    let order = x.layout.order();
    let Some(last) = order.iter().rposition(|&dim| !borders[dim].is_none()) else {
        return Ok(x);
    };
    let shape = Shape::from_fn(x.ndim(), |dim| borders[dim].padded_size());
    let mut output = uninit_in_order(&shape, &order, x.dtype())?;
    if output.numel() == 0 {
        return Ok(output);
    }
    // A row spans the innermost dimension that is padded, and those inside it.
    let cell: usize = order[last + 1..].iter().map(|&dim| shape[dim]).product();
    let mut outside = [(borders[order[last]], 0); MAX_RANK];
    for (slot, &dim) in outside.iter_mut().zip(order[..last].iter().rev()) {
        *slot = (borders[dim], x.strides()[dim]);
    }
    with_bits!(x.dtype(), B => {
        let (values, output) = (cast_slice(x.bytes()), cast_slice_mut(output.dense_bytes_mut()));
        pad_rows::<B>(values, &outside[..last], borders[order[last]], cell, output);
    });
    Ok(output)
}

/// `outside` has the border and the stride of each dimension that counts rows, innermost first.
fn pad_rows<B: Copy + Send + Sync>(
    values: &[B],
    outside: &[(Border, usize)],
    border: Border,
    cell: usize,
    output: &mut [B],
) {
    let (end, len) = (border.before + border.size, border.padded_size() * cell);
    for_each_part(output, len, 1, |start, part| {
        let (mut index, mut row) = ([0; MAX_RANK], start / len);
        for (at, (border, _)) in index.iter_mut().zip(outside) {
            (*at, row) = (row % border.padded_size(), row / border.padded_size());
        }
        for to in part.chunks_exact_mut(len) {
            let (mut offset, mut carries) = (0, true);
            for (at, (border, stride)) in index.iter_mut().zip(outside) {
                offset += border.source(*at) * stride;
                *at += usize::from(carries);
                carries = *at == border.padded_size();
                *at = if carries { 0 } else { *at };
            }
            let from = &values[offset..][..border.size * cell];
            // In the order of memory, which the prefetcher follows.
            copy_cells(from, to, border, cell, 0..border.before);
            to[border.before * cell..end * cell].copy_from_slice(from);
            copy_cells(from, to, border, cell, end..border.padded_size());
        }
    });
}

#[inline(always)]
fn copy_cells<B: Copy>(from: &[B], to: &mut [B], border: Border, cell: usize, cells: Range<usize>) {
    for at in cells {
        let source = border.source(at);
        match cell {
            1 => to[at] = from[source],
            _ => to[at * cell..][..cell].copy_from_slice(&from[source * cell..][..cell]),
        }
    }
}

/// The gradient of [`add_borders`]: each border is added to what it was copied from.
pub(crate) fn fold_borders(
    mut grad: Tensor,
    shape: &[usize],
    widths: &Widths,
    mode: PadMode,
) -> Result<Tensor> {
    let borders = &borders(shape, widths, mode);
    for (dim, &border) in borders
        .iter()
        .enumerate()
        .filter(|(_, border)| !border.is_none())
    {
        let mut inside = grad.narrow(dim, border.before, border.size)?;
        for (start, count) in [
            (0, border.before),
            (border.before + border.size, border.after),
        ] {
            let mut sources = uninit(&[count], DType::I64)?;
            for (slot, at) in data_mut::<i64>(&mut sources)?.iter_mut().zip(start..) {
                *slot = border.source(at) as i64;
            }
            inside = add_rows(
                inside,
                dim,
                &Indices(sources),
                &grad.narrow(dim, start, count)?,
            )?;
        }
        grad = inside;
    }
    Ok(grad)
}
