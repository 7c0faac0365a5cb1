//! The micro-kernel: an MR×NR tile of accumulators, kept in registers over the whole depth.
//!
//! The order of each sum depends on the depth alone, whichever tile it falls in. So
//! dividing the output differently never changes a bit.

use std::ops::Range;

use super::prefetch::Prefetcher;
use super::{Addend, TileEpilogue};
use crate::Float;
use crate::offsets::Offsets;
use crate::vectors::{CACHE_LINE, Vectors, prefetch, prefetch_to_l2};

/// How much of a later row of the lhs a tile prefetches.
pub(super) const AHEAD_BYTES: usize = 128;

/// One panel of columns of a product whose bounds have been checked.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, T> {
    pub lhs: *const T,
    pub rows: Offsets<'a>,
    pub depth: Offsets<'a>,
    pub rhs: *const T,
    pub rhs_stride: usize,
    pub output: *mut T,
    pub output_rows: Offsets<'a>,
    pub store: Store<'a, T>,
    /// Whether a tile prefetches its output first.
    pub prefetches: bool,
    /// If not 0, the distance from its lhs rows to later ones that it prefetches.
    pub ahead: usize,
    pub prefetcher: Option<&'a Prefetcher<T>>,
    /// A later panel, which the tiles fetch into L2 a line at a time as they go.
    pub streamed: Option<*const T>,
}

impl<T: Copy> Panel<'_, T> {
    /// The part of the product over `range` of the depth. Parts must be run in order.
    #[cold]
    pub fn depth_range(mut self, range: Range<usize>) -> Self {
        let (base, depth) = self.depth.part(range.clone());
        self.lhs = self.lhs.wrapping_add(base);
        self.rhs = self.rhs.wrapping_add(range.start * self.rhs_stride);
        self.store.epilogue = self.store.epilogue.within(range, self.depth.count());
        Self { depth, ..self }
    }
}

/// How a panel's accumulators are stored.
#[derive(Clone, Copy)]
pub(super) struct Store<'a, T> {
    pub epilogue: TileEpilogue<'a, T>,
    /// How many lanes of the last vector belong to the output.
    pub last_lanes: usize,
}

/// Covers `rows` of a panel with the tallest tiles that the registers hold, then a shorter one.
///
/// Eight sums keep two multiply-add units of latency four busy, so no tile has fewer: the last may
/// repeat a row instead. Nine row pointers are about what x86's general registers hold.
///
/// # Safety
///
/// The panel must be valid for `rows` and `vectors`.
#[inline(always)]
pub(super) unsafe fn cover<T: Float, V: Vectors<T>, const DEPTHWISE: bool>(
    v: V,
    panel: &Panel<'_, T>,
    vectors: usize,
    rows: Range<usize>,
) {
    macro_rules! tiles {
        ($height:literal x $vectors:literal, $rows:expr) => {{
            let part: Range<usize> = $rows;
            if !part.is_empty() {
                // SAFETY: the caller's promise; `part` is part of `rows`.
                outline!(v, micro_kernel, unsafe {
                    tiles_down_panel::<T, V, $height, $vectors, DEPTHWISE>(v, panel, part)
                });
            }
        }};
    }
    // Where to change from tiles of six rows to tiles of `short`, so that the fewest are repeated.
    let split = |short: usize| match rows.len() % 6 {
        2 if short == 4 && rows.len() > 6 => rows.end - 8,
        5 => rows.end,
        rest => rows.end - rest,
    };
    match vectors {
        // The taps of a 3×3 kernel.
        1 if const { V::IS_TUNED } && rows.len() == 9 => tiles!(9 x 1, rows),
        1 => tiles!(8 x 1, rows),
        2 => {
            let split = split(4);
            tiles!(6 x 2, rows.start..split);
            tiles!(4 x 2, split..rows.end);
        }
        // With 16 registers, four rows would need every one, and the compiler spills.
        _ if const { !DEPTHWISE && V::REGISTERS == 16 } => tiles!(3 x 3, rows),
        3 if const { !DEPTHWISE && V::REGISTERS > 16 } => tiles!(4 x 3, rows),
        _ if const { !DEPTHWISE && V::REGISTERS > 16 } => {
            let split = split(2);
            tiles!(6 x 4, rows.start..split);
            tiles!(2 x 4, split..rows.end);
        }
        _ => unreachable!("a panel of {vectors} vectors"),
    }
}

/// # Safety
///
/// The panel must be valid for `rows` and `WIDTH` vectors.
#[inline(always)]
unsafe fn tiles_down_panel<
    T: Float,
    V: Vectors<T>,
    const HEIGHT: usize,
    const WIDTH: usize,
    const DEPTHWISE: bool,
>(
    v: V,
    panel: &Panel<'_, T>,
    rows: Range<usize>,
) {
    let mut first = rows.start;
    let mut streamed = panel.streamed.map(|next| next.cast::<u8>());
    let stream_step = match streamed {
        Some(_) => (WIDTH * size_of::<V::V>())
            .div_ceil((rows.len() / HEIGHT).max(1))
            .min(2 * CACHE_LINE),
        None => 0,
    };
    while first < rows.end {
        let height = HEIGHT.min(rows.end - first);
        let mut sums = start_tile::<T, V, HEIGHT, WIDTH>(v, &panel.store, first..first + height);
        if let Some(prefetcher) = panel.prefetcher {
            prefetcher.fetch_some();
        }
        if panel.prefetches {
            for row in pointers::<T, HEIGHT>(panel.output, panel.output_rows, first, height) {
                prefetch(row, WIDTH * V::LANES);
            }
        }
        let lhs = pointers::<T, HEIGHT>(panel.lhs, panel.rows, first, height);
        if panel.ahead > 0 {
            for row in lhs {
                prefetch(row.wrapping_add(panel.ahead), AHEAD_BYTES / size_of::<T>());
            }
        }
        let mut rhs = panel.rhs;
        macro_rules! step {
            ($offset:expr) => {{
                // SAFETY: the caller's promise covers every offset of the depth.
                unsafe {
                    multiply_add::<T, V, HEIGHT, WIDTH, DEPTHWISE>(v, &mut sums, lhs, $offset, rhs)
                };
                rhs = rhs.wrapping_add(panel.rhs_stride);
            }};
        }
        // The shorter tiles have no loads to spare.
        if const { HEIGHT == 6 && !DEPTHWISE && V::IS_TUNED }
            && let Some(next) = &mut streamed
        {
            for k in 0..panel.depth.count() {
                prefetch_to_l2(*next);
                if const { WIDTH * size_of::<V::V>() > 2 * CACHE_LINE } {
                    prefetch_to_l2(next.wrapping_add(stream_step / 2));
                }
                *next = next.wrapping_add(stream_step);
                step!(panel.depth.get(k));
            }
        } else if let Some(step) = panel.depth.step() {
            for k in 0..panel.depth.count() {
                step!(k * step);
            }
        } else {
            for &offset in panel.depth.as_table().unwrap_or_default() {
                step!(offset);
            }
        }

        let output = pointers::<T, HEIGHT>(panel.output, panel.output_rows, first, height);
        // SAFETY: the caller's promise covers these rows of the output.
        unsafe { write_tile(v, &panel.store, sums, output, height) };
        first += HEIGHT;
    }
}

/// The sums of `rows`, before any product is added.
#[inline(always)]
pub(super) fn start_tile<T: Float, V: Vectors<T>, const HEIGHT: usize, const WIDTH: usize>(
    v: V,
    store: &Store<'_, T>,
    rows: Range<usize>,
) -> [[V::V; WIDTH]; HEIGHT] {
    let mut sums = [[v.zero(); WIDTH]; HEIGHT];
    match store.epilogue.addend {
        Addend::ColumnBias(bias) => {
            for i in 0..WIDTH {
                let bias = v.load(&bias[i * V::LANES..]);
                sums.iter_mut().for_each(|row| row[i] = bias);
            }
        }
        Addend::RowBias(bias) => {
            let bias = &bias[rows];
            for (r, row) in sums.iter_mut().enumerate() {
                *row = [v.splat(bias[r.min(bias.len() - 1)]); WIDTH];
            }
        }
        Addend::Zero | Addend::Output => {}
    }

    sums
}

/// Pointers to `count` rows from `first` on, and then to the last of them again.
#[inline(always)]
fn pointers<T, const N: usize>(
    base: *const T,
    rows: Offsets<'_>,
    first: usize,
    count: usize,
) -> [*const T; N] {
    let mut pointers = [base; N];
    if count < N {
        for (r, pointer) in pointers.iter_mut().enumerate() {
            *pointer = base.wrapping_add(rows.get(first + r.min(count - 1)));
        }
    } else if let Some(step) = rows.step() {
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
/// `rhs` must be readable for `WIDTH` vectors, and each row at `offset` for a value (as many
/// vectors if `DEPTHWISE`).
#[inline(always)]
unsafe fn multiply_add<
    T: Float,
    V: Vectors<T>,
    const HEIGHT: usize,
    const WIDTH: usize,
    const DEPTHWISE: bool,
>(
    v: V,
    sums: &mut [[V::V; WIDTH]; HEIGHT],
    lhs: [*const T; HEIGHT],
    offset: usize,
    rhs: *const T,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut columns = [v.zero(); WIDTH];
        for (i, column) in columns.iter_mut().enumerate() {
            *column = v.read(rhs.add(i * V::LANES));
        }
        for (sums, row) in sums.iter_mut().zip(lhs) {
            let at = row.add(offset);
            for (i, (sum, column)) in sums.iter_mut().zip(columns).enumerate() {
                let factor = if DEPTHWISE {
                    v.read(at.add(i * V::LANES))
                } else {
                    v.splat(*at)
                };
                *sum = v.mul_add(factor, column, *sum);
            }
        }
    }
}

/// Writes the first `count` rows of sums.
///
/// # Safety
///
/// Each of `rows` must be writable for `WIDTH - 1` vectors and `store.last_lanes` values.
#[inline(always)]
pub(super) unsafe fn write_tile<
    T: Float,
    V: Vectors<T>,
    const HEIGHT: usize,
    const WIDTH: usize,
>(
    v: V,
    store: &Store<'_, T>,
    sums: [[V::V; WIDTH]; HEIGHT],
    rows: [*const T; HEIGHT],
    count: usize,
) {
    let accumulate = matches!(store.epilogue.addend, Addend::Output);
    // Infinite bounds in place of none spare a branch per vector.
    let unbounded = [T::narrowed(f64::NEG_INFINITY), T::narrowed(f64::INFINITY)];
    let [low, high] = store.epilogue.bounds.unwrap_or(unbounded);
    let (low, high) = (v.splat(low), v.splat(high));
    macro_rules! write_all {
        ($count:expr, $accumulate:expr, $clamps:expr, $last_lanes:expr) => {
            for (sums, row) in sums.into_iter().zip(rows).take($count) {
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
                        if $clamps {
                            sum = v.min_or_second(high, v.max_or_second(low, sum));
                        }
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
    let full = store.last_lanes == V::LANES && count == HEIGHT;
    match (full, accumulate, store.epilogue.bounds.is_some()) {
        (true, false, false) if const { V::IS_TUNED } => write_all!(HEIGHT, false, false, V::LANES),
        (true, false, true) if const { V::IS_TUNED } => write_all!(HEIGHT, false, true, V::LANES),
        (true, true, false) if const { V::IS_TUNED } => write_all!(HEIGHT, true, false, V::LANES),
        _ => write_all!(count, accumulate, true, store.last_lanes),
    }
}
