//! Copying any view into dense memory.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::layout::Layout;
use crate::parallel::{GRAIN, for_each_part};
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
        1 => copy_runs::<u8>(&walk, src, dst),
        2 => copy_runs::<u16>(&walk, cast_slice(src), cast_slice_mut(dst)),
        4 => copy_words::<f32>(&walk, cast_slice(src), cast_slice_mut(dst)),
        _ => copy_words::<f64>(&walk, cast_slice(src), cast_slice_mut(dst)),
    }
}

fn copy_words<T: tl_simd::Float>(walk: &Walk<1>, src: &[T], dst: &mut [T]) {
    let inner = walk.sizes.len() - 1;
    let strided = walk.strides[inner][0] > 1;
    let worthwhile = |dim: usize| walk.sizes[dim] * walk.sizes[inner] >= MIN_TRANSPOSE;
    match (0..inner).rfind(|&dim| walk.strides[dim] == [1] && worthwhile(dim)) {
        Some(adjacent) if strided => copy_transposed(walk, adjacent, src, dst),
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
                1 => dst.copy_from_slice(&src[..dst.len()]),
                _ => dst
                    .iter_mut()
                    .enumerate()
                    .for_each(|(i, slot)| *slot = src[i * stride]),
            }
        });
    });
}

/// Transposes between the innermost loop and the loop `adjacent`, along which `src` has stride 1.
fn copy_transposed<T: tl_simd::Float>(walk: &Walk<1>, adjacent: usize, src: &[T], dst: &mut [T]) {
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
                    tl_simd::internal::transpose(src, src_stride, dst, line, rows, columns.len());
                }
            });
        });
    });
}
