//! The orientation that a camera records instead of turning the pixels.

use exif::{In, Reader, Tag, Value};

const EXIF_PREFIX: &[u8] = b"Exif\0\0";
/// Sixteen JPEG segments. Parsing takes several times the memory.
const MAX_EXIF_BYTES: usize = 1 << 20;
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
    /// Like Pillow, this goes by `exif`, then by any XMP in `file`, and takes missing or unreadable
    /// data to mean upright.
    pub(super) fn of(file: &[u8], exif: &[u8]) -> Self {
        let code = exif_orientation(exif)
            .or_else(|| xmp_orientation(file))
            .unwrap_or(1);
        Self {
            flips: [matches!(code, 2 | 3 | 7 | 8), matches!(code, 3 | 4 | 6 | 7)],
            swaps_axes: matches!(code, 5..=8),
        }
    }

    pub(super) fn swap<T>(self, [x, y]: [T; 2]) -> [T; 2] {
        if self.swaps_axes { [y, x] } else { [x, y] }
    }
}

/// The EXIF segments in a JPEG's `headers`, joined. The decoder keeps only the last.
pub(super) fn jpeg_exif(mut headers: &[u8]) -> Vec<u8> {
    let mut exif = Vec::new();
    while let [first, marker, high, low, ..] = *headers {
        let is_segment = first == 0xff && matches!(marker, 0xc0..=0xcf | 0xda..=0xfe);
        let len = if is_segment {
            2 + usize::from(u16::from_be_bytes([high, low]))
        } else {
            1
        };
        let body = headers.get(4..len).filter(|_| marker == 0xe1);
        exif.extend(
            body.and_then(|body| body.strip_prefix(EXIF_PREFIX))
                .unwrap_or_default(),
        );
        headers = headers.get(len..).unwrap_or_default();
    }
    exif
}

fn exif_orientation(exif: &[u8]) -> Option<u32> {
    // Some programs put the prefix of a JPEG segment where it doesn't belong.
    let tiff = exif.strip_prefix(EXIF_PREFIX).unwrap_or(exif);
    let tiff = &tiff[..tiff.len().min(MAX_EXIF_BYTES)];
    let parsed = Reader::new().continue_on_error(true).read_raw(tiff.into());
    let parsed = parsed
        .or_else(|error| error.distill_partial_result(drop))
        .ok()?;
    match &parsed.get_field(Tag::Orientation, In::PRIMARY)?.value {
        Value::SShort(values) => (*values.first()?).try_into().ok(),
        value => value.get_uint(0),
    }
}

fn xmp_orientation(file: &[u8]) -> Option<u32> {
    let head = &file[..file.len().min(XMP_REACH)];
    let at = (head.windows(XMP_PROPERTY.len())).position(|text| text == XMP_PROPERTY)?;
    match head[at + XMP_PROPERTY.len()..] {
        [b'=', b'"' | b'\'', digit, ..] | [b'>', digit, ..] => char::from(digit).to_digit(10),
        _ => None,
    }
}
