//! Products that skip the zeros of the lhs, of which ReLU leaves about half.
//!
//! One row of sums stays in registers, and a bit mask leads to the rows of a panel that count. That
//! takes a load for every multiply-add, so the panel has to sit in the first-level cache.

use std::mem::MaybeUninit;

use super::tile::{Store, start_tile, write_tile};
use super::{Output, TileEpilogue};
use crate::Float;
use crate::caches::caches;
use crate::offsets::Offsets;
use crate::transpose::{span, transpose};
use crate::vectors::{Vectors, prefetch};

/// The depth of a panel: the bits of one mask.
pub const SPARSE_DEPTH: usize = u64::BITS as usize;

/// The rows that share a panel.
pub const SPARSE_ROWS: usize = 256;

/// The width of a panel, which then takes three quarters of a small first-level cache.
const PANEL_BYTES: usize = 384;

/// That of a panel of AVX-512 vectors where the cache has room. Six sums don't hide their latency there.
const WIDE_PANEL_BYTES: usize = 512;

/// The most sums that leave room for a factor in 16 registers.
const MOST_VECTORS: usize = 12;

/// An rhs that is read where it lies.
#[derive(Clone, Copy, Debug)]
pub enum UnpackedRhs<'a, T> {
    /// Contiguous rows that start at these positions.
    Rows(&'a [T], Offsets<'a>),
    /// Contiguous columns this far apart.
    Columns(&'a [T], usize),
}

/// An lhs with contiguous rows.
#[derive(Clone, Copy, Debug)]
pub struct SparseLhs<'a, T> {
    /// The values.
    pub data: &'a [T],
    /// Where each row starts.
    pub rows: Offsets<'a>,
    /// The length of a row, at least 1.
    pub depth: usize,
}

dispatch! {
    /// `output = epilogue(lhs × rhs)`, where zero times anything is zero. Dividing the output
    /// differently never changes a bit. Panics if the sizes disagree or a slice is too short.
    pub fn matmul_sparse(
        lhs: &SparseLhs<'_, T>,
        rhs: UnpackedRhs<'_, T>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) = matmul_sparse_on;
}

dispatch! {
    /// About how much of `values` isn't zero, from 0 to 1, by looking at a few runs of it.
    pub fn density(values: &[T]) -> f32 = density_on;
}

/// The most vectors of columns in one panel, with a small first-level cache.
#[inline(always)]
pub const fn sparse_panel_vectors(vector_bytes: usize) -> usize {
    let fitting = PANEL_BYTES / vector_bytes;
    if fitting < MOST_VECTORS {
        fitting
    } else {
        MOST_VECTORS
    }
}

/// The same, with a large one.
const fn widest_panel(vector_bytes: usize) -> usize {
    match vector_bytes {
        64 => WIDE_PANEL_BYTES / 64,
        _ => sparse_panel_vectors(vector_bytes),
    }
}

#[inline(always)]
fn density_on<T: Float, V: Vectors<T>>(v: V, values: &[T]) -> f32 {
    const SAMPLES: usize = 16;
    let len = values.len().min(SPARSE_DEPTH);
    let mut count = 0;
    for index in 0..SAMPLES {
        // Multiples of the golden ratio fall evenly, and in step with no row length.
        let share = (index as u32 + 1).wrapping_mul(0x9e37_79b9);
        let start = ((values.len() - len) as u128 * u128::from(share)) >> u32::BITS;
        count += nonzeros(v, &values[start as usize..][..len]).count_ones();
        // Most matrices have no zeros at all, and two samples show that.
        if index == 1 && len > 0 && count as usize == 2 * len {
            return 1.0;
        }
    }
    count as f32 / (SAMPLES * len).max(1) as f32
}

/// A bit for each of up to 64 values, set unless it is zero.
#[inline(always)]
fn nonzeros<T: Float, V: Vectors<T>>(v: V, values: &[T]) -> u64 {
    let Some(last) = values.len().checked_sub(V::LANES) else {
        return v.nonzero_lanes(v.load(values));
    };
    // A fixed number of vectors, which overlap at the end, unrolls into straight code.
    let mut mask = 0;
    for index in 0..SPARSE_DEPTH / V::LANES {
        let at = last.min(index * V::LANES);
        // SAFETY: a whole vector lies at `last`, and so at any earlier place.
        mask |= v.nonzero_lanes(unsafe { v.read(values.as_ptr().add(at)) }) << at;
    }
    mask
}

/// Some rows of the product over one panel, whose bounds have been checked.
struct SparsePanel<'a, T> {
    lhs: *const T,
    rows: Offsets<'a>,
    masks: &'a [u64],
    panel: *const T,
    output: *mut T,
    output_rows: Offsets<'a>,
    store: Store<'a, T>,
    /// The rows or columns that the next panel is copied from: the first, their distance and count.
    next_panel: (*const T, usize, usize),
}

#[inline(always)]
fn matmul_sparse_on<T: Float, V: Vectors<T>>(
    v: V,
    lhs: &SparseLhs<'_, T>,
    rhs: UnpackedRhs<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), lhs.depth);
    assert!(depth > 0 && lhs.rows.count() == rows && lhs.rows.span(depth) <= lhs.data.len());
    assert!(match rhs {
        UnpackedRhs::Rows(data, rows) => rows.count() == depth && rows.span(cols) <= data.len(),
        UnpackedRhs::Columns(data, stride) => span(cols, stride, depth) <= data.len(),
    });
    let even = |len: usize, most: usize| len.div_ceil(len.div_ceil(most).max(1)).max(1);
    let block_rows = even(rows, SPARSE_ROWS);
    let block_depth = even(depth, SPARSE_DEPTH).next_multiple_of(V::LANES);
    let most_vectors = match caches()[0] >= WIDE_PANEL_BYTES * SPARSE_DEPTH * 3 / 2 {
        true => widest_panel(size_of::<V::V>()),
        false => sparse_panel_vectors(size_of::<V::V>()),
    };
    let block_cols = even(cols.div_ceil(V::LANES), most_vectors) * V::LANES;

    let mut masks = [0; SPARSE_ROWS];
    let mut buffer = PanelBuffer::new();
    for first in (0..rows).step_by(block_rows) {
        let range = first..rows.min(first + block_rows);
        let (base, lhs_rows) = lhs.rows.part(range.clone());
        let (output_base, output_rows) = output.rows.part(range.clone());
        let masks = &mut masks[..range.len()];
        for k in (0..depth).step_by(block_depth) {
            let (lhs, len) = (&lhs.data[base + k..], block_depth.min(depth - k));
            for (row, mask) in masks.iter_mut().enumerate() {
                *mask = nonzeros(v, &lhs[lhs_rows.get(row)..][..len]);
            }
            let epilogue = epilogue.within(k..k + len, depth);
            for col in (0..cols).step_by(block_cols) {
                let width = block_cols.min(cols - col);
                let vectors = width.div_ceil(V::LANES);
                let panel = buffer.first::<T>(len * vectors * V::LANES);
                fill_panel(v, rhs, [k, col], [len, width], panel);
                let next = match col + width < cols {
                    true => [k, col + width],
                    false => [k + len, 0],
                };
                let job = &SparsePanel {
                    lhs: lhs.as_ptr(),
                    rows: lhs_rows,
                    masks,
                    panel: panel.as_ptr(),
                    output: output.data.wrapping_add(output_base + col),
                    output_rows,
                    store: Store {
                        epilogue: epilogue.at([first, col]),
                        last_lanes: width - (vectors - 1) * V::LANES,
                    },
                    next_panel: lines_of(rhs, next, [block_depth, block_cols]),
                };
                macro_rules! with_width {
                    ($($n:literal)+) => {
                        match vectors {
                            $($n if const { $n <= widest_panel(size_of::<V::V>()) } => {
                                // SAFETY: the assertions above and `Output`'s own cover the rows,
                                // and a mask has no bit beyond the panel's depth.
                                outline!(v, micro_kernel, unsafe { sweep::<T, V, $n>(v, job) })
                            })+
                            _ => unreachable!("a panel of {vectors} vectors"),
                        }
                    };
                }
                with_width!(1 2 3 4 5 6 7 8 9 10 11 12);
            }
        }
    }
}

/// Room for a panel on the stack. Only as much as is used gets cleared, and that only once.
#[repr(C, align(64))]
struct PanelBuffer {
    bytes: [MaybeUninit<u8>; WIDE_PANEL_BYTES * SPARSE_DEPTH],
    initialised: usize,
}

impl PanelBuffer {
    #[inline(always)]
    fn new() -> Self {
        Self {
            bytes: [MaybeUninit::uninit(); WIDE_PANEL_BYTES * SPARSE_DEPTH],
            initialised: 0,
        }
    }

    #[inline(always)]
    fn first<T: Float>(&mut self, len: usize) -> &mut [T] {
        let end = self.initialised.max(len * size_of::<T>());
        self.bytes[self.initialised..end].fill(MaybeUninit::new(0));
        self.initialised = end;
        // SAFETY: these bytes are aligned and initialised, and any bits are a valid float.
        unsafe { std::slice::from_raw_parts_mut(self.bytes.as_mut_ptr().cast(), len) }
    }
}

/// Copies a rectangle of `rhs` into `panel`, with its rows padded by zeros to whole vectors.
#[inline(always)]
fn fill_panel<T: Float, V: Vectors<T>>(
    v: V,
    rhs: UnpackedRhs<'_, T>,
    [first, col]: [usize; 2],
    [depth, width]: [usize; 2],
    panel: &mut [T],
) {
    let padded = width.next_multiple_of(V::LANES);
    let whole = width / V::LANES * V::LANES;
    match rhs {
        UnpackedRhs::Rows(data, rows) => {
            for (k, to) in (first..).zip(panel.chunks_exact_mut(padded)) {
                let from = &data[rows.get(k) + col..][..width];
                let pairs = to
                    .chunks_exact_mut(V::LANES)
                    .zip(from.chunks_exact(V::LANES));
                for (to, from) in pairs {
                    v.store(to, v.load(from));
                }
                if whole < width {
                    v.store(&mut to[whole..], v.load(&from[whole..]));
                }
            }
        }
        UnpackedRhs::Columns(data, stride) => {
            if whole < width {
                for to in panel.chunks_exact_mut(padded) {
                    v.store(&mut to[whole..], v.zero());
                }
            }
            transpose(
                &data[col * stride + first..],
                stride,
                panel,
                padded,
                width,
                depth,
            );
        }
    }
}

#[inline(always)]
fn lines_of<T>(
    rhs: UnpackedRhs<'_, T>,
    [k, col]: [usize; 2],
    [depth, width]: [usize; 2],
) -> (*const T, usize, usize) {
    let (data, line, within, stride, count) = match rhs {
        UnpackedRhs::Rows(data, rows) => match rows.step() {
            Some(step) => (data, k, col, step, depth),
            None => return (data.as_ptr(), 0, 0),
        },
        UnpackedRhs::Columns(data, stride) => (data, col, k, stride, width),
    };
    let start = line.wrapping_mul(stride).wrapping_add(within);
    (data.as_ptr().wrapping_add(start), stride, count)
}

/// # Safety
///
/// For every bit of a row's mask, the lhs row must hold a value and the panel a row of `WIDTH`
/// vectors. The output's rows must be as [`write_tile`] needs them.
#[inline(always)]
unsafe fn sweep<T: Float, V: Vectors<T>, const WIDTH: usize>(v: V, job: &SparsePanel<'_, T>) {
    let (mut next_panel, next_panel_stride, next_panel_count) = job.next_panel;
    let pointers = |row: usize| {
        let output = job.output.wrapping_add(job.output_rows.get(row));
        (job.lhs.wrapping_add(job.rows.get(row)), output.cast_const())
    };
    let mut next = pointers(0);
    for (row, &(mut mask)) in job.masks.iter().enumerate() {
        let (lhs, output) = next;
        // The hardware can't foresee any of these short, scattered runs.
        next = pointers((row + 1).min(job.masks.len() - 1));
        prefetch(next.0, SPARSE_DEPTH);
        prefetch(next.1, WIDTH * V::LANES);
        if row < next_panel_count {
            prefetch(next_panel, WIDTH * V::LANES);
            next_panel = next_panel.wrapping_add(next_panel_stride);
        }

        let mut sums = start_tile::<T, V, 1, WIDTH>(v, &job.store, row..row + 1);
        // SAFETY: the caller's promise.
        unsafe {
            while mask != 0 {
                let k = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                let (factor, rhs) = (v.splat(*lhs.add(k)), job.panel.add(k * WIDTH * V::LANES));
                for (i, sum) in sums[0].iter_mut().enumerate() {
                    *sum = v.mul_add(factor, v.read(rhs.add(i * V::LANES)), *sum);
                }
            }
            write_tile(v, &job.store, sums, [output], 1);
        }
    }
}
