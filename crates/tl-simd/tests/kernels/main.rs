//! The slice and matrix kernels against plain references, in both float types and on every vector width.
//! The convolution and pooling kernels are tested through `tl-nn`.

mod math;
mod matrices;
mod products;
mod quad;
mod slices;

use tl_simd::Float;

/// Around every vector width and every unrolled block.
const LENGTHS: [usize; 16] = [0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 33, 127, 129, 4097, 9001];

/// Runs generic tests for `f32` and `f64` on every instruction set.
macro_rules! on_every_width {
    ($($test:ident),+) => {
        mod on_every_width {$(
            #[test]
            fn $test() {
                tl_simd::internal::each_isa(|| {
                    super::$test::<f32>();
                    super::$test::<f64>();
                });
            }
        )+}
    };
}
use on_every_width;

/// Small multiples of ¼, so that sums and products of them are exact in any order.
fn quarters<T: Float>(len: usize, seed: usize) -> Vec<T> {
    let quarter = |i: usize| ((i + seed) % 29 * (i + 7 * seed + 3) % 29) as f64 / 4.0 - 3.5;
    (0..len).map(|i| T::narrowed(quarter(i))).collect()
}
