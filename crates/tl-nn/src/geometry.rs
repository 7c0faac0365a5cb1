//! Sizes of images and of the windows that slide over them.

use std::fmt;

use tl_simd::internal::Windows;
use tl_tensor::{Error, ErrorKind, Result, Tensor};

/// The order of a `[batch, channels, height, width]` tensor's dimensions in the kernels' memory.
pub(crate) const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// A height and a width. Arguments of this type take a `usize` for both, or a `[usize; 2]`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Size2([usize; 2]);

impl Size2 {
    /// The height, then the width.
    pub fn get(self) -> [usize; 2] {
        self.0
    }
}

impl From<usize> for Size2 {
    fn from(both: usize) -> Self {
        Self([both; 2])
    }
}

impl From<[usize; 2]> for Size2 {
    fn from(size: [usize; 2]) -> Self {
        Self(size)
    }
}

impl fmt::Debug for Size2 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}, {}]", self.0[0], self.0[1])
    }
}

/// A window and its movement, before it meets an image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sliding {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Sliding {
    pub fn check(&self, op: &str) -> Result<()> {
        // Keeps every product of two of them far from overflowing.
        const LARGEST: usize = 1 << (usize::BITS / 2 - 2);
        let settings = [
            ("kernel size", self.kernel, 1),
            ("stride", self.stride, 1),
            ("padding", self.padding, 0),
            ("dilation", self.dilation, 1),
        ];
        for (name, value, least) in settings {
            let bound = match value {
                [a, b] if a.min(b) < least => "at least 1",
                [a, b] if a.max(b) > LARGEST => "smaller",
                _ => continue,
            };
            let message = format_args!("{op}: the {name} must be {bound}, got {value:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }

    /// As [`check`](Self::check), and the padding may be half the kernel at most.
    pub fn check_for_pooling(&self, op: &str) -> Result<()> {
        self.check(op)?;
        let Self {
            kernel, padding, ..
        } = *self;
        if (0..2).any(|axis| padding[axis] > kernel[axis] / 2) {
            let message = format_args!(
                "{op}: the padding {padding:?} is more than half of the kernel size {kernel:?}"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }

    /// The windows over an image. With `ceil_mode`, the last may hang over the padding's far edge.
    pub fn over(&self, op: &str, input: [usize; 2], ceil_mode: bool) -> Result<Windows> {
        self.check(op)?;
        let Self {
            kernel,
            stride,
            padding,
            dilation,
        } = *self;
        let padded = [0, 1].map(|axis| input[axis].saturating_add(2 * padding[axis]));
        let reach = [0, 1].map(|axis| (kernel[axis] - 1) * dilation[axis] + 1);
        let mut output = [0; 2];
        for axis in 0..2 {
            let overhang = if ceil_mode { stride[axis] - 1 } else { 0 };
            let Some(room) = padded[axis]
                .saturating_add(overhang)
                .checked_sub(reach[axis])
            else {
                return Err(Error::new(
                    ErrorKind::Shape,
                    format_args!(
                        "{op}: the kernel covers {reach:?}, more than the image of {input:?} \
                         padded to {padded:?}"
                    ),
                ));
            };
            output[axis] = room / stride[axis] + 1;
            // As in PyTorch, no window starts beyond the image.
            if ceil_mode && (output[axis] - 1) * stride[axis] >= input[axis] + padding[axis] {
                output[axis] -= 1;
            }
        }
        Ok(Windows {
            input,
            output,
            kernel,
            stride,
            padding,
            dilation,
        })
    }
}

/// The `[batch, channels, height, width]` of a batch of images that have at least one value each.
pub(crate) fn image_batch(op: &str, shape: &[usize]) -> Result<[usize; 4]> {
    match *shape {
        [batch, channels, height, width] if channels.min(height).min(width) > 0 => {
            Ok([batch, channels, height, width])
        }
        _ => Err(Error::new(
            ErrorKind::Shape,
            format_args!(
                "{op}: expected an input of [batch, channels, height, width] with images that \
                 aren't empty, got {shape:?}"
            ),
        )),
    }
}

/// Applies `op` to a batch of images, or to one image as a batch of its own.
pub(crate) fn on_batch(
    input: &Tensor,
    op: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    match input.ndim() {
        3 => op(&input.unsqueeze(0)?)?.squeeze(0),
        _ => op(input),
    }
}
