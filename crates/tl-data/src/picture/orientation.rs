//! The orientation that a camera records instead of turning the pixels.

use std::io::Cursor;

use exif::{Exif, In, Reader, Tag};

const XMP_PROPERTY: &[u8] = b"tiff:Orientation";
/// XMP is looked for in so much of a file's start.
const XMP_REACH: usize = 1 << 17;

/// What makes the stored pixels upright: first the flips of x and y, then the swap.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) flips: [bool; 2],
    pub(super) swaps_axes: bool,
}

impl Turn {
    /// `exif` is the EXIF data that the decoder found in `file`. Like Pillow, this goes by a JPEG's
    /// first EXIF segment, then by XMP, and takes missing or unreadable data to mean upright.
    pub(super) fn of(file: &[u8], exif: Option<&[u8]>) -> Self {
        let from_exif = exif.and_then(|exif| {
            let exif = parse(file, exif)?;
            exif.get_field(Tag::Orientation, In::PRIMARY)?
                .value
                .get_uint(0)
        });
        let code = from_exif.or_else(|| xmp_orientation(file)).unwrap_or(1);
        Self {
            flips: [matches!(code, 2 | 3 | 7 | 8), matches!(code, 3 | 4 | 6 | 7)],
            swaps_axes: matches!(code, 5..=8),
        }
    }

    pub(super) fn swap<T>(self, [x, y]: [T; 2]) -> [T; 2] {
        if self.swaps_axes { [y, x] } else { [x, y] }
    }
}

fn parse(file: &[u8], exif: &[u8]) -> Option<Exif> {
    let mut reader = Reader::new();
    reader.continue_on_error(true);
    let salvage = |error: exif::Error| error.distill_partial_result(drop);
    let first = reader.read_from_container(&mut Cursor::new(file));
    // Some programs put the prefix of a JPEG segment where it doesn't belong.
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    (first
        .or_else(salvage)
        .or_else(|_| reader.read_raw(tiff.into()).or_else(salvage)))
    .ok()
}

fn xmp_orientation(file: &[u8]) -> Option<u32> {
    let head = &file[..file.len().min(XMP_REACH)];
    let at = (head.windows(XMP_PROPERTY.len())).position(|text| text == XMP_PROPERTY)?;
    match head[at + XMP_PROPERTY.len()..] {
        [b'=', b'"' | b'\'', digit, ..] | [b'>', digit, ..] => char::from(digit).to_digit(10),
        _ => None,
    }
}
