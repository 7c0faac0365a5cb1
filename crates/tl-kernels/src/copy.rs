//! Copying any view into dense memory.

use bytemuck::{cast_slice, cast_slice_mut};
use tl_simd::internal::transpose;

use crate::layout::Layout;
use crate::parallel::{GRAIN, for_each_part, parts};
use crate::walk::Walk;

/// A matrix of fewer values doesn't repay the call that transposes it.
const MIN_TRANSPOSE: usize = 16;

/// Copies the elements of `size` bytes that lie in `src` as `layout` says to `dst`, with the dimensions
/// in `order`, outermost first.
pub fn copy_dense(src: &[u8], layout: &Layout, size: usize, order: &[usize], dst: &mut [u8]) {
    if dst.is_empty() {
        return;
    }
    let walk = Walk::new(
        order
            .iter()
            .map(|&dim| (layout.shape()[dim], [layout.strides()[dim]])),
    );
    match size {
        1 => copy::<u8>(&walk, src, dst, transpose_narrow),
        2 => copy::<u16>(
            &walk,
            cast_slice(src),
            cast_slice_mut(dst),
            transpose_narrow,
        ),
        4 => copy::<f32>(&walk, cast_slice(src), cast_slice_mut(dst), transpose),
        _ => copy::<f64>(&walk, cast_slice(src), cast_slice_mut(dst), transpose),
    }
}

/// Fills `dst` from the start of `src`, in parts, since `memcpy` writes a long slice past the caches.
#[inline]
pub fn copy_cached<T: Copy>(src: &[T], dst: &mut [T]) {
    const PART: usize = 1 << 14;
    for (index, part) in dst.chunks_mut(PART).enumerate() {
        part.copy_from_slice(&src[index * PART..][..part.len()]);
    }
}

/// Takes a source and its row stride, a destination and its row stride, and the source's rows and columns.
type Transpose<T> = fn(&[T], usize, &mut [T], usize, usize, usize);

fn copy<T: Copy + Send + Sync>(walk: &Walk<1>, src: &[T], dst: &mut [T], transpose: Transpose<T>) {
    let inner = walk.sizes.len() - 1;
    let strided = walk.strides[inner][0] > 1;
    let worthwhile = |dim: usize| walk.sizes[dim] * walk.sizes[inner] >= MIN_TRANSPOSE;
    match (0..inner).rfind(|&dim| walk.strides[dim] == [1] && worthwhile(dim)) {
        Some(adjacent) if strided => copy_transposed(walk, adjacent, src, dst, transpose),
        _ => copy_runs(walk, src, dst),
    }
}

fn copy_runs<T: Copy + Send + Sync>(walk: &Walk<1>, src: &[T], dst: &mut [T]) {
    let [stride] = walk.inner_strides();
    for_each_part(dst, GRAIN, 1, |start, part| {
        walk.for_each_run(start, part.len(), |[offset], run| {
            let (src, dst) = (&src[offset..], &mut part[run]);
            match stride {
                0 => dst.fill(src[0]),
                1 => copy_cached(src, dst),
                _ => dst
                    .iter_mut()
                    .enumerate()
                    .for_each(|(i, slot)| *slot = src[i * stride]),
            }
        });
    });
}

/// Transposes between the innermost loop and the loop `adjacent`, along which `src` has stride 1.
fn copy_transposed<T: Copy + Send + Sync>(
    walk: &Walk<1>,
    adjacent: usize,
    src: &[T],
    dst: &mut [T],
    transpose: Transpose<T>,
) {
    let inner = walk.sizes.len() - 1;
    let (rows, [src_stride]) = walk.dim(inner);
    // A line is what one step of `adjacent` covers in `dst`.
    let line: usize = walk.sizes[adjacent + 1..].iter().product();
    let lines = Walk::new((0..=adjacent).map(|dim| walk.dim(dim)));
    let between = Walk::new((adjacent + 1..inner).map(|dim| walk.dim(dim)));
    let [between_stride] = between.inner_strides();
    // Sixteen lines fill the widest vector.
    for_each_part(dst, 16 * line, 1, |start, part| {
        lines.for_each_run(start / line, part.len() / line, |[outer], columns| {
            between.for_each_run(0, line / rows, |[offset], run| {
                for (i, step) in run.enumerate() {
                    let src = &src[outer + offset + i * between_stride..];
                    let dst = &mut part[columns.start * line + step * rows..];
                    transpose(src, src_stride, dst, line, rows, columns.len());
                }
            });
        });
    });
}

/// [`transpose`] for elements of one or two bytes, through square tiles that stay in cache.
fn transpose_narrow<T: Copy + Default>(
    src: &[T],
    src_stride: usize,
    dst: &mut [T],
    dst_stride: usize,
    rows: usize,
    cols: usize,
) {
    const SIDE: usize = 64;
    let mut tiles = None;
    for (top, height) in parts(rows, SIDE) {
        for (left, width) in parts(cols, SIDE) {
            let (src, dst) = (
                &src[top * src_stride + left..],
                &mut dst[left * dst_stride + top..],
            );
            if 4 * height * width < SIDE * SIDE {
                for col in 0..width {
                    let column = dst[col * dst_stride..][..height].iter_mut().enumerate();
                    column.for_each(|(row, slot)| *slot = src[row * src_stride + col]);
                }
                continue;
            }
            let [tile, spare] = tiles.get_or_insert_with(|| [[T::default(); SIDE * SIDE]; 2]);
            for row in 0..height {
                tile[row * SIDE..][..width].copy_from_slice(&src[row * src_stride..][..width]);
            }
            // Each riffle rotates the bits of an element's index by one, until row and column have swapped.
            for _ in 0..SIDE.ilog2() / 2 {
                riffle(tile, spare);
                riffle(spare, tile);
            }
            for col in 0..width {
                dst[col * dst_stride..][..height].copy_from_slice(&tile[col * SIDE..][..height]);
            }
        }
    }
}

/// Interleaves the two halves of `src`, which the compiler vectorises.
fn riffle<T: Copy, const N: usize>(src: &[T; N], dst: &mut [T; N]) {
    for i in 0..N / 2 {
        (dst[2 * i], dst[2 * i + 1]) = (src[i], src[N / 2 + i]);
    }
}
