//! The register tile: a few rows by a few vectors of sums, kept in registers over the whole depth.
//!
//! Each sum is one chain of multiply-adds in the order of the depth, whichever tile it falls in. So
//! dividing the output differently never changes a bit.

use std::ops::Range;

use super::pack::panel_vectors;
use super::{Finish, Left, Output, Right, Start};
use crate::Float;
use crate::offsets::Offsets;
use crate::vectors::Vectors;

/// Rows that share each panel while it is in cache. A multiple of every tile's height.
const ROW_GROUP: usize = 48;

dispatch! {
    /// `output = finish(left × right)`. Panics if the sizes disagree or a slice is too short.
    pub fn multiply(
        left: &Left<'_, T>,
        right: Right<'_, T>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
    ) = multiply_on;
}

dispatch! {
    /// Like [`multiply`], but column `c` has a left factor of its own, which starts `c` values
    /// further on: a depthwise convolution. `left` is read up to a whole number of vectors.
    pub fn multiply_lanewise(
        left: &Left<'_, T>,
        right: Right<'_, T>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
    ) = multiply_lanewise_on;
}

/// One panel of columns of a product whose bounds have been checked.
#[derive(Clone, Copy)]
struct Panel<'a, T> {
    left: *const T,
    rows: Offsets<'a>,
    depth: Offsets<'a>,
    right: *const T,
    right_stride: usize,
    finish: Finish<'a, T>,
    output: *mut T,
    output_rows: Offsets<'a>,
    /// How many lanes of the last vector belong to the output.
    last_lanes: usize,
}

#[inline(always)]
fn multiply_on<T: Float, V: Vectors<T>>(
    v: V,
    left: &Left<'_, T>,
    right: Right<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    product::<T, V, false>(v, left, right, finish, output);
}

#[inline(always)]
fn multiply_lanewise_on<T: Float, V: Vectors<T>>(
    v: V,
    left: &Left<'_, T>,
    right: Right<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    assert!(matches!(right, Right::Rows(..)));
    product::<T, V, true>(v, left, right, finish, output);
}

#[inline(always)]
fn product<T: Float, V: Vectors<T>, const LANEWISE: bool>(
    v: V,
    left: &Left<'_, T>,
    right: Right<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), left.depth.count());
    let padded = cols.next_multiple_of(V::LANES);
    let left_span = left
        .rows
        .span(left.depth.span(if LANEWISE { padded } else { 1 }));
    assert!(left.rows.count() == rows && left_span <= left.data.len());
    assert!(match right {
        Right::Rows(data, stride) => Offsets::spaced(depth, stride).span(padded) <= data.len(),
        Right::Packed(data) => depth.saturating_mul(padded) <= data.len(),
    });

    for first in (0..rows).step_by(ROW_GROUP) {
        let group = first..rows.min(first + ROW_GROUP);
        let mut col = 0;
        while col < cols {
            let vectors = match LANEWISE {
                true => 1,
                false => panel_vectors::<T, V>((padded - col) / V::LANES),
            };
            let width = vectors * V::LANES;
            let (right, right_stride) = match right {
                Right::Rows(data, stride) => (data.as_ptr().wrapping_add(col), stride),
                Right::Packed(data) => (data.as_ptr().wrapping_add(col * depth), width),
            };
            let panel = Panel {
                left: left
                    .data
                    .as_ptr()
                    .wrapping_add(if LANEWISE { col } else { 0 }),
                rows: left.rows,
                depth: left.depth,
                right,
                right_stride,
                finish: finish.at([0, col]),
                output: output.data.wrapping_add(col),
                output_rows: output.rows,
                last_lanes: V::LANES.min(cols - col - (width - V::LANES)),
            };
            // SAFETY: the assertions above and `Output`'s own cover all rows and columns.
            unsafe { cover::<T, V, LANEWISE>(v, &panel, vectors, group.clone()) };
            col += width;
        }
    }
}

/// Covers `rows` of a panel with the tallest tiles that the registers hold, then shorter ones.
///
/// Eight sums keep two multiply-add units of latency four busy, and eight row pointers are about
/// what x86's general registers hold.
///
/// # Safety
///
/// The panel must be valid for `rows` and `vectors`.
#[inline(always)]
unsafe fn cover<T: Float, V: Vectors<T>, const LANEWISE: bool>(
    v: V,
    panel: &Panel<'_, T>,
    vectors: usize,
    mut rows: Range<usize>,
) {
    macro_rules! tiles {
        ($vectors:literal: $($height:literal)+) => {{$(
            let strip = take_multiple(&mut rows, $height);
            if !strip.is_empty() {
                v.outline(
                    #[inline(always)]
                    // SAFETY: the caller's promise; `strip` is part of `rows`.
                    || unsafe { tile_strip::<T, V, $height, $vectors, LANEWISE>(v, panel, strip) },
                );
            }
        )+}};
    }
    if LANEWISE || vectors == 1 {
        tiles!(1: 8 4 1);
    } else if const { V::REGISTERS == 16 } {
        if vectors == 3 {
            tiles!(3: 4 2 1);
        } else if rows.len() % 6 == 2 && rows.len() > 6 {
            // Two tiles of four rows run at full speed; one of two rows would run at half.
            let tail = rows.end - 8..rows.end;
            rows.end = tail.start;
            tiles!(2: 6);
            rows = tail;
            tiles!(2: 4);
        } else {
            tiles!(2: 6 4 2 1);
        }
    } else {
        match vectors {
            2 => tiles!(2: 8 4 1),
            3 => tiles!(3: 8 4 1),
            _ => tiles!(4: 6 4 2 1),
        }
    }
}

/// Takes as many whole groups of `height` as there are off the front of `rows`.
#[inline(always)]
fn take_multiple(rows: &mut Range<usize>, height: usize) -> Range<usize> {
    let taken = rows.start..rows.start + rows.len() / height * height;
    rows.start = taken.end;
    taken
}

/// # Safety
///
/// The panel must be valid for `rows`, a multiple of `HEIGHT` in number, and `WIDTH` vectors.
#[inline(always)]
unsafe fn tile_strip<
    T: Float,
    V: Vectors<T>,
    const HEIGHT: usize,
    const WIDTH: usize,
    const LANEWISE: bool,
>(
    v: V,
    panel: &Panel<'_, T>,
    rows: Range<usize>,
) {
    let mut first = rows.start;
    while first < rows.end {
        let mut sums = [[v.zero(); WIDTH]; HEIGHT];
        match panel.finish.start {
            Start::ColumnBias(bias) => {
                for i in 0..WIDTH {
                    let bias = v.load(&bias[i * V::LANES..]);
                    sums.iter_mut().for_each(|row| row[i] = bias);
                }
            }
            Start::RowBias(bias) => {
                for (row, &bias) in sums.iter_mut().zip(&bias[first..first + HEIGHT]) {
                    *row = [v.splat(bias); WIDTH];
                }
            }
            Start::Zero | Start::Output => {}
        }

        let left = pointers::<T, HEIGHT>(panel.left, panel.rows, first);
        let mut right = panel.right;
        macro_rules! step {
            ($offset:expr) => {{
                // SAFETY: the caller's promise covers every offset of the depth.
                unsafe {
                    multiply_add::<T, V, HEIGHT, WIDTH, LANEWISE>(
                        v, &mut sums, left, $offset, right,
                    )
                };
                right = right.wrapping_add(panel.right_stride);
            }};
        }
        if let Some(step) = panel.depth.step() {
            for k in 0..panel.depth.count() {
                step!(k * step);
            }
        } else {
            for &offset in panel.depth.as_table().unwrap_or_default() {
                step!(offset);
            }
        }

        let output = pointers::<T, HEIGHT>(panel.output, panel.output_rows, first);
        // SAFETY: the caller's promise covers these rows of the output.
        unsafe { write_tile(v, panel, sums, output) };
        first += HEIGHT;
    }
}

/// Pointers to `N` rows from `first` on.
#[inline(always)]
fn pointers<T, const N: usize>(base: *const T, rows: Offsets<'_>, first: usize) -> [*const T; N] {
    let mut pointers = [base; N];
    if let Some(step) = rows.step() {
        for (r, pointer) in pointers.iter_mut().enumerate() {
            *pointer = base.wrapping_add((first + r) * step);
        }
    } else {
        let table = &rows.as_table().unwrap_or_default()[first..first + N];
        for (pointer, &offset) in pointers.iter_mut().zip(table) {
            *pointer = base.wrapping_add(offset);
        }
    }
    pointers
}

/// One step of the depth.
///
/// # Safety
///
/// `right` must be readable for `WIDTH` vectors, and each row at `offset` for a value (a vector if
/// `LANEWISE`).
#[inline(always)]
unsafe fn multiply_add<
    T: Float,
    V: Vectors<T>,
    const HEIGHT: usize,
    const WIDTH: usize,
    const LANEWISE: bool,
>(
    v: V,
    sums: &mut [[V::V; WIDTH]; HEIGHT],
    left: [*const T; HEIGHT],
    offset: usize,
    right: *const T,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut columns = [v.zero(); WIDTH];
        for (i, column) in columns.iter_mut().enumerate() {
            *column = v.read(right.add(i * V::LANES));
        }
        for (sums, row) in sums.iter_mut().zip(left) {
            let at = row.add(offset);
            let factor = if LANEWISE { v.read(at) } else { v.splat(*at) };
            for (sum, column) in sums.iter_mut().zip(columns) {
                *sum = v.mul_add(factor, column, *sum);
            }
        }
    }
}

/// # Safety
///
/// Each of `rows` must be writable for `WIDTH - 1` vectors and `panel.last_lanes` values.
#[inline(always)]
unsafe fn write_tile<T: Float, V: Vectors<T>, const HEIGHT: usize, const WIDTH: usize>(
    v: V,
    panel: &Panel<'_, T>,
    sums: [[V::V; WIDTH]; HEIGHT],
    rows: [*const T; HEIGHT],
) {
    let accumulate = matches!(panel.finish.start, Start::Output);
    // ReLU as a maximum with zero, or with minus infinity to do nothing, spares a branch per vector.
    let floor = v.constant(if panel.finish.relu {
        0.0
    } else {
        f64::NEG_INFINITY
    });
    macro_rules! write_all {
        ($accumulate:expr, $last_lanes:expr) => {
            for (sums, row) in sums.into_iter().zip(rows) {
                for (i, mut sum) in sums.into_iter().enumerate() {
                    let whole = i + 1 < WIDTH || $last_lanes == V::LANES;
                    // SAFETY: the caller's promise.
                    unsafe {
                        let to = row.cast_mut().add(i * V::LANES);
                        if $accumulate {
                            let old = if whole {
                                v.read(to)
                            } else {
                                v.read_first(to, $last_lanes)
                            };
                            sum = v.add(old, sum);
                        }
                        sum = v.max_or_second(floor, sum);
                        if whole {
                            v.write(to, sum)
                        } else {
                            v.write_first(to, $last_lanes, sum)
                        }
                    }
                }
            }
        };
    }
    match (panel.last_lanes == V::LANES, accumulate) {
        (true, false) => write_all!(false, V::LANES),
        (true, true) => write_all!(true, V::LANES),
        (false, _) => write_all!(accumulate, panel.last_lanes),
    }
}
