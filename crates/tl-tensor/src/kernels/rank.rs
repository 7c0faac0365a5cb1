//! The positions of the largest or smallest elements in the rows of a tensor. NaN is the largest.

use bytemuck::checked::cast_slice;
use tl_mem::Scratch;
use tl_simd::internal::vectorized;

use super::cast::widened;
use crate::create::uninit;
use crate::dtype::{DType, Element, Value};
use crate::error::Result;
use crate::shape::Shape;
use crate::tensor::{Tensor, data_mut};
use tl_kernels::internal::{for_each_part, task_count};

/// Elements that one vectorised comparison rules out at a time.
const STRETCH: usize = 16;
/// Up to this many of the best are kept in order as they come.
const FEW: usize = 8;

/// Evaluates `$body` with `$T` naming a type that orders as `$dtype`, which isn't a half type, does.
macro_rules! with_ordered {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_ordered!(@ $dtype, $T, $body, DType::Bool | DType::U8 => u8, DType::U32 => u32,
            DType::I32 => i32, DType::I64 => i64, DType::F64 => f64, _ => f32)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $($pattern:pat => $type:ty),+) => {
        match $dtype {$($pattern => {
            type $T = $type;
            $body
        })+}
    };
}

/// A tensor for `count` positions in each row of `rows`.
fn positions_for(rows: &Tensor, count: usize) -> Result<Tensor> {
    let mut shape = Shape::of(rows.shape());
    shape[rows.ndim() - 1] = count;
    uninit(&shape, DType::I64)
}

/// The position of the first NaN, or else the first extreme, in each row. Rows aren't empty.
pub(crate) fn first_extreme(rows: &Tensor, largest: bool) -> Result<Tensor> {
    let rows = widened(rows)?.row_major()?;
    let mut positions = positions_for(&rows, 1)?;
    let (len, output) = (rows.shape()[rows.ndim() - 1], data_mut(&mut positions)?);
    with_ordered!(rows.dtype(), T => match largest {
        true => scan_rows::<T, true>(cast_slice(rows.dense_bytes()), len, output),
        false => scan_rows::<T, false>(cast_slice(rows.dense_bytes()), len, output),
    });
    Ok(positions)
}

fn scan_rows<T: Element, const LARGEST: bool>(values: &[T], len: usize, output: &mut [i64]) {
    for_each_part(output, 1, len, |start, part| {
        vectorized(
            #[inline(always)]
            || {
                for (slot, row) in part.iter_mut().zip(values[start * len..].chunks_exact(len)) {
                    *slot = scan::<T, LARGEST>(row) as i64;
                }
            },
        );
    });
}

/// Whether `value` is no NaN and doesn't beat `best`.
#[inline(always)]
fn loses<T: Element>(value: T, best: T, largest: bool) -> bool {
    if largest {
        value <= best
    } else {
        value >= best
    }
}

#[inline(always)]
fn all_lose<T: Element>(stretch: &[T], best: T, largest: bool) -> bool {
    <&[T; STRETCH]>::try_from(stretch).is_ok_and(|values| {
        values
            .iter()
            .fold(true, |all, &value| all & loses(value, best, largest))
    })
}

#[inline(always)]
fn scan<T: Element, const LARGEST: bool>(row: &[T]) -> usize {
    let (mut position, mut best) = (0, row[0]);
    for (n, stretch) in row.chunks(STRETCH).enumerate() {
        if all_lose(stretch, best, LARGEST) {
            continue;
        }
        for (i, &value) in stretch.iter().enumerate() {
            if value.partial_cmp(&value).is_none() {
                return n * STRETCH + i;
            }
            let wins = if LARGEST { value > best } else { value < best };
            position = std::hint::select_unpredictable(wins, n * STRETCH + i, position);
            best = if wins { value } else { best };
        }
    }
    position
}

/// The positions of the `k` largest or smallest in each row, best first. Ties go to the earlier.
pub(crate) fn top(rows: &Tensor, k: usize, largest: bool) -> Result<Tensor> {
    let rows = widened(rows)?.row_major()?;
    let mut positions = positions_for(&rows, k)?;
    if positions.numel() > 0 {
        let (len, output) = (rows.shape()[rows.ndim() - 1], data_mut(&mut positions)?);
        with_ordered!(rows.dtype(), T => top_rows::<T>(cast_slice(rows.dense_bytes()), len, k, largest, output))?;
    }
    Ok(positions)
}

fn top_rows<T: Element>(
    values: &[T],
    len: usize,
    k: usize,
    largest: bool,
    output: &mut [i64],
) -> Result<()> {
    let tasks = task_count(values.len().saturating_mul(4) + output.len() * 16);
    let share = (output.len() / k).div_ceil(tasks);
    let mut scratch = Scratch::<u128>::new(tasks.min(tl_par::num_threads()), 2 * k + STRETCH)?;
    let parts = values.chunks(share * len).zip(output.chunks_mut(share * k));
    tl_par::for_each_with(scratch.parts(), parts, |candidates, (values, output)| {
        for (row, output) in values.chunks_exact(len).zip(output.chunks_exact_mut(k)) {
            match (k <= FEW, largest) {
                (true, true) => few_of_row::<T, true>(row, output),
                (true, false) => few_of_row::<T, false>(row, output),
                _ => top_of_row(row, largest, candidates, output),
            }
        }
    });
    Ok(())
}

fn few_of_row<T: Element, const LARGEST: bool>(row: &[T], output: &mut [i64]) {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let beats = |a: T, b: T| match LARGEST {
        true => !loses(a, b, true) && !is_nan(b),
        false => !loses(a, b, false) && !is_nan(a),
    };
    let (last, mut best) = (output.len() - 1, [row[0]; FEW]);
    for (position, &value) in row.iter().enumerate() {
        if position > last && !beats(value, best[last]) {
            continue;
        }
        let mut at = position.min(last);
        while at > 0 && beats(value, best[at - 1]) {
            (best[at], output[at]) = (best[at - 1], output[at - 1]);
            at -= 1;
        }
        (best[at], output[at]) = (value, position as i64);
    }
}

/// Collects candidates, each a rank above a position. Whenever they have doubled, the worse half
/// goes, and the worst that stays is the bar for the next.
fn top_of_row<T: Element>(row: &[T], largest: bool, candidates: &mut [u128], output: &mut [i64]) {
    let (k, mut count, mut bar) = (output.len(), 0, None);
    for (n, stretch) in row.chunks(STRETCH).enumerate() {
        if bar.is_some_and(|bar| all_lose(stretch, bar, largest)) {
            continue;
        }
        for (i, &value) in stretch.iter().enumerate() {
            let rank = if largest {
                !ascending(value)
            } else {
                ascending(value)
            };
            candidates[count] = u128::from(rank) << 64 | (n * STRETCH + i) as u128;
            count += usize::from(!bar.is_some_and(|bar| loses(value, bar, largest)));
        }
        if count >= 2 * k {
            let worst = *candidates[..count].select_nth_unstable(k - 1).1;
            (count, bar) = (k, Some(row[worst as u64 as usize]));
        }
    }
    candidates[..count].sort_unstable();
    for (slot, &candidate) in output.iter_mut().zip(&*candidates) {
        *slot = candidate as i64;
    }
}

/// A number that orders as `value` does.
#[inline(always)]
fn ascending<T: Element>(value: T) -> u64 {
    match value.into_value() {
        Value::Int(i) => i as u64 ^ 1 << 63,
        Value::Float(x) if x.is_nan() => u64::MAX,
        Value::Float(x) => {
            // Adding zero makes −0 equal to 0.
            let bits = (x + 0.0).to_bits();
            bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
        }
    }
}
