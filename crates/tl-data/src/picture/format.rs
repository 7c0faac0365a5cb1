//! Telling picture formats apart by their first bytes.

/// The bytes that [`Format::of`] needs.
pub(super) const HEAD_LEN: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Png,
    Jpeg,
    /// One that is only recognised, so that it can be refused by name.
    Other(&'static str),
}

impl Format {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        let has = |at: usize, mark: &[u8]| head.get(at..at + mark.len()) == Some(mark);
        let has_any = |at, marks: &[&[u8]]| marks.iter().any(|mark| has(at, mark));
        if has(0, b"\x89PNG") {
            return Some(Self::Png);
        }
        if has(0, b"\xff\xd8\xff") {
            return Some(Self::Jpeg);
        }
        let heic: [&[u8]; 4] = [b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1"];
        let others = [
            ("HEIC", has_any(4, &heic)),
            ("AVIF", has(4, b"ftypavi")),
            ("WebP", has(0, b"RIFF") && has(8, b"WEBP")),
            ("GIF", has_any(0, &[b"GIF87a", b"GIF89a"])),
            ("TIFF", has_any(0, &[b"II*\0", b"MM\0*"])),
            // The zeros keep a table whose first column is "BMI" out.
            ("BMP", has(0, b"BM") && has(6, &[0; 4])),
            ("JPEG XL", has(0, b"\xff\x0a") || has(3, b"\x0cJXL ")),
            ("JPEG 2000", has(3, b"\x0cjP  ")),
            ("Photoshop", has(0, b"8BPS\0")),
            ("Netpbm", has_any(0, &[b"P4\n", b"P5\n", b"P6\n"])),
            ("PDF", has(0, b"%PDF-")),
            ("SVG", has(0, b"<svg")),
        ];
        let (name, _) = others.into_iter().find(|&(_, found)| found)?;
        Some(Self::Other(name))
    }
}
