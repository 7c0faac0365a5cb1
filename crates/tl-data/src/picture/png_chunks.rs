//! Reducing a PNG to the chunks that its pixels need, so that faults elsewhere do no harm.

use std::io;

use flate2::Crc;

use crate::memory::make_room;

const SIGNATURE_LEN: usize = 8;
/// A chunk's length, type and checksum.
const OVERHEAD: usize = 12;

pub(super) struct Essentials<'a> {
    /// A PNG with an end chunk, without which the decoder waits for more pixels.
    pub png: Vec<u8>,
    pub exif: &'a [u8],
    /// Whether the file ends in or before its pixel data. All the pixels may still be there.
    pub is_cut_short: bool,
}

impl<'a> Essentials<'a> {
    pub(super) fn of(file: &'a [u8]) -> io::Result<Self> {
        let (signature, mut rest) = file.split_at(SIGNATURE_LEN.min(file.len()));
        let (mut png, mut exif) = (Vec::new(), &[][..]);
        make_room(&mut png, file.len() + 2 * OVERHEAD)?;
        png.extend(signature);
        let (mut has_palette, mut has_pixels, mut is_past_pixels) = (false, false, false);
        let mut is_cut_short = true;
        while let Some((&[a, b, c, d, ref kind @ ..], body)) = rest.split_first_chunk::<8>() {
            let len = u32::from_be_bytes([a, b, c, d]) as usize;
            let (data, whole) = (
                &body[..len.min(body.len())],
                rest.get(..len.saturating_add(OVERHEAD)),
            );
            is_past_pixels |= has_pixels && kind != b"IDAT";
            has_pixels |= kind == b"IDAT";
            match (kind, whole) {
                (b"IEND", _) => {
                    is_cut_short = false;
                    break;
                }
                (b"eXIf", _) => exif = data,
                _ if is_past_pixels => {}
                (b"IDAT", None) => append(&mut png, kind, data),
                (b"PLTE", _) if has_palette || len < 3 => {}
                // The decoder panics on part of a colour.
                (b"PLTE", _) if data.len() % 3 > 0 => {
                    append(&mut png, kind, &data[..data.len() / 3 * 3])
                }
                // A capital marks a chunk that a decoder must understand.
                ([b'A'..=b'Z', ..] | b"tRNS", Some(chunk)) => png.extend(chunk),
                _ => {}
            }
            has_palette |= kind == b"PLTE";
            rest = whole.map_or(&[], |chunk| &rest[chunk.len()..]);
        }
        append(&mut png, b"IEND", &[]);
        Ok(Self {
            png,
            exif,
            is_cut_short: is_cut_short && !is_past_pixels,
        })
    }
}

fn append(png: &mut Vec<u8>, kind: &[u8; 4], data: &[u8]) {
    let mut checksum = Crc::new();
    png.extend((data.len() as u32).to_be_bytes());
    for part in [kind, data] {
        png.extend(part);
        checksum.update(part);
    }
    png.extend(checksum.sum().to_be_bytes());
}
