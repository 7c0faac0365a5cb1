//! The shapes that flat rows of pixels can have.

/// Rows that fit only a longer shape are unlikely to be images.
const MAX_ASPECT: usize = 4;

/// The shape of a square image of `len` values, if there is one with so many channels.
pub(crate) fn square(len: usize, channels: usize) -> Option<[usize; 3]> {
    let side = (len / channels).isqrt();
    (side > 1 && channels * side * side == len).then_some([channels, side, side])
}

/// A shape for `len` values whose sides differ by a factor of at most [`MAX_ASPECT`].
pub(crate) fn oblong(len: usize) -> Option<[usize; 3]> {
    [1, 3].into_iter().find_map(|channels| {
        let area = len / channels;
        let height = (2..=area.isqrt()).rfind(|&height| len.is_multiple_of(channels * height))?;
        (area / height <= MAX_ASPECT * height).then_some([channels, height, area / height])
    })
}

/// Such as `28×28 images` or `32×32 images of 3 channels`.
pub(crate) fn describe([channels, height, width]: [usize; 3]) -> String {
    match channels {
        1 => format!("{height}×{width} images"),
        _ => format!("{height}×{width} images of {channels} channels"),
    }
}

/// How a flat row of values is read as an image.
pub(crate) fn describe_flat(shape: [usize; 3], channels_last: Option<bool>) -> String {
    let order = match (shape[0], channels_last) {
        (2.., None) => ", one channel after another (see `LoadOptions::channels_last`)",
        (2.., Some(true)) => ", with the colours of each pixel together",
        _ => "",
    };
    let len: usize = shape.iter().product();
    format!(
        "rows of {len} pixels are read as {}{order}",
        describe(shape)
    )
}
