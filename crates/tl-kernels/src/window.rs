//! The windows that convolution and pooling slide over images.

use tl_simd::internal::Windows;

/// The order of a `[batch, channels, height, width]` tensor's dimensions in the kernels' memory.
pub const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// A window and how it moves. Each pair is for the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The cells in a window.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// What is added on each side of the image.
    pub padding: [usize; 2],
    /// The distance between a window's cells.
    pub dilation: [usize; 2],
    /// Whether the last window may hang over the padding's far edge.
    pub ceil_mode: bool,
}

impl Window {
    /// The size of an image with its padding.
    #[inline]
    pub fn padded(&self, input: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| input[axis].saturating_add(2 * self.padding[axis]))
    }

    /// How many pixels a dilated window spans.
    #[inline]
    pub fn extent(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.kernel[axis] - 1) * self.dilation[axis] + 1)
    }

    /// Its positions on an image, if it fits.
    #[inline]
    pub fn over(&self, input: [usize; 2]) -> Option<Windows> {
        let Self {
            kernel,
            stride,
            padding,
            dilation,
            ceil_mode,
        } = *self;
        let (padded, extent) = (self.padded(input), self.extent());
        let mut output = [0; 2];
        for axis in 0..2 {
            let overhang = if ceil_mode { stride[axis] - 1 } else { 0 };
            let room = padded[axis]
                .saturating_add(overhang)
                .checked_sub(extent[axis])?;
            output[axis] = room / stride[axis] + 1;
            // As in PyTorch, no window starts beyond the image.
            if ceil_mode && (output[axis] - 1) * stride[axis] >= input[axis] + padding[axis] {
                output[axis] -= 1;
            }
        }
        Some(Windows {
            input,
            output,
            kernel,
            stride,
            padding,
            dilation,
        })
    }
}
