//! The orientation that a camera records instead of turning the pixels.

const ORIENTATION_TAG: usize = 0x0112;
const ENTRY_LEN: usize = 12;

/// What makes the stored pixels upright: first the flips of x and y, then the swap.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) flips: [bool; 2],
    pub(super) swaps_axes: bool,
}

impl Turn {
    /// Like picture viewers, this takes missing or unreadable EXIF data to mean upright.
    pub(super) fn from_exif(exif: Option<&[u8]>) -> Self {
        let code = exif.and_then(orientation).unwrap_or(1);
        Self {
            flips: [matches!(code, 2 | 3 | 7 | 8), matches!(code, 3 | 4 | 6 | 7)],
            swaps_axes: matches!(code, 5..=8),
        }
    }

    pub(super) fn swap<T>(self, [x, y]: [T; 2]) -> [T; 2] {
        if self.swaps_axes { [y, x] } else { [x, y] }
    }
}

/// EXIF data is a TIFF header and a directory of entries: a tag, a type, a count and a value each.
fn orientation(exif: &[u8]) -> Option<usize> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let big_endian = tiff.starts_with(b"MM");
    let number = |at: usize, len: usize| {
        let bytes = tiff.get(at..)?.get(..len)?.iter();
        let append = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
        Some(match big_endian {
            true => bytes.fold(0, append),
            false => bytes.rfold(0, append),
        })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|index| directory + 2 + index * ENTRY_LEN);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION_TAG))?;
    // The standard's type is 3, a short, but some programs write 4, a long.
    number(entry + 8, if number(entry + 2, 2)? == 4 { 4 } else { 2 })
}
