//! Reductions along dimensions.

use bytemuck::{Pod, cast_slice};
use tl_kernels::internal::Fold;
use tl_simd::internal::{extreme, extreme_of_rows, sum_rows, sum_runs, transpose, vectorized};

use super::cast::{cast, widened};
use crate::create::{create, uninit};
use crate::dtype::{DType, Element, Real};
use crate::error::{Result, bail};
use crate::shape::{Shape, broadcast_shape, same};
use crate::tensor::{Tensor, data_mut};
use tl_kernels::internal::{GRAIN, Layout, for_each_part};

// A long sum is taken in blocks, and then over the blocks' sums. The blocks depend on the shape
// alone, so threads don't change the bits.

/// Adjacent elements in a block: summed pairwise, and enough to be worth a task.
const ADJACENT_BLOCK: usize = 16_384;
/// Rows in a block: added one after another, so few enough to keep the rounding error small.
const ROW_BLOCK: usize = 128;
/// Up to this many adjacent elements are too few to fold along a vector.
const SHORT_RUN: usize = 16;
/// Thin rows are read several at a time, as one row of at most this many elements.
const WIDE_ROW: usize = 128;

/// Sums over the dimensions along which `shape` was broadcast to make `tensor`, without recording.
pub(crate) fn sum_to_shape(tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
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
    reduce(Fold::Sum, &tensor, shape)
}

/// Folds over the dimensions along which `shape` broadcasts to `tensor`, which only for a sum may
/// be empty. Integers are summed as, and to, i64.
pub(crate) fn reduce(fold: Fold, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let is_float = tensor.dtype().is_floating_point();
    let dtype = if is_float || fold != Fold::Sum {
        tensor.dtype()
    } else {
        DType::I64
    };
    if tensor.numel() == 0 {
        return create("sum", shape, dtype, true);
    }
    cast(&fold_dense(fold, widened(tensor)?.dense()?, shape)?, dtype)
}

/// Elements that are folded into a `T`.
trait Foldable<T>: Pod + Sync {
    /// Folds adjacent values.
    fn fold_run(fold: Fold, values: &[Self]) -> T;
    /// Folds each run of `len` values.
    fn fold_runs(fold: Fold, values: &[Self], len: usize, results: &mut [T]) {
        fold_each_run(fold, values, len, results);
    }
    /// Folds `rows` rows, which lie `stride` apart, into one.
    fn fold_rows(fold: Fold, matrix: &[Self], stride: usize, rows: usize, result: &mut [T]);
}

fn fold_each_run<S: Foldable<T>, T>(fold: Fold, values: &[S], len: usize, results: &mut [T]) {
    for (result, run) in results.iter_mut().zip(values.chunks_exact(len)) {
        *result = S::fold_run(fold, run);
    }
}

impl<T: Real + Pod> Foldable<T> for T {
    fn fold_runs(fold: Fold, values: &[T], len: usize, results: &mut [T]) {
        match fold {
            Fold::Sum if len > SHORT_RUN && len < 4 * WIDE_ROW => sum_runs(values, len, results),
            Fold::Max | Fold::Min if len <= SHORT_RUN => {
                // As columns, many runs share a vector.
                let mut columns = [T::ZERO; SHORT_RUN * WIDE_ROW];
                for (results, runs) in results
                    .chunks_mut(WIDE_ROW)
                    .zip(values.chunks(len * WIDE_ROW))
                {
                    transpose(runs, len, &mut columns, WIDE_ROW, results.len(), len);
                    extreme_of_rows(fold == Fold::Max, &columns, WIDE_ROW, len, results);
                }
            }
            _ => fold_each_run(fold, values, len, results),
        }
    }

    #[inline]
    fn fold_run(fold: Fold, values: &[T]) -> T {
        match fold {
            Fold::Sum if values.len() <= SHORT_RUN => {
                values.iter().fold(T::ZERO, |sum, &x| sum + x)
            }
            Fold::Sum => tl_simd::sum(values),
            _ => extreme(fold == Fold::Max, values),
        }
    }

    fn fold_rows(fold: Fold, matrix: &[T], stride: usize, rows: usize, result: &mut [T]) {
        if fold != Fold::Sum {
            return extreme_of_rows(fold == Fold::Max, matrix, stride, rows, result);
        }
        result.fill(T::ZERO);
        sum_rows(matrix, stride, rows, result);
    }
}

/// Evaluates `$body`, vectorised, with `$op` naming the function of two i64 that `$fold` is.
macro_rules! with_integer_op {
    ($fold:expr, $op:ident => $body:expr) => {
        with_integer_op!(@ $fold, $op, $body, Sum wrapping_add, Max max, Min min)
    };
    (@ $fold:expr, $op:ident, $body:expr, $($variant:ident $function:ident),+) => {
        vectorized(
            #[inline(always)]
            || match $fold {$(Fold::$variant => {
                let $op = i64::$function;
                $body
            })+},
        )
    };
}

macro_rules! foldable_integers {
    ($($type:ty),+) => {$(
        impl Foldable<i64> for $type {
            fn fold_run(fold: Fold, values: &[Self]) -> i64 {
                with_integer_op!(fold, op => {
                    let mut total = values[0].into();
                    for &value in &values[1..] {
                        total = op(total, value.into());
                    }
                    total
                })
            }

            fn fold_rows(fold: Fold, matrix: &[Self], stride: usize, rows: usize, result: &mut [i64]) {
                result.iter_mut().zip(matrix).for_each(|(total, &value)| *total = value.into());
                with_integer_op!(fold, op => {
                    let row = |row: usize| &matrix[row * stride..];
                    // Three rows for each store.
                    for first in (0..(rows - 1) / 3).map(|group| 1 + 3 * group) {
                        let values = row(first).iter().zip(row(first + 1)).zip(row(first + 2));
                        for (total, ((&a, &b), &c)) in result.iter_mut().zip(values) {
                            *total = op(op(*total, a.into()), op(b.into(), c.into()));
                        }
                    }
                    for values in (rows - (rows - 1) % 3..rows).map(row) {
                        for (total, &value) in result.iter_mut().zip(values) {
                            *total = op(*total, value.into());
                        }
                    }
                })
            }
        }
    )+};
}

foldable_integers!(u8, u32, i32, i64);

fn fold_dense(fold: Fold, mut sum: Tensor, shape: &[usize]) -> Result<Tensor> {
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
            sum = fold_middle(fold, sum, len, inner)?;
            (len, inner) = (1, inner * sizes[dim]);
        }
    }
    sum = fold_middle(fold, sum, len, inner)?;
    sum.layout = Layout::from_dims(
        sum.layout.offset(),
        Layout::dense(&kept, &order).dims().skip(added),
    );
    Ok(sum)
}

/// Reads the memory of `input` as `[outer, len, inner]`, and folds it to `[outer, inner]`.
fn fold_middle(fold: Fold, mut input: Tensor, mut len: usize, inner: usize) -> Result<Tensor> {
    let block = if inner == 1 {
        ADJACENT_BLOCK
    } else {
        ROW_BLOCK * rows_per_wide_row(inner)
    };
    while len > 1 {
        let pass = match input.dtype() {
            DType::Bool | DType::U8 => fold_blocks::<u8, i64>,
            DType::U32 => fold_blocks::<u32, i64>,
            DType::I32 => fold_blocks::<i32, i64>,
            DType::I64 => fold_blocks::<i64, i64>,
            DType::F64 => fold_blocks::<f64, f64>,
            _ => fold_blocks::<f32, f32>,
        };
        (input, len) = (pass(fold, &input, len, inner, block)?, len.div_ceil(block));
    }
    Ok(input)
}

/// One pass of [`fold_middle`], which leaves a row for each `block` of rows.
fn fold_blocks<S: Foldable<T>, T: Element + Foldable<T>>(
    fold: Fold,
    input: &Tensor,
    len: usize,
    inner: usize,
    block: usize,
) -> Result<Tensor> {
    let blocks = len.div_ceil(block);
    let mut output = uninit(&[input.numel() / len * blocks], T::DTYPE)?;
    let src: &[S] = cast_slice(input.bytes());
    // The first row and the number of rows that make an output row.
    let span = |row: usize| {
        let first = row % blocks * block;
        (row / blocks * len + first, block.min(len - first))
    };
    let (grain, cycles) = (inner.min(GRAIN), block.min(len).div_ceil(4));
    for_each_part(
        data_mut::<T>(&mut output)?,
        grain,
        cycles,
        |mut at, mut part| {
            if inner == 1 && blocks == 1 {
                return S::fold_runs(fold, &src[at * len..], len, part);
            }
            while !part.is_empty() {
                let ((first, rows), column) = (span(at / inner), at % inner);
                let (dst, rest) = part.split_at_mut((inner - column).min(part.len()));
                let src = &src[first * inner + column..];
                if inner == 1 {
                    dst[0] = S::fold_run(fold, &src[..rows]);
                } else if rows_per_wide_row(inner) > 1 && rows * inner >= 4 * WIDE_ROW {
                    fold_thin_rows(fold, &src[..rows * inner], dst);
                } else {
                    S::fold_rows(fold, src, inner, rows, dst);
                }
                (at, part) = (at + dst.len(), rest);
            }
        },
    );
    Ok(output)
}

fn rows_per_wide_row(cols: usize) -> usize {
    match WIDE_ROW / cols {
        count @ 4.. => 1 << count.ilog2(),
        _ => 1,
    }
}

/// Folds a matrix whose rows are too short to fill vectors.
fn fold_thin_rows<S: Foldable<T>, T: Foldable<T>>(fold: Fold, matrix: &[S], result: &mut [T]) {
    let (cols, mut folded) = (result.len(), [T::zeroed(); 2 * WIDE_ROW]);
    let wide = cols * rows_per_wide_row(cols);
    let (body, rest) = matrix.split_at(matrix.len() / wide * wide);
    S::fold_rows(fold, body, wide, body.len() / wide, &mut folded[..wide]);
    if !rest.is_empty() {
        S::fold_rows(fold, rest, wide, 1, &mut folded[wide..][..rest.len()]);
    }
    T::fold_rows(fold, &folded, cols, (wide + rest.len()) / cols, result);
}
