//! From a file's bytes to its samples, within limits.

use std::io::{self, Cursor};

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

use super::format::Format;
use super::orientation::{Turn, jpeg_exif};
use super::png_chunks::Essentials;
use super::raster::Raster;
use crate::error::invalid;
use crate::memory::check_available;

const MAX_SIDE: usize = 65_535;
/// The largest phone cameras take 200 megapixels.
const MAX_MEGAPIXELS: usize = 250;
const MAX_DECODING_BYTES: u64 = 1 << 30;
/// The most that Deflate packs into one byte.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// A block of 8×8 pixels takes at least a bit in the first pass.
const MAX_JPEG_PIXELS_PER_BYTE: u64 = 64 * 8;

pub(super) fn decode(bytes: &[u8], legacy: bool) -> io::Result<Raster> {
    match Format::of(bytes) {
        Some(Format::Png) => decode_png(bytes, legacy),
        Some(Format::Jpeg) => decode_jpeg(bytes, legacy),
        Some(Format::Other(name)) => Err(invalid(format!(
            "it is in the {name} format; save it as PNG or JPEG"
        ))),
        None if bytes.is_empty() => Err(invalid("it is empty")),
        None => Err(invalid("it is neither a PNG nor a JPEG picture")),
    }
}

fn decode_png(file: &[u8], legacy: bool) -> io::Result<Raster> {
    let essentials = Essentials::of(file)?;
    let png_error = |error| match error {
        png::DecodingError::IoError(_) => invalid("the PNG data is cut short"),
        _ if essentials.is_cut_short => invalid("the PNG data is cut short"),
        _ => damaged("PNG", &error.to_string()),
    };
    let mut decoder = png::Decoder::new(Cursor::new(&essentials.png));
    decoder.set_transformations(png::Transformations::EXPAND);
    let header = decoder.read_header_info().map_err(png_error)?;
    let size = [header.width, header.height].map(|side| side as usize);
    let most_bits = file.len() as u64 * MAX_DEFLATE_RATIO * 8;
    check_size(size, most_bits / header.bits_per_pixel() as u64)?;

    let mut reader = decoder.read_info().map_err(png_error)?;
    let len = reader.output_buffer_size().unwrap_or(usize::MAX);
    let mut samples = buffer(size, len, 1)?;
    let frame = reader.next_frame(&mut samples).map_err(png_error)?;
    if frame.buffer_size() != len {
        return Err(invalid("its first frame is not of the size in its header"));
    }
    let turn = Turn::of(if legacy { &[] } else { file }, essentials.exif);
    Ok(Raster::new(samples, size, frame.color_type.samples(), turn))
}

fn decode_jpeg(bytes: &[u8], legacy: bool) -> io::Result<Raster> {
    // Cameras leave harmless stray bytes between the headers.
    let lenient = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(MAX_SIDE)
        .set_max_height(MAX_SIDE);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
    decoder.decode_headers().map_err(jpeg_error)?;
    let size: [usize; 2] = decoder.dimensions().unwrap_or_default().into();
    // The decoder doesn't notice when a pass of a progressive picture ends too soon.
    let start = (decoder.inner_reader().position()).map_or(0, |position| position as usize);
    let first_pass = scan_len(bytes.get(start..).unwrap_or_default())?;
    check_size(size, first_pass as u64 * MAX_JPEG_PIXELS_PER_BYTE)?;

    let colours = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => ColorSpace::Luma,
        _ => ColorSpace::RGB,
    };
    // Otherwise whatever is missing or damaged would be painted grey.
    let strict = lenient.set_strict_mode(true);
    decoder.set_options(strict.jpeg_set_out_colorspace(colours));
    let channels = colours.num_components();
    let len = (size[0] * size[1]).saturating_mul(channels);
    // A progressive picture also keeps two bytes for each sample until its last pass.
    let in_passes = decoder.buffers_all_coefficients() == Some(true);
    let mut samples = buffer(size, len, if in_passes { 3 } else { 1 })?;
    decoder.decode_into(&mut samples).map_err(jpeg_error)?;
    let turn = match legacy {
        true => Turn::of(&[], decoder.exif().map_or(&[], Vec::as_slice)),
        false => Turn::of(bytes, &jpeg_exif(bytes.get(..start).unwrap_or_default())),
    };
    Ok(Raster::new(samples, size, channels, turn))
}

/// The length of the coded pixels at the start of `bytes`: up to any marker but a restart.
fn scan_len(bytes: &[u8]) -> io::Result<usize> {
    let is_end = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0 | 0xd0..=0xd7 | 0xff);
    let len = bytes.windows(2).position(is_end);
    len.ok_or_else(|| jpeg_error(DecodeErrors::ExhaustedData))
}

fn check_size(size: [usize; 2], most_pixels: u64) -> io::Result<()> {
    let [width, height] = size;
    let problem = if width.min(height) == 0 {
        "which is none at all".to_owned()
    } else if width.max(height) > MAX_SIDE {
        format!("and the limit for a side is {MAX_SIDE}")
    } else if width * height > MAX_MEGAPIXELS * 1_000_000 {
        format!("and the limit is {MAX_MEGAPIXELS} megapixels")
    } else if (width * height) as u64 > most_pixels {
        "far more than its data can hold".to_owned()
    } else {
        return Ok(());
    };
    Err(bad_size(size, &problem))
}

/// Room for `len` bytes of samples, whose decoding takes `copies` times as much.
fn buffer(size: [usize; 2], len: usize, copies: usize) -> io::Result<Vec<u8>> {
    let needed = len.saturating_mul(copies);
    if needed as u64 > MAX_DECODING_BYTES {
        let limit = MAX_DECODING_BYTES >> 30;
        let problem = format!("which take more than the limit of {limit} GiB to decode");
        return Err(bad_size(size, &problem));
    }
    // Only a trial: the zeroed pages of `vec!` cost nothing until written, so a lie fails early.
    check_available(needed)?;
    Ok(vec![0; len])
}

fn bad_size([width, height]: [usize; 2], problem: &str) -> io::Error {
    invalid(format!(
        "its header gives {width}×{height} pixels, {problem}"
    ))
}

fn jpeg_error(error: DecodeErrors) -> io::Error {
    match error {
        DecodeErrors::ExhaustedData | DecodeErrors::IoErrors(_) => {
            invalid("the JPEG data is cut short")
        }
        DecodeErrors::Unsupported(kind) => invalid(format!(
            "it is a rare kind of JPEG ({kind:?}); save it as PNG or as an ordinary JPEG"
        )),
        _ => damaged("JPEG", &error.to_string()),
    }
}

fn damaged(format: &str, cause: &str) -> io::Error {
    let cause = cause.trim_matches(['"', '.', ' ', '\n']);
    invalid(format!("the {format} data is damaged ({cause})"))
}
