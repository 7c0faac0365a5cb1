//! Deciding whether a convolution skips the zeros of its input or of its output's gradient.
//!
//! The answer can change from one step to the next, and the pool must not grow when it does. So
//! callers reserve the same memory either way, going by [`Product::may_skip`] alone.

use tl_simd::internal::{SPARSE_ROWS, density, lanes, sparse_cycles};
use tl_tensor::internal::Real;

use super::ConvShape;

/// Cycles to copy a value into a panel, and to transpose one.
const COPY: f32 = 0.15;
const TRANSPOSE: f32 = 0.35;

/// A shorter convolution would notice the look at its values.
const LEAST_CYCLES: usize = 30_000;

/// One of the three products of a convolution.
#[derive(Clone, Copy)]
pub(super) enum Product {
    /// Patches × weights, skipping zeros of the input.
    Output,
    /// The output's gradient × weights, skipping zeros of the gradient.
    GradInput,
    /// The output's gradient, transposed, × patches, likewise.
    GradWeight,
}

impl Product {
    /// Whether skipping zeros can take fewer than `dense_cycles`, with as many as ReLU may leave.
    pub fn may_skip<T: Real>(self, shape: &ConvShape, dense_cycles: usize) -> bool {
        shape.groups == 1
            && shape.cycles(lanes::<T>()) >= LEAST_CYCLES
            && self.pays::<T>(shape, 0.4, dense_cycles)
    }

    /// Whether it does with those in `values`. The answer doesn't depend on the number of threads.
    pub fn skips<T: Real>(self, shape: &ConvShape, values: &[T], dense_cycles: usize) -> bool {
        self.may_skip::<T>(shape, dense_cycles)
            && self.pays::<T>(shape, density(values), dense_cycles)
    }

    fn pays<T: Real>(self, shape: &ConvShape, density: f32, dense_cycles: usize) -> bool {
        // Tiles lose a little to their ends, which the callers' counts leave out.
        self.cycles::<T>(shape, density) < 1.1 * dense_cycles as f32
    }

    fn cycles<T: Real>(self, shape: &ConvShape, density: f32) -> f32 {
        let (pixels, channels, run) = (
            shape.batch * shape.pixels(),
            shape.out_channels,
            shape.run_len(),
        );
        let ([rows, depth, cols], rows_per_panel, turned) = match self {
            Self::Output => ([pixels, run, channels], pixels, 0),
            Self::GradInput => ([pixels, channels, run], shape.pixels().max(64), 0),
            Self::GradWeight => ([channels, pixels, run], channels, pixels * channels),
        };
        let copied = rows.div_ceil(rows_per_panel.min(SPARSE_ROWS)) * depth * cols;
        let per_run = sparse_cycles::<T>([rows, cols], depth, density) + COPY * copied as f32;
        shape.runs() as f32 * per_run + TRANSPOSE * turned as f32
    }
}
