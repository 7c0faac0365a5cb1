//! The most that a file may ask for. `docs/data.md` states these.

/// In one split, a byte each. All 814,255 images of EMNIST take 638 MB.
pub(crate) const MAX_PIXELS: usize = 1 << 30;
/// Labels are widened when read, so their number needs a bound of its own.
pub(crate) const MAX_IMAGES: usize = 1 << 26;
/// The whole of ImageNet has 21,841.
pub(crate) const MAX_CLASSES: usize = 1 << 16;
