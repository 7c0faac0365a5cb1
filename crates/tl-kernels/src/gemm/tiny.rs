//! Batches of products so small that plain loops finish before a tile would be set up.

use tl_simd::Float;
use tl_simd::internal::Matrix;

use crate::parallel::for_each_part;
use crate::view::View;
use crate::walk::Walk;

/// Packing and calling the micro-kernel take about as many cycles as this many multiply-adds.
const MOST_PRODUCTS: usize = 160;
/// From this depth on, a dot product of adjacent values is worth vectors.
const VECTOR_DEPTH: usize = 12;

pub(super) fn is_tiny([rows, depth, cols]: [usize; 3]) -> bool {
    depth > 0 && rows * cols <= MOST_PRODUCTS / depth
}

/// As [`batched_gemm`](super::batched_gemm).
pub(super) fn run<T: Float>(views: [View<'_, T>; 2], batch: &[usize], output: &mut [T]) {
    let [lhs, rhs] = views.map(|view| view.matrix());
    let stride =
        |view: View<'_, T>, dim: usize| match view.layout.dims().rev().nth(batch.len() + 1 - dim) {
            Some((2.., stride)) => stride,
            _ => 0,
        };
    let walk = Walk::new(
        batch
            .iter()
            .enumerate()
            .map(|(dim, &size)| (size, views.map(|view| stride(view, dim)))),
    );
    let (len, depth) = (lhs.size[0] * rhs.size[1], lhs.size[1]);
    let multiply = match depth {
        1 => multiply::<T, 1>,
        2 => multiply::<T, 2>,
        3 => multiply::<T, 3>,
        4 => multiply::<T, 4>,
        _ => multiply::<T, 0>,
    };
    for_each_part(output, len, depth + 1, |start, part| {
        walk.for_each_run(start / len, part.len() / len, |[a, b], run| {
            let operands = [
                Matrix {
                    data: &lhs.data[a..],
                    ..lhs
                },
                Matrix {
                    data: &rhs.data[b..],
                    ..rhs
                },
            ];
            multiply(
                operands,
                walk.inner_strides(),
                &mut part[run.start * len..run.end * len],
            );
        });
    });
}

/// Multiplies matrices that lie `steps` apart. A `DEPTH` other than 0 is theirs, and unrolls the sum.
fn multiply<T: Float, const DEPTH: usize>(
    [lhs, rhs]: [Matrix<'_, T>; 2],
    steps: [usize; 2],
    output: &mut [T],
) {
    let ([rows, cols], depth) = (
        [lhs.size[0], rhs.size[1]],
        if DEPTH > 0 { DEPTH } else { lhs.size[1] },
    );
    let uses_vectors = depth >= VECTOR_DEPTH && [lhs.strides[1], rhs.strides[0]] == [1; 2];
    let mut slots = output.iter_mut();
    for index in 0..slots.len() / (rows * cols) {
        for row in 0..rows {
            let a = &lhs.data[index * steps[0] + row * lhs.strides[0]..];
            let unrolled: [T; DEPTH] = std::array::from_fn(|k| a[k * lhs.strides[1]]);
            let factor = |k: usize| {
                if DEPTH > 0 {
                    unrolled[k]
                } else {
                    a[k * lhs.strides[1]]
                }
            };
            for (col, slot) in (0..cols).zip(&mut slots) {
                let start = index * steps[1] + col * rhs.strides[1];
                let term = |k: usize| factor(k) * rhs.data[start + k * rhs.strides[0]];
                *slot = match uses_vectors {
                    true => tl_simd::dot(&a[..depth], &rhs.data[start..][..depth])
                        .expect("the lengths agree"),
                    false => (1..depth).fold(term(0), |sum, k| sum + term(k)),
                };
            }
        }
    }
}
