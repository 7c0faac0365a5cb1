//! Convolution with pixels in the lanes, on a plane for each channel.
//!
//! This is the micro-kernel with its roles swapped: the weights are broadcast, and the patches are
//! vectors that are read in place.

use super::tile::{Store, start_tile};
use super::{Addend, Matrix, TileEpilogue};
use crate::Float;
use crate::offsets::Offsets;
use crate::transpose::span;
use crate::vectors::Vectors;

/// The rhs, read in place: a vector of row `k` starts at `data[starts[i] + depth[k]]`.
#[derive(Clone, Copy, Debug)]
pub struct PlanarRhs<'a, T> {
    /// The values.
    pub data: &'a [T],
    /// Where each vector of columns starts, here and in a row of the output. They are a vector or more apart.
    pub starts: Offsets<'a>,
    /// A table of where each row lies.
    pub depth: Offsets<'a>,
}

dispatch! {
    /// Writes `epilogue(lhs × rhs)` to rows that lie `stride` apart. The rows of `lhs` are contiguous, and
    /// any bias is by rows. Panics if the sizes disagree or a slice is too short.
    pub fn matmul_planes(
        lhs: &Matrix<'_, T>,
        rhs: &PlanarRhs<'_, T>,
        epilogue: TileEpilogue<'_, T>,
        output: (&mut [T], usize),
    ) = matmul_planes_on;
}

#[inline(always)]
fn matmul_planes_on<T: Float, V: Vectors<T>>(
    v: V,
    lhs: &Matrix<'_, T>,
    rhs: &PlanarRhs<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    (output, stride): (&mut [T], usize),
) {
    let ([rows, depth], cols) = (lhs.size, rhs.starts.span(V::LANES));
    assert!(lhs.strides[1] == 1 && span(rows, lhs.strides[0], depth) <= lhs.data.len());
    assert!(rhs.depth.count() == depth && rhs.depth.span(cols) <= rhs.data.len());
    assert!(span(rows, stride, cols) <= output.len());
    let mut row = 0;
    while row < rows {
        let job = &Rows {
            lhs: lhs.part([row, 0], [rows - row, depth]),
            rhs,
            store: Store {
                epilogue: epilogue.at([row, 0]),
                last_lanes: V::LANES,
            },
            output: output[row * stride..].as_mut_ptr(),
            stride,
        };
        // SAFETY: the assertions above cover every row.
        row += unsafe {
            match rows - row {
                1 if const { V::IS_TUNED } => tiles::<T, V, 1, 8>(v, job),
                3.. if const { V::IS_TUNED && V::REGISTERS > 16 } => tiles::<T, V, 4, 4>(v, job),
                3.. if const { V::IS_TUNED } => tiles::<T, V, 4, 2>(v, job),
                _ => tiles::<T, V, 2, 4>(v, job),
            }
        };
    }
}

/// The rows of a product that are still to be computed.
struct Rows<'a, T> {
    lhs: Matrix<'a, T>,
    rhs: &'a PlanarRhs<'a, T>,
    store: Store<'a, T>,
    output: *mut T,
    stride: usize,
}

/// Computes up to `HEIGHT` rows, and returns how many. A tile past the last row or vector repeats that.
///
/// # Safety
///
/// The job's bounds must have been checked.
#[inline(always)]
unsafe fn tiles<T: Float, V: Vectors<T>, const HEIGHT: usize, const WIDTH: usize>(
    v: V,
    job: &Rows<'_, T>,
) -> usize {
    let (
        PlanarRhs {
            data,
            starts,
            depth,
        },
        epilogue,
    ) = (*job.rhs, job.store.epilogue);
    let (height, depth) = (
        HEIGHT.min(job.lhs.size[0]),
        depth.as_table().expect("a table of offsets"),
    );
    let mut lhs = [job.lhs.data.as_ptr(); HEIGHT];
    for (r, row) in lhs.iter_mut().enumerate() {
        *row = row.wrapping_add(r.min(height - 1) * job.lhs.strides[0]);
    }
    let unbounded = [f64::NEG_INFINITY, f64::INFINITY].map(T::narrowed);
    let [low, high] = epilogue.bounds.unwrap_or(unbounded);
    for first in (0..starts.count()).step_by(WIDTH) {
        let (width, mut cols) = (WIDTH.min(starts.count() - first), [0; WIDTH]);
        for (i, col) in cols.iter_mut().enumerate() {
            *col = starts.get(first + i.min(width - 1));
        }
        let mut sums = start_tile::<T, V, HEIGHT, WIDTH>(v, &job.store, 0..height);
        // SAFETY: the caller's promise.
        unsafe {
            for (k, &offset) in depth.iter().enumerate() {
                let mut vectors = [v.zero(); WIDTH];
                for (vector, col) in vectors.iter_mut().zip(cols) {
                    *vector = v.read(data.as_ptr().add(offset).add(col));
                }
                for (sums, row) in sums.iter_mut().zip(lhs) {
                    let weight = v.splat(*row.add(k));
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = v.mul_add(weight, vector, *sum);
                    }
                }
            }
            for (r, sums) in sums.into_iter().enumerate() {
                for (i, mut sum) in sums.into_iter().enumerate() {
                    if r < height && i < width {
                        let to = job.output.add(r * job.stride + cols[i]);
                        if let Addend::Output = epilogue.addend {
                            sum = v.add(v.read(to), sum);
                        }
                        v.write(
                            to,
                            v.min_or_second(v.splat(high), v.max_or_second(v.splat(low), sum)),
                        );
                    }
                }
            }
        }
    }
    height
}
