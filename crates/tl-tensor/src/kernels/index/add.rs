//! `index_add` and `scatter_add`. Each element of the target belongs to one thread, which adds to
//! it in the order of the indices.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tl_simd::internal::{Output, vectorized};

use super::{Indices, position, row_len};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::cast::{cast, is_half, widened};
use crate::kernels::copy::{copy_in_order, in_order};
use crate::shape::Shape;
use crate::tensor::{Tensor, data, make_writable};
use tl_kernels::internal::{Layout, Walk, task_count};

/// The bits of an element, and how they add up.
trait Sum: Pod + Send + Sync {
    fn plus(self, other: Self) -> Self;
}

macro_rules! sum {
    ($($type:ty: $plus:expr),+) => {$(
        impl Sum for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )+};
}

// An array of one byte stands for a bool, for which the sum is "or".
sum! {
    [u8; 1]: |[a]: [u8; 1], [b]: [u8; 1]| [a | b],
    u8: u8::wrapping_add, u32: u32::wrapping_add, u64: u64::wrapping_add,
    f32: std::ops::Add::add, f64: std::ops::Add::add
}

/// Calls the generic function with the [`Sum`] type of a dtype that isn't a half type.
macro_rules! with_sum {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::Bool => $function::<[u8; 1]> $arguments,
            DType::U8 => $function::<u8> $arguments,
            DType::U32 | DType::I32 => $function::<u32> $arguments,
            DType::I64 => $function::<u64> $arguments,
            DType::F64 => $function::<f64> $arguments,
            _ => $function::<f32> $arguments,
        }
    };
}

/// Adds slice `i` of `source` along `dim` to the slice of the untracked `target` that index `i` names.
pub(crate) fn add_rows(
    mut target: Tensor,
    dim: usize,
    indices: &Indices,
    source: &Tensor,
) -> Result<Tensor> {
    if is_half(target.dtype()) {
        return cast(
            &add_rows(widened(&target)?, dim, indices, &widened(source)?)?,
            target.dtype(),
        );
    }
    if target.numel() == 0 || source.numel() == 0 {
        return Ok(target);
    }
    make_writable(&mut target)?;
    let order = target.layout.order();
    let (list, source) = (indices.list()?, in_order(source, &order)?);
    let list = &data::<i64>(&list)?[..list.numel()];
    let sizes = [target.shape()[dim], row_len(target.shape(), &order, dim)];
    with_sum!(
        source.dtype(),
        add_rows_as(target.dense_bytes_mut(), sizes, list, source.dense_bytes())
    );
    Ok(target)
}

fn add_rows_as<T: Sum>(target: &mut [u8], [size, len]: [usize; 2], list: &[i64], source: &[u8]) {
    let (target, source): (&mut [T], &[T]) = (cast_slice_mut(target), cast_slice(source));
    let matrices = target.len() / (size * len);
    // A task that shares a matrix reads all indices for its part of it, which only long rows repay.
    let tasks = task_count(source.len());
    let share = match matrices >= tasks || len < 16 {
        true => matrices.div_ceil(tasks) * size,
        false => (matrices * size).div_ceil(tasks.min(tl_par::num_threads())),
    };
    tl_par::for_each(
        target.chunks_mut(share * len).enumerate(),
        |(task, mut part)| {
            let (mut matrix, mut first) = (task * share / size, task * share % size);
            while !part.is_empty() {
                let rows;
                (rows, part) = part.split_at_mut(((size - first) * len).min(part.len()));
                add_to_rows(rows, first, len, list, &source[matrix * list.len() * len..]);
                (matrix, first) = (matrix + 1, 0);
            }
        },
    );
}

/// `rows` are those of a matrix from row `first` on.
fn add_to_rows<T: Sum>(rows: &mut [T], first: usize, len: usize, list: &[i64], source: &[T]) {
    if len == 1 {
        for (&index, &value) in list.iter().zip(source) {
            if let Some(at) = position(index - first as i64, rows.len()) {
                rows[at] = rows[at].plus(value);
            }
        }
        return;
    }
    let count = rows.len() / len;
    vectorized(
        #[inline(always)]
        || {
            for (&index, values) in list.iter().zip(source.chunks_exact(len)) {
                if let Some(at) = position(index - first as i64, count) {
                    for (sum, &value) in rows[at * len..][..len].iter_mut().zip(values) {
                        *sum = sum.plus(value);
                    }
                }
            }
        },
    );
}

/// Adds each element of `source` that has an index to the untracked `target`, at that position along `dim`.
pub(crate) fn add_elements(
    mut target: Tensor,
    dim: usize,
    indices: &Indices,
    source: &Tensor,
) -> Result<Tensor> {
    if is_half(target.dtype()) {
        return cast(
            &add_elements(widened(&target)?, dim, indices, &widened(source)?)?,
            target.dtype(),
        );
    }
    if target.numel() == 0 || indices.0.numel() == 0 {
        return Ok(target);
    }
    if !(target.is_contiguous() && target.is_writable()) {
        target = copy_in_order(&target, &Shape::row_major(target.ndim()))?;
    }
    with_sum!(
        source.dtype(),
        add_elements_as(&mut target, dim, &indices.0, source)
    )?;
    Ok(target)
}

/// Sees the target as a matrix with a row for each position along its first dimension. Tasks get
/// rows, or if the indices choose those, columns.
fn add_elements_as<T: Sum>(
    target: &mut Tensor,
    dim: usize,
    index: &Tensor,
    source: &Tensor,
) -> Result<()> {
    let layout = Layout::contiguous(target.shape());
    let (shape, strides) = (layout.shape(), layout.strides());
    let (rows, cols) = (shape[0], strides[0]);
    let divided = usize::from(dim == 0);
    let count = index.shape().get(divided).copied().unwrap_or(1);
    let share = count.div_ceil(task_count(index.numel().saturating_mul(4)));
    let cell = match dim {
        0 => [rows, share * strides.get(1).unwrap_or(&1)],
        _ => [share, cols],
    };
    let (indices, values): (&[i64], &[T]) = (data(index)?, cast_slice(source.bytes()));
    let matrix = Output::<T>::matrix(cast_slice_mut(target.dense_bytes_mut()), rows, cols, cols);
    let cells = matrix.grid(cell[0], cell[1]).zip((0..count).step_by(share));
    tl_par::for_each(cells, |((_, mut cell), first)| {
        let len_of = |d: usize| {
            if d == divided {
                share.min(count - first)
            } else {
                index.shape()[d]
            }
        };
        // Strides in the indices, the source, and the cell's rows and columns.
        let walk = Walk::new((0..shape.len()).map(|d| {
            let [row, col] = match d {
                _ if d == dim => [0, 0],
                0 => [1, 0],
                _ => [0, strides[d]],
            };
            (
                len_of(d),
                [index.strides()[d], source.strides()[d], row, col],
            )
        }));
        let skipped = |x: &Tensor| first * x.strides().get(divided).unwrap_or(&0);
        let (indices, values) = (&indices[skipped(index)..], &values[skipped(source)..]);
        let (size, stride, steps) = (shape[dim], strides[dim], walk.inner_strides());
        walk.for_each_run(
            0,
            walk.sizes.iter().product(),
            |[at_index, at_value, row, col], run| {
                if dim != 0 && (steps, stride) == ([1, 1, 0, 0], 1) {
                    let (list, sums) = (
                        &indices[at_index..][..run.len()],
                        &mut cell.row(row)[col..][..size],
                    );
                    return add_to_rows(sums, 0, 1, list, &values[at_value..]);
                }
                let items = (0..run.len()).filter_map(|i| {
                    let at = position(indices[at_index + i * steps[0]], size)?;
                    Some((i, at, values[at_value + i * steps[1]]))
                });
                let add = |sum: &mut T, value: T| *sum = sum.plus(value);
                if dim == 0 {
                    items.for_each(|(i, at, value)| {
                        add(&mut cell.row(at)[col + i * steps[3]], value)
                    });
                } else if steps[2] == 0 {
                    let sums = &mut cell.row(row)[col..];
                    items.for_each(|(i, at, value)| {
                        add(&mut sums[at * stride + i * steps[3]], value)
                    });
                } else {
                    items.for_each(|(i, at, value)| {
                        add(&mut cell.row(row + i)[col + at * stride], value)
                    });
                }
            },
        );
    });
    Ok(())
}
