//! Reductions along dimensions.

use bytemuck::checked::cast_slice;

use super::cast::{cast, widened};
use super::for_each_part;
use crate::create::{create, uninit};
use crate::dtype::{Element, Real, with_element};
use crate::error::{Result, bail};
use crate::internal::with_real;
use crate::layout::Layout;
use crate::shape::{Shape, broadcast_shape, same};
use crate::tensor::{Tensor, data, data_mut};

// A long sum is taken in blocks, and then over the blocks' sums. The blocks depend on the shape
// alone, so threads don't change the bits.

/// Adjacent elements in a block: summed pairwise, and enough to be worth a task.
const ADJACENT_BLOCK: usize = 16_384;
/// Rows in a block: added one after another, so few enough to keep the rounding error small.
const ROW_BLOCK: usize = 128;

/// Sums over the dimensions along which `shape` was broadcast to make `tensor`, without recording.
pub fn sum_to_shape(tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
    if same(tensor.shape(), shape) {
        return Ok(tensor.detach());
    }
    if !same(
        &broadcast_shape("sum", tensor.shape(), shape)?,
        tensor.shape(),
    ) {
        bail!(
            Shape,
            "sum: shape {:?} can't be summed to shape {shape:?}",
            tensor.shape()
        );
    }
    if tensor.numel() == 0 {
        return create("sum", shape, tensor.dtype(), true);
    }
    let input = widened(&tensor)?.dense()?;
    let sum = with_real!("sum", input.dtype(), T => sum_dense::<T>(input, shape))?;
    cast(&sum, tensor.dtype())
}

fn sum_dense<T: Real>(mut sum: Tensor, shape: &[usize]) -> Result<Tensor> {
    let order = sum.layout.order();
    let added = sum.ndim() - shape.len();
    let kept = Shape::from_fn(sum.ndim(), |dim| {
        dim.checked_sub(added).map_or(1, |dim| shape[dim])
    });
    let sizes = Shape::of(sum.shape());
    // From the inside out, dimensions that are neighbours in memory are summed together.
    let (mut len, mut inner) = (1, 1);
    for &dim in order.iter().rev() {
        if kept[dim] == 1 {
            len *= sizes[dim];
        } else {
            sum = sum_middle::<T>(sum, len, inner)?;
            (len, inner) = (1, inner * sizes[dim]);
        }
    }
    sum = sum_middle::<T>(sum, len, inner)?;
    sum.layout = Layout::from_dims(
        sum.layout.offset,
        Layout::dense(&kept, &order).dims().skip(added),
    );
    Ok(sum)
}

/// Reads the memory of `input` as `[outer, len, inner]`, and sums it to `[outer, inner]`.
fn sum_middle<T: Real>(mut input: Tensor, mut len: usize, inner: usize) -> Result<Tensor> {
    let block = if inner == 1 {
        ADJACENT_BLOCK
    } else {
        ROW_BLOCK
    };
    while len > 1 {
        let blocks = len.div_ceil(block);
        let mut output = uninit(&[input.numel() / len * blocks], T::DTYPE)?;
        let src = data::<T>(&input)?;
        // The first row and the number of rows that make an output row.
        let span = |row: usize| {
            let first = row % blocks * block;
            (row / blocks * len + first, block.min(len - first))
        };
        let (grain, cycles) = (inner.min(super::GRAIN), block.min(len).div_ceil(4));
        for_each_part(
            data_mut::<T>(&mut output)?,
            grain,
            cycles,
            |mut at, mut part| {
                while !part.is_empty() {
                    let ((first, rows), column) = (span(at / inner), at % inner);
                    let (dst, rest) = part.split_at_mut((inner - column).min(part.len()));
                    let src = &src[first * inner + column..];
                    if inner == 1 {
                        dst[0] = tl_simd::sum(&src[..rows]);
                    } else {
                        dst.fill(T::ZERO);
                        tl_simd::internal::sum_rows(src, inner, rows, dst);
                    }
                    (at, part) = (at + dst.len(), rest);
                }
            },
        );
        (input, len) = (output, blocks);
    }
    Ok(input)
}

/// The index of the first NaN, or else the first maximum, along `dim`, which isn't empty.
pub(crate) fn argmax(tensor: &Tensor, dim: usize) -> Result<Tensor> {
    let others = (0..tensor.ndim()).filter(|&other| other != dim);
    let mut order = Shape::default();
    others.chain([dim]).for_each(|dim| order.push(dim));
    let rows = tensor
        .with_layout(tensor.layout.permuted(&order))
        .row_major()?;
    let mut indices = uninit(&rows.shape()[..rows.ndim() - 1], i64::DTYPE)?;
    let (len, dst) = (tensor.shape()[dim], data_mut(&mut indices)?);
    with_element!(rows.dtype(), T => argmax_rows::<T>(cast_slice(rows.dense_bytes()), len, dst));
    Ok(indices)
}

fn argmax_rows<T: Element>(src: &[T], len: usize, dst: &mut [i64]) {
    for_each_part(dst, 1, len, |start, part| {
        for (slot, row) in part.iter_mut().zip(src[start * len..].chunks_exact(len)) {
            *slot = first_maximum(row) as i64;
        }
    });
}

fn first_maximum<T: Element>(row: &[T]) -> usize {
    /// Elements that one vectorised comparison rules out at a time.
    const STRETCH: usize = 32;
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    let (mut index, mut best) = (0, row[0]);
    for (n, stretch) in row.chunks(STRETCH).enumerate() {
        if stretch.len() == STRETCH
            && stretch
                .iter()
                .fold(true, |none, &value| none & (value <= best))
        {
            continue;
        }
        for (i, &value) in stretch.iter().enumerate() {
            if is_nan(value) {
                return n * STRETCH + i;
            }
            if value > best {
                (index, best) = (n * STRETCH + i, value);
            }
        }
    }
    index
}
