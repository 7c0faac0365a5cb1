//! Reductions along dimensions.

use tl_simd::internal::{extreme, extreme_of_rows, sum_rows};

use super::cast::{cast, widened};
use super::for_each_part;
use crate::create::{create, uninit};
use crate::dtype::{DType, Element, Real};
use crate::error::{Result, bail};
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
    reduce(Fold::Sum, &tensor, shape)
}

/// How elements are combined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fold {
    Sum,
    Max,
    Min,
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
    let input = if is_float {
        widened(tensor)?
    } else {
        cast(tensor, DType::I64)?
    }
    .dense()?;
    let result = match input.dtype() {
        DType::F32 => fold_dense::<f32>(fold, input, shape),
        DType::F64 => fold_dense::<f64>(fold, input, shape),
        _ => fold_dense::<i64>(fold, input, shape),
    };
    cast(&result?, dtype)
}

trait Foldable: Element {
    /// Folds adjacent values.
    fn fold_run(fold: Fold, values: &[Self]) -> Self;
    /// Folds `rows` rows, which lie `stride` apart, into one.
    fn fold_rows(fold: Fold, matrix: &[Self], stride: usize, rows: usize, result: &mut [Self]);
}

impl<T: Real> Foldable for T {
    fn fold_run(fold: Fold, values: &[T]) -> T {
        match fold {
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

impl Foldable for i64 {
    fn fold_run(fold: Fold, values: &[i64]) -> i64 {
        let values = values.iter().copied();
        match fold {
            Fold::Sum => values.fold(0, i64::wrapping_add),
            Fold::Max => values.fold(i64::MIN, i64::max),
            Fold::Min => values.fold(i64::MAX, i64::min),
        }
    }

    fn fold_rows(fold: Fold, matrix: &[i64], stride: usize, rows: usize, result: &mut [i64]) {
        result.copy_from_slice(&matrix[..result.len()]);
        for row in 1..rows {
            for (total, &value) in result.iter_mut().zip(&matrix[row * stride..]) {
                *total = Self::fold_run(fold, &[*total, value]);
            }
        }
    }
}

fn fold_dense<T: Foldable>(fold: Fold, mut sum: Tensor, shape: &[usize]) -> Result<Tensor> {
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
            sum = fold_middle::<T>(fold, sum, len, inner)?;
            (len, inner) = (1, inner * sizes[dim]);
        }
    }
    sum = fold_middle::<T>(fold, sum, len, inner)?;
    sum.layout = Layout::from_dims(
        sum.layout.offset,
        Layout::dense(&kept, &order).dims().skip(added),
    );
    Ok(sum)
}

/// Reads the memory of `input` as `[outer, len, inner]`, and folds it to `[outer, inner]`.
fn fold_middle<T: Foldable>(
    fold: Fold,
    mut input: Tensor,
    mut len: usize,
    inner: usize,
) -> Result<Tensor> {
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
                        dst[0] = T::fold_run(fold, &src[..rows]);
                    } else {
                        T::fold_rows(fold, src, inner, rows, dst);
                    }
                    (at, part) = (at + dst.len(), rest);
                }
            },
        );
        (input, len) = (output, blocks);
    }
    Ok(input)
}
