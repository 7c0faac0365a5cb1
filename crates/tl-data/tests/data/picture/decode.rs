//! Every kind of PNG and JPEG, and files that are neither.

use png::{BitDepth, ColorType};
use proptest::prelude::*;
use proptest::sample::Index;
use tl_data::{ErrorKind, Picture, Preparation};

use super::{jpeg, jpeg_with, png, png_with, resized, turned_jpeg, wide_png};
use crate::files::{assert_mentions, digits, folder};

const GREYS: [u8; 4] = [0, 85, 170, 255];

#[track_caller]
fn assert_close(actual: &[u8], expected: &[u8]) {
    let is_close = |(a, b): (&u8, &u8)| a.abs_diff(*b) <= 6;
    let all_close = actual.len() == expected.len() && actual.iter().zip(expected).all(is_close);
    assert!(all_close, "{actual:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused(file: &[u8], cause: &str) {
    let error = Picture::from_bytes(file).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Format);
    assert_mentions(error, &[cause]);
}

fn digit_files() -> [Vec<u8>; 4] {
    let set = digits(1);
    let digit = set.image(0).unwrap();
    let rgb = Vec::from_iter(digit.iter().flat_map(|&grey| [grey, 0, 99]));
    [
        png([28, 28], &rgb),
        jpeg([28, 28], digit),
        turned_jpeg([28, 28], &rgb, 6),
        jpeg_with([28, 28], &rgb, |encoder| encoder.set_progressive(true)),
    ]
}

#[test]
fn every_kind_of_png_gives_the_same_greys() {
    let size = [4, 1];
    let files = [
        png(size, &GREYS),
        png(size, GREYS.map(|grey| [grey; 3]).as_flattened()),
        // Black and white ink on nothing, whatever colour that has.
        png(size, GREYS.map(|grey| [0, 255 - grey]).as_flattened()),
        png(size, GREYS.map(|grey| [255, 255, 255, grey]).as_flattened()),
        wide_png(size, GREYS.map(|grey| 257 * u16::from(grey))),
        wide_png(size, GREYS.map(u16::from)),
        png_with(size, &[0b00_01_10_11], |info| {
            info.bit_depth = BitDepth::Two
        }),
        png_with(size, &[2, 1, 0, 3], |info| {
            info.color_type = ColorType::Indexed;
            info.palette = Some([[170; 3], [85; 3], [0; 3], [9; 3]].concat().into());
            info.trns = Some(vec![255, 255, 255, 0].into());
        }),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(resized(file, [1, 1, 4]), GREYS, "file {index}");
    }
}

#[test]
fn every_kind_of_jpeg_gives_the_same_colour() {
    let (size, orange) = ([16, 8], [240, 130, 20]);
    let rgb = orange.repeat(128);
    let files = [
        jpeg(size, &rgb),
        jpeg_with(size, &rgb, |encoder| encoder.set_progressive(true)),
        jpeg_with(size, &rgb, |encoder| encoder.set_restart_interval(1)),
        jpeg(size, &[15, 125, 235, 0].repeat(128)),
        // Phones append a preview or a video.
        [jpeg(size, &rgb), jpeg([8, 8], &[0; 64]), vec![7; 99]].concat(),
    ];
    for file in files {
        assert_close(&resized(&file, [3, 1, 1]), &orange);
        assert_close(&resized(&file, [1, 1, 1]), &[150]);
    }
}

#[test]
fn every_orientation_is_turned_upright() {
    // Three blocks by two, numbered in reading order, as they come out under each orientation.
    let upright = [
        [1, 2, 3, 4, 5, 6],
        [3, 2, 1, 6, 5, 4],
        [6, 5, 4, 3, 2, 1],
        [4, 5, 6, 1, 2, 3],
        [1, 4, 2, 5, 3, 6],
        [4, 1, 5, 2, 6, 3],
        [6, 3, 5, 2, 4, 1],
        [3, 6, 2, 5, 1, 4],
    ];
    let block = |at: usize| 40 * (1 + at % 24 / 8 + 3 * (at / 24 / 8)) as u8;
    let stored = Vec::from_iter((0..24 * 16).map(block));
    for (orientation, blocks) in (1..).zip(upright) {
        let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0";
        let exif = [exif, &[orientation, 0, 0, 0][..]].concat();
        let [height, width] = if orientation < 5 { [2, 3] } else { [3, 2] };
        for file in [
            turned_jpeg([24, 16], &stored, orientation),
            png_with([24, 16], &stored, |info| {
                info.exif_metadata = Some(exif.into())
            }),
        ] {
            let picture = Picture::from_bytes(&file).unwrap();
            assert_eq!([picture.height(), picture.width()], [8 * height, 8 * width]);
            let expected = blocks.map(|block| 40 * block);
            assert_close(&resized(&file, [1, height, width]), &expected);
        }
    }
}

#[test]
fn the_first_exif_segment_counts_and_then_xmp() {
    let exif = |entries: &[u8]| [b"Exif\0\0MM\0*\0\0\0\x08", entries].concat();
    let turned = exif(b"\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0");
    let (upright, silent) = (
        exif(b"\0\x01\x01\x12\0\x03\0\0\0\x01\0\x01\0\0"),
        exif(&[0; 6]),
    );
    let xmp = b"http://ns.adobe.com/xap/1.0/\0<a tiff:Orientation=\"6\"/>".to_vec();
    let doubled_prefix = [b"Exif\0\0", &turned[..]].concat();
    let halves = [turned[..16].to_vec(), [b"Exif\0\0", &turned[16..]].concat()];
    for (segments, width) in [
        (vec![&halves[0], &halves[1]], 8),
        (vec![&turned, &silent], 8),
        (vec![&turned, &upright], 8),
        (vec![&upright, &turned], 16),
        (vec![&doubled_prefix], 8),
        (vec![&xmp, &silent], 8),
        (vec![&xmp, &upright], 16),
    ] {
        let file = jpeg_with([16, 8], &[0; 128], |encoder| {
            for &segment in &segments {
                encoder.add_app_segment(1, segment.clone()).unwrap();
            }
        });
        assert_eq!(
            Picture::from_bytes(&file).unwrap().width(),
            width,
            "{segments:?}"
        );
    }
}

#[test]
fn a_png_needs_no_end_chunk() {
    let file = png([4, 1], &GREYS);
    let end = file.len() - 12;
    for len in end..file.len() {
        assert_eq!(resized(&file[..len], [1, 1, 4]), GREYS);
        assert_eq!(
            resized(&[&file[..len], &[0; 99]].concat(), [1, 1, 4]),
            GREYS
        );
    }
}

#[test]
fn a_png_may_lose_its_last_checksums_but_not_fail_them() {
    let mut file = png([4, 1], &GREYS);
    file.truncate(file.len() - 12);
    assert_eq!(resized(&file[..file.len() - 6], [1, 1, 4]), GREYS);
    *file.last_mut().unwrap() ^= 1;
    assert_refused(&file, "PNG data");
}

#[test]
fn a_palette_may_end_in_part_of_a_colour() {
    let file = png_with([4, 1], &[0, 1, 2, 3], |info| {
        info.color_type = ColorType::Indexed;
        info.palette = Some(
            [GREYS.map(|grey| [grey; 3]).as_flattened(), &[9]]
                .concat()
                .into(),
        );
    });
    assert_eq!(resized(&file, [1, 1, 4]), GREYS);
}

#[test]
fn the_content_decides_and_other_formats_are_named() {
    let others: [(&[u8], &str); 5] = [
        (b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC"),
        (b"RIFF\x20\0\0\0WEBPVP8 ", "WebP"),
        (b"GIF89a\x01\0\x01\0", "GIF"),
        (b"BM\x46\0\0\0\0\0\0\0\x36", "BMP"),
        (b"%PDF-1.7\n", "PDF"),
    ];
    for (head, name) in others {
        let dir = folder(&[("seven.png", head.into())]);
        let path = dir.path().join("seven.png");
        assert!(Picture::is_picture(&path));
        let error = Picture::open(path).unwrap_err();
        assert_mentions(error, &["seven.png", name, "save it as PNG or JPEG"]);
    }
    let dir = folder(&[
        ("a.csv", png([4, 1], &GREYS)),
        ("b.png", b"BMI,age\n20,30\n".into()),
    ]);
    assert_eq!(Picture::open(dir.path().join("a.csv")).unwrap().width(), 4);
    assert!(!Picture::is_picture(dir.path().join("b.png")));
    assert_mentions(Picture::open(dir.path()).unwrap_err(), &["a folder"]);
    assert_refused(b"<html>", "neither a PNG nor a JPEG");
    assert_refused(b"", "empty");
}

#[test]
fn a_file_cut_anywhere_in_its_pixels_is_refused() {
    for file in digit_files() {
        for len in (4..file.len() - 24).step_by(7) {
            let result = Picture::from_bytes(&file[..len]);
            assert!(result.is_err(), "{len} of {} bytes", file.len());
        }
    }
}

/// A PNG whose header gives this size of 16-bit RGBA, with `padding` more bytes.
fn lying_png(size: [u32; 2], padding: usize) -> Vec<u8> {
    let mut file = png([4, 1], &GREYS);
    file[16..24].copy_from_slice(size.map(u32::to_be_bytes).as_flattened());
    file[24..26].copy_from_slice(&[16, 6]);
    let mut checksum = flate2::Crc::new();
    checksum.update(&file[12..29]);
    file[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    file.resize(file.len() + padding, 0);
    file
}

#[test]
fn lying_headers_and_sizes_past_the_limits_are_refused() {
    assert_refused(&lying_png([1 << 30, 1 << 30], 0), "the limit for a side");
    assert_refused(&lying_png([20_000, 20_000], 0), "250 megapixels");
    assert_refused(&lying_png([9000, 9000], 0), "more than its data can hold");
    assert_refused(&lying_png([12_000, 12_000], 1 << 21), "limit of 1 GiB");
    assert_refused(&lying_png([9000, 9000], 1 << 20), "damaged");

    for file in &digit_files()[1..] {
        let is_frame = |marker: &[u8]| matches!(marker, [0xff, 0xc0 | 0xc2]);
        let size_at = file.windows(2).position(is_frame).unwrap() + 5;
        for (side, cause) in [(0, "JPEG"), (300, "data"), (15_000, "can hold")] {
            let mut file = file.clone();
            file[size_at..][..4].copy_from_slice(&u16::to_be_bytes(side).repeat(2));
            assert_refused(&file, cause);
        }
    }

    let dir = folder(&[]);
    let path = dir.path().join("long.png");
    let file = std::fs::File::create(&path).unwrap();
    file.set_len((256 << 20) + 1).unwrap();
    assert_mentions(Picture::open(path).unwrap_err(), &["long.png", "256 MiB"]);
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn damage_gives_an_error_or_an_image(
        kind in 0..4usize,
        changes in prop::collection::vec((any::<Index>(), any::<u8>(), any::<bool>()), 1..4),
    ) {
        let mut file = digit_files()[kind].clone();
        for (index, byte, in_header) in changes {
            let at = index.index(if in_header { 80 } else { file.len() });
            file[at] = byte;
        }
        match Picture::from_bytes(&file) {
            Ok(picture) => {
                let image = Preparation::mnist().apply(&picture).unwrap();
                prop_assert!(image.is_none_or(|image| image.len() == 784));
            }
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Format),
        }
    }
}
