//! Sizes of images and of the windows that slide over them.

use std::fmt;

use tl_kernels::internal::{CHANNELS_LAST, MaxPool, Window, Windows};
use tl_tensor::internal::uninit_in_order;
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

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

pub(crate) fn check_window(op: &str, window: &Window) -> Result<()> {
    // Keeps every product of two of them far from overflowing.
    const LARGEST: usize = 1 << (usize::BITS / 2 - 2);
    let settings = [
        ("kernel size", window.kernel, 1),
        ("stride", window.stride, 1),
        ("padding", window.padding, 0),
        ("dilation", window.dilation, 1),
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

/// As [`check_window`], and the padding may be half the kernel at most.
pub(crate) fn check_pooling_window(op: &str, window: &Window) -> Result<()> {
    check_window(op, window)?;
    let Window {
        kernel, padding, ..
    } = *window;
    if (0..2).any(|axis| padding[axis] > kernel[axis] / 2) {
        let message = format_args!(
            "{op}: the padding {padding:?} is more than half of the kernel size {kernel:?}"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

/// The positions of a checked window on an image.
pub(crate) fn slide(op: &str, window: &Window, input: [usize; 2]) -> Result<Windows> {
    window.over(input).ok_or_else(|| {
        let (extent, padded) = (window.extent(), window.padded(input));
        let message = format_args!("{op}: the kernel covers {extent:?}, more than the image of {input:?} padded to {padded:?}");
        Error::new(ErrorKind::Shape, message)
    })
}

/// Checks the max pooling of a batch of shape `input`.
pub(crate) fn max_pooling(
    op: &str,
    input: &[usize],
    window: &Window,
    relu: bool,
) -> Result<MaxPool> {
    let [batch, channels, height, width] = image_batch(op, input)?;
    check_pooling_window(op, window)?;
    if !(..MaxPool::MAX_PIXELS).contains(&batch.saturating_mul(height).saturating_mul(width)) {
        let message = format_args!(
            "{op}: expected fewer than {} pixels in a batch, got {input:?}",
            MaxPool::MAX_PIXELS
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok(MaxPool {
        batch,
        channels,
        windows: slide(op, window, [height, width])?,
        relu,
    })
}

/// A channels-last batch of images with unspecified values.
pub(crate) fn new_images(shape: [usize; 4], dtype: DType) -> Result<Tensor> {
    uninit_in_order(&shape, &CHANNELS_LAST, dtype)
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
