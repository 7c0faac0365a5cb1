//! A piece of a depthwise convolution's forward pass.

use tl_simd::Float;
use tl_simd::internal::{Depthwise, Output, TileEpilogue, depthwise};

use super::Conv;
use crate::pieces::Piece;

impl Conv {
    /// Whether it is depthwise, and suits the kernel that slides along rows. Others run as tiles of patches.
    pub(super) fn slides_depthwise(&self) -> bool {
        self.is_depthwise()
            && self.in_channels >= self.lanes()
            && self.windows.output[1] > 1
            && Depthwise::<()>::supports(&self.windows)
    }

    /// Writes all channels of a piece.
    pub(super) fn run_depthwise<T: Float>(
        &self,
        images: &[T],
        weights: &[T],
        epilogue: TileEpilogue<'_, T>,
        piece: &Piece,
        output: &mut Output<'_, T>,
    ) {
        let [height, width] = self.windows.input;
        let image_len = height * width * self.in_channels;
        let output = output.as_slice().expect("channels aren't cut into strips");
        let outputs = output.chunks_exact_mut(output.len() / piece.samples.len());
        for (sample, output) in piece.samples.clone().zip(outputs) {
            let job = Depthwise {
                windows: &self.windows,
                rows: piece.rows.clone(),
                input: &images[sample * image_len..][..image_len],
                channels: self.in_channels,
                weights,
                epilogue,
            };
            depthwise(&job, output);
        }
    }
}
