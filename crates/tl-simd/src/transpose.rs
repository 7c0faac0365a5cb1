//! Copying a matrix while swapping its rows and columns.

use crate::Float;
use crate::gemm::Output;
use crate::vectors::Vectors;

/// `to[c * to_stride + r] = from[r * from_stride + c]` for `rows` × `cols` values.
/// Panics if either slice is too short.
#[inline]
pub fn transpose<T: Float>(
    from: &[T],
    from_stride: usize,
    to: &mut [T],
    to_stride: usize,
    rows: usize,
    cols: usize,
) {
    transpose_into(
        from,
        from_stride,
        &mut Output::matrix(to, cols, rows, to_stride),
    );
}

dispatch! {
    /// [`transpose`] into evenly spaced rows.
    pub fn transpose_into(from: &[T], from_stride: usize, to: &mut Output<'_, T>) = transpose_on;
}

/// How many values a matrix spans from its first to its last, or `usize::MAX` on overflow.
#[inline(always)]
pub(crate) fn span(rows: usize, stride: usize, cols: usize) -> usize {
    if rows == 0 || cols == 0 {
        return 0;
    }
    (rows - 1).saturating_mul(stride).saturating_add(cols)
}

/// A source and a destination, at matching positions.
#[derive(Clone, Copy)]
struct Corner<T> {
    from: *const T,
    from_stride: usize,
    to: *mut T,
    to_stride: usize,
}

#[inline(always)]
fn transpose_on<T: Float, V: Vectors<T>>(
    v: V,
    from: &[T],
    from_stride: usize,
    to: &mut Output<'_, T>,
) {
    let [cols, rows] = to.size();
    assert!(span(rows, from_stride, cols) <= from.len());
    let origin = Corner {
        from: from.as_ptr(),
        from_stride,
        to: to.data,
        to_stride: to.rows.step().expect("evenly spaced rows"),
    };
    macro_rules! by_blocks {
        ($rows:expr, $cols:expr, |$corner:ident| $block:expr) => {
            if rows >= $rows && cols >= $cols {
                // SAFETY: both matrices have been checked, and each block lies within them.
                return unsafe {
                    each_block(
                        origin,
                        [rows, cols],
                        [$rows, $cols],
                        #[inline(always)]
                        |$corner| $block,
                    )
                };
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = v.avx512() {
        if T::IS_F32 {
            by_blocks!(16, 16, |corner| x86::square::<T, 16>(simd, corner));
        } else {
            by_blocks!(8, 8, |corner| x86::square::<T, 8>(simd, corner));
        }
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = v.avx2() {
        if T::IS_F32 {
            by_blocks!(8, 4, |corner| x86::block_f32::<T, 2>(simd, corner));
            by_blocks!(4, 4, |corner| x86::block_f32::<T, 1>(simd, corner));
        } else {
            by_blocks!(4, 2, |corner| x86::block_f64(simd, corner));
        }
    }
    let _ = v;
    // Few planes into pixels, as when a colour image becomes channels-last. With constant strides
    // the compiler finds the shuffles.
    if origin.to_stride == rows {
        macro_rules! interleave {
            ($($rows:literal)+) => {$(
                if rows == $rows {
                    by_blocks!($rows, 16, |corner| interleave_block::<T, $rows, 16>(corner));
                }
            )+};
        }
        interleave!(2 3);
    }
    by_blocks!(4, 4, |corner| plain_block::<T, 4, 4>(corner));
    by_blocks!(1, 8, |corner| plain_block::<T, 1, 8>(corner));
    by_blocks!(8, 1, |corner| plain_block::<T, 8, 1>(corner));
    by_blocks!(1, 1, |corner| plain_block::<T, 1, 1>(corner));
}

/// Covers a matrix with blocks. The last ones overlap their neighbours, which spares a tail loop.
///
/// # Safety
///
/// `origin` must be valid for the whole matrix, which must be at least as large as a block.
#[inline(always)]
unsafe fn each_block<T>(
    origin: Corner<T>,
    [rows, cols]: [usize; 2],
    [block_rows, block_cols]: [usize; 2],
    block: impl Fn(Corner<T>),
) {
    // A band fills whole cache lines of the destination while it reads along few source rows.
    const BAND: usize = 16;
    let mut band = 0;
    while band < rows {
        let band_end = rows.min(band + BAND);
        let mut next_col = 0;
        while next_col < cols {
            let col = next_col.min(cols - block_cols);
            let mut next_row = band;
            while next_row < band_end {
                let row = next_row.min(rows - block_rows);
                // SAFETY: (row, col) is inside the matrix.
                block(unsafe {
                    Corner {
                        from: origin.from.add(row * origin.from_stride + col),
                        to: origin.to.add(col * origin.to_stride + row),
                        ..origin
                    }
                });
                next_row += block_rows;
            }
            next_col += block_cols;
        }
        band = band_end;
    }
}

/// # Safety
///
/// `at` must be valid for `ROWS` × `COLS` values.
#[inline(always)]
unsafe fn plain_block<T: Float, const ROWS: usize, const COLS: usize>(at: Corner<T>) {
    // SAFETY: the caller's promise.
    unsafe {
        let rows: [[T; COLS]; ROWS] =
            std::array::from_fn(|r| at.from.add(r * at.from_stride).cast::<[T; COLS]>().read());
        for c in 0..COLS {
            let column = rows.map(|row| row[c]);
            at.to
                .add(c * at.to_stride)
                .cast::<[T; ROWS]>()
                .write(column);
        }
    }
}

/// # Safety
///
/// `at` must be valid for `ROWS` × `COLS` values, with no gaps in the destination.
#[inline(always)]
unsafe fn interleave_block<T: Float, const ROWS: usize, const COLS: usize>(at: Corner<T>) {
    let mut block = [[T::ZERO; ROWS]; COLS];
    // SAFETY: the caller's promise.
    unsafe {
        for r in 0..ROWS {
            let row = at.from.add(r * at.from_stride).cast::<[T; COLS]>().read();
            for (column, value) in block.iter_mut().zip(row) {
                column[r] = value;
            }
        }
        at.to.cast::<[[T; ROWS]; COLS]>().write(block);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m512, __m512i};

    use bytemuck::{Pod, cast};
    use pulp::x86::{V3, V4};

    use super::Corner;

    /// The 32-bit lanes that interleave one half of each of two vectors of `SIDE` values.
    const fn interleaving<const SIDE: usize>(half: usize) -> [u32; 16] {
        let (mut lanes, mut lane, words) = ([0; 16], 0, 16 / SIDE);
        while lane < 16 {
            let (value, word) = (lane / words, lane % words);
            lanes[lane] = (value % 2 * 16 + half * 8 + value / 2 * words + word) as u32;
            lane += 1;
        }
        lanes
    }

    /// Reads and writes whole cache lines, so that more of them are under way at once.
    ///
    /// # Safety
    ///
    /// `SIDE` values must fill a vector, and `at` be valid for as many rows of them.
    #[inline(always)]
    pub(super) unsafe fn square<T: Copy, const SIDE: usize>(simd: V4, at: Corner<T>) {
        let halves: [__m512i; 2] =
            cast(const { [interleaving::<SIDE>(0), interleaving::<SIDE>(1)] });
        let mut rows = [simd.avx512f._mm512_setzero_ps(); SIDE];
        for (r, row) in rows.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *row = unsafe {
                at.from
                    .add(r * at.from_stride)
                    .cast::<__m512>()
                    .read_unaligned()
            };
        }
        // Each riffle rotates the bits of a value's index by one, until row and column have swapped.
        for _ in 0..SIDE.ilog2() {
            let old = rows;
            for (r, row) in rows.iter_mut().enumerate() {
                let (upper, lower) = (old[r / 2], old[r / 2 + SIDE / 2]);
                *row = simd
                    .avx512f
                    ._mm512_permutex2var_ps(upper, halves[r % 2], lower);
            }
        }
        for (c, column) in rows.into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe {
                at.to
                    .add(c * at.to_stride)
                    .cast::<__m512>()
                    .write_unaligned(column)
            };
        }
    }

    /// 16 bytes of row `low` beside 16 of row `high`. Loading halves spares the slow shuffles that
    /// cross a vector's middle.
    ///
    /// # Safety
    ///
    /// Both rows must be valid for 16 bytes.
    #[inline(always)]
    unsafe fn two_rows<T, V: Pod>(simd: V3, at: Corner<T>, low: usize, high: usize) -> V {
        // SAFETY: the caller's promise.
        let (low, high) = unsafe {
            (
                simd.sse
                    ._mm_loadu_ps(at.from.add(low * at.from_stride).cast()),
                simd.sse
                    ._mm_loadu_ps(at.from.add(high * at.from_stride).cast()),
            )
        };
        cast(simd.avx._mm256_set_m128(high, low))
    }

    /// # Safety
    ///
    /// `T` must be `f32`, and `at` valid for `4 * HALVES` rows of 4.
    #[inline(always)]
    pub(super) unsafe fn block_f32<T: Copy, const HALVES: usize>(simd: V3, at: Corner<T>) {
        let (avx, down) = (simd.avx, 4 * (HALVES - 1));
        // SAFETY: the caller's promise.
        unsafe {
            let (a, b) = (two_rows(simd, at, 0, down), two_rows(simd, at, 1, 1 + down));
            let (c, d) = (
                two_rows(simd, at, 2, 2 + down),
                two_rows(simd, at, 3, 3 + down),
            );
            let (ab_low, ab_high) = (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (avx._mm256_unpacklo_ps(c, d), avx._mm256_unpackhi_ps(c, d));
            let columns = [
                avx._mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                avx._mm256_shuffle_ps::<0xee>(ab_low, cd_low),
                avx._mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                avx._mm256_shuffle_ps::<0xee>(ab_high, cd_high),
            ];
            for (c, column) in columns.into_iter().enumerate() {
                let to = at.to.add(c * at.to_stride).cast();
                if HALVES == 2 {
                    avx._mm256_storeu_ps(to, column);
                } else {
                    simd.sse
                        ._mm_storeu_ps(to, avx._mm256_castps256_ps128(column));
                }
            }
        }
    }

    /// # Safety
    ///
    /// `T` must be `f64`, and `at` valid for 4 rows of 2.
    #[inline(always)]
    pub(super) unsafe fn block_f64<T: Copy>(simd: V3, at: Corner<T>) {
        let avx = simd.avx;
        // SAFETY: the caller's promise.
        unsafe {
            let (a, b) = (two_rows(simd, at, 0, 2), two_rows(simd, at, 1, 3));
            avx._mm256_storeu_pd(at.to.cast(), avx._mm256_unpacklo_pd(a, b));
            avx._mm256_storeu_pd(at.to.add(at.to_stride).cast(), avx._mm256_unpackhi_pd(a, b));
        }
    }
}
