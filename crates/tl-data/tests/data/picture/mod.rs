//! Pictures, their preparation, and folders of them.

mod decode;
mod folders;
mod ink;
mod preparation;

use jpeg_encoder::{ColorType as JpegColours, Encoder};
use png::{BitDepth, ColorType};
use proptest::test_runner::{Config, RngSeed};
use tl_data::{Picture, Preparation};

fn png_with(
    [width, height]: [usize; 2],
    samples: &[u8],
    describe: impl FnOnce(&mut png::Info),
) -> Vec<u8> {
    let mut info = png::Info::with_size(width as u32, height as u32);
    describe(&mut info);
    let mut file = Vec::new();
    let mut encoder = png::Encoder::with_info(&mut file, info).unwrap();
    encoder.set_compression(png::Compression::Fastest);
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(samples).unwrap();
    writer.finish().unwrap();
    file
}

/// A PNG with as many channels of 8 bits as there are samples for.
fn png(size: [usize; 2], samples: &[u8]) -> Vec<u8> {
    use ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let channels = samples.len() / (size[0] * size[1]);
    png_with(size, samples, |info| {
        info.color_type = [Grayscale, GrayscaleAlpha, Rgb, Rgba][channels - 1];
    })
}

fn wide_png(size: [usize; 2], samples: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let bytes = Vec::from_iter(samples.into_iter().flat_map(u16::to_be_bytes));
    png_with(size, &bytes, |info| info.bit_depth = BitDepth::Sixteen)
}

/// A grey, RGB or CMYK JPEG, by the number of samples.
fn jpeg_with(
    [width, height]: [usize; 2],
    samples: &[u8],
    configure: impl FnOnce(&mut Encoder<&mut Vec<u8>>),
) -> Vec<u8> {
    let colours = match samples.len() / (width * height) {
        1 => JpegColours::Luma,
        3 => JpegColours::Rgb,
        _ => JpegColours::Cmyk,
    };
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 92);
    configure(&mut encoder);
    (encoder.encode(samples, width as u16, height as u16, colours)).unwrap();
    file
}

fn jpeg(size: [usize; 2], samples: &[u8]) -> Vec<u8> {
    jpeg_with(size, samples, |_| ())
}

fn turned_jpeg(size: [usize; 2], samples: &[u8], orientation: u8) -> Vec<u8> {
    let exif = [
        b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0",
        &[orientation, 0, 0, 0, 0, 0, 0][..],
    ];
    jpeg_with(size, samples, |encoder| {
        encoder.add_app_segment(1, exif.concat()).unwrap();
    })
}

fn prepared(preparation: &Preparation, file: &[u8]) -> Option<Vec<u8>> {
    let picture = Picture::from_bytes(file).unwrap();
    preparation.apply(&picture).unwrap()
}

fn resized(file: &[u8], shape: [usize; 3]) -> Vec<u8> {
    prepared(&Preparation::resize(shape), file).unwrap()
}

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    }
}
