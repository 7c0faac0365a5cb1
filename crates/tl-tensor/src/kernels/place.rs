//! Copying into part of a tensor, and in reverse.

use std::borrow::Cow;

use bytemuck::{cast_slice, cast_slice_mut};
use tl_simd::internal::vectorized;

use super::broadcast::make_runs_adjacent;
use super::with_bits;
use crate::autograd::Input;
use crate::error::Result;
use crate::tensor::{Tensor, make_writable};
use tl_kernels::internal::{GRAIN, Layout, Region, Walk, copy_cached, for_each_part, task_count};

/// Writes `source`, broadcast, to `view`, a slice of the layout of the writable `target`.
pub(crate) fn copy_into(target: &mut Tensor, view: &Layout, source: &Tensor) -> Result<()> {
    if view.numel() == 0 {
        return Ok(());
    }
    let (order, mut source) = (view.order(), Cow::Borrowed(source));
    make_runs_adjacent(&mut source, view.shape(), &order)?;
    let from = source.layout.broadcast_to(view.shape());
    let strides = |dim: usize| [view.strides()[dim], from.strides()[dim]];
    let walk = Walk::new(order.iter().map(|&dim| (view.shape()[dim], strides(dim))));
    let skipped = view.offset() - target.layout.offset();
    with_bits!(source.dtype(), B => {
        let target = &mut cast_slice_mut::<u8, B>(target.dense_bytes_mut())[skipped..];
        write_blocks(&walk, view.numel(), cast_slice(source.bytes()), target);
    });
    Ok(())
}

/// The walk only moves forward in `target`, so a range of its steps has a part of that to itself.
fn write_blocks<B: Copy + Send + Sync>(
    walk: &Walk<2>,
    len: usize,
    source: &[B],
    mut target: &mut [B],
) {
    let share = len.div_ceil(task_count(len));
    let ([step, source_step], [row, source_row]) = (walk.inner_strides(), walk.row_strides());
    let mut taken = 0;
    let parts = (0..len).step_by(share).map(|start| {
        let (base, steps) = (taken, share.min(len - start));
        taken = walk.offsets_at(start + steps - 1)[0] + 1;
        let part;
        (part, target) = std::mem::take(&mut target).split_at_mut(taken - base);
        (start, steps, base, part)
    });
    tl_par::for_each(parts, |(start, steps, base, part)| {
        walk.for_each_block(start, steps, |[to, from], block, cols| {
            let rows = block.len() / cols;
            if (step, source_step) == (1, 1) && cols <= 4 && rows > 1 {
                let copy = [
                    copy_rows::<B, 1>,
                    copy_rows::<B, 2>,
                    copy_rows::<B, 3>,
                    copy_rows::<B, 4>,
                ][cols - 1];
                return copy(
                    &source[from..],
                    source_row,
                    &mut part[to - base..],
                    row,
                    rows,
                );
            }
            for i in 0..rows {
                let to = &mut part[to - base + i * row..][..(cols - 1) * step + 1];
                let from = &source[from + i * source_row..];
                match (step, source_step) {
                    (1, 1) => copy_cached(from, to),
                    (1, 0) => to.fill(from[0]),
                    (_, 1) => to
                        .chunks_mut(step)
                        .zip(from)
                        .for_each(|(to, &from)| to[0] = from),
                    _ => (0..cols).for_each(|c| to[c * step] = from[c * source_step]),
                }
            }
        });
    });
}

/// Rows too short to be worth a call each.
fn copy_rows<B: Copy, const COLS: usize>(
    from: &[B],
    from_stride: usize,
    to: &mut [B],
    stride: usize,
    rows: usize,
) {
    for row in 0..rows {
        to[row * stride..][..COLS].copy_from_slice(&from[row * from_stride..][..COLS]);
    }
}

/// Joins `parts` along `dim` in one pass over the new `target`, if they lie in its order and take turns in
/// it often, with runs that are worth a call each. Returns whether they do.
pub(crate) fn interleave(target: &mut Tensor, dim: usize, parts: &[Input<'_>]) -> bool {
    const LEAST_RUN_BYTES: usize = 32;
    const LEAST_TURNS: usize = 16;
    if target.numel() == 0 {
        return false;
    }
    let (order, step) = (
        target.layout.order(),
        target.strides()[dim] * target.dtype().size_in_bytes(),
    );
    let row_len = step * target.shape()[dim];
    let runs = || {
        parts
            .iter()
            .flatten()
            .map(|part| (part, part.shape()[dim] * step))
    };
    let suits = runs().all(|(part, len)| len >= LEAST_RUN_BYTES && part.layout.is_dense_in(&order));
    let target = target.dense_bytes_mut();
    if !suits || parts.len() < 2 || target.len() / row_len < LEAST_TURNS {
        return false;
    }
    let share = (target.len() / row_len).div_ceil(task_count(target.len() / 4));
    tl_par::for_each(
        target.chunks_mut(share * row_len).enumerate(),
        |(task, rows)| {
            // A band of rows stays in L1 from one part to the next.
            let band = ((16 << 10) / row_len).max(1);
            for (index, rows) in rows.chunks_mut(band * row_len).enumerate() {
                let (first, mut start) = (task * share + index * band, 0);
                for (part, len) in runs() {
                    for (row, run) in rows
                        .chunks_mut(row_len)
                        .zip(part.bytes()[first * len..].chunks(len))
                    {
                        copy_cached(run, &mut row[start..start + len]);
                    }
                    start += len;
                }
            }
        },
    );
    true
}

/// A copy with each dimension reversed whose bit is set in `dims`.
pub(crate) fn flip(x: &Tensor, dims: u8) -> Result<Tensor> {
    let x = x.dense()?;
    let mut output = x.uninit_like(x.dtype())?;
    if x.numel() == 0 {
        return Ok(output);
    }
    let mut first = 0;
    let walk = Walk::new(x.layout.order().iter().map(|&dim| {
        let (size, stride) = (x.shape()[dim], x.strides()[dim]);
        if dims >> dim & 1 == 0 {
            return (size, [stride]);
        }
        first += (size - 1) * stride;
        (size, [stride.wrapping_neg()])
    }));
    with_bits!(x.dtype(), B => {
        copy_flipped::<B>(&walk, first, cast_slice(x.bytes()), cast_slice_mut(output.dense_bytes_mut()));
    });
    Ok(output)
}

fn copy_flipped<B: Copy + Send + Sync>(
    walk: &Walk<1>,
    first: usize,
    source: &[B],
    output: &mut [B],
) {
    let (forwards, [row]) = (walk.inner_strides() == [1], walk.row_strides());
    for_each_part(output, GRAIN, 1, |start, part| {
        walk.for_each_block(start, part.len(), |[offset], block, cols| {
            let mut from = first.wrapping_add(offset);
            vectorized(
                #[inline(always)]
                || {
                    for to in part[block].chunks_exact_mut(cols) {
                        if forwards {
                            to.copy_from_slice(&source[from..][..cols]);
                        } else {
                            let reversed = source[from + 1 - cols..from + 1].iter().rev();
                            to.iter_mut()
                                .zip(reversed)
                                .for_each(|(to, &from)| *to = from);
                        }
                        from = from.wrapping_add(row);
                    }
                },
            );
        });
    });
}

/// Writes `values`, broadcast, to a region of an untracked tensor.
pub(crate) fn write_region(target: &mut Tensor, region: &Region, values: &Tensor) -> Result<()> {
    make_writable(target)?;
    let view = region.of(&target.layout);
    copy_into(target, &view, values)
}
