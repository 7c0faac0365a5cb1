//! A digit comes out of every kind of picture as MNIST has it.

use proptest::prelude::*;
use tl_data::{Preparation, Rng};

use super::{jpeg, png, prepared, turned_jpeg, wide_png};
use crate::files::digits;

const DIGITS: usize = 6;

/// How much ink there is at each pixel of a picture, from 0 to 1.
struct Page {
    size: [usize; 2],
    ink: Vec<f32>,
}

impl Page {
    fn from_fn(size: [usize; 2], ink: impl Fn(f32, f32) -> f32) -> Self {
        let centre = |at: usize| ink((at % size[0]) as f32 + 0.5, (at / size[0]) as f32 + 0.5);
        let ink = (0..size[0] * size[1]).map(centre).collect();
        Self { size, ink }
    }

    /// `digit`, `zoom` times as large, with its corner at `[left, top]`.
    fn new(digit: &[u8], size: [usize; 2], zoom: f32, [left, top]: [f32; 2]) -> Self {
        let pixel = |x: f32, y: f32| match (0.0..28.0).contains(&x) && (0.0..28.0).contains(&y) {
            true => f32::from(digit[28 * y as usize + x as usize]) / 255.0,
            false => 0.0,
        };
        Self::from_fn(size, |x, y| {
            let (x, y) = ((x - left) / zoom - 0.5, (y - top) / zoom - 0.5);
            let (u, v) = (x - x.floor(), y - y.floor());
            let row = |y| (1.0 - u) * pixel(x, y) + u * pixel(x + 1.0, y);
            (1.0 - v) * row(y) + v * row(y + 1.0)
        })
    }

    fn usual(digit: &[u8]) -> Self {
        Self::new(digit, [160, 120], 3.0, [55.0, 12.0])
    }

    /// The samples that `paint` gives for the ink at each place, which runs from 0 to 1 both ways.
    fn samples<const N: usize>(&self, mut paint: impl FnMut(f32, [f32; 2]) -> [f32; N]) -> Vec<u8> {
        let [width, height] = self.size;
        let place = |at: usize| {
            [
                (at % width) as f32 / width as f32,
                (at / width) as f32 / height as f32,
            ]
        };
        let pixels = self.ink.iter().enumerate();
        let samples = pixels.flat_map(|(at, &ink)| paint(ink, place(at)));
        samples.map(|sample| sample.round() as u8).collect()
    }

    fn png<const N: usize>(&self, pen: [u8; N], paper: [u8; N]) -> Vec<u8> {
        let mix =
            |ink: f32, at: usize| ink * f32::from(pen[at]) + (1.0 - ink) * f32::from(paper[at]);
        let samples = self.samples::<N>(|ink, _| std::array::from_fn(|at| mix(ink, at)));
        png(self.size, &samples)
    }

    /// Blue ink on cream paper, with a gradient, a vignette, the edge of a shadow and noise.
    fn photo(&self) -> Vec<u8> {
        let mut rng = Rng::new(1);
        self.samples(|ink, [x, y]| {
            let vignette = 1.0 - 0.6 * ((x - 0.5).powi(2) + (y - 0.5).powi(2));
            let shadow = 1.0 - 0.4 * (20.0 * (x + 0.3 * y - 0.7)).clamp(0.0, 1.0);
            let light = (1.0 - 0.3 * y) * vignette * shadow;
            let noise = 16.0 * (rng.rand() - rng.rand()) as f32;
            [(30.0, 235.0), (40.0, 228.0), (130.0, 205.0)]
                .map(|(pen, paper)| light * (paper + ink * (pen - paper)) + noise)
        })
    }
}

/// The cosine of the angle between two images.
fn likeness(a: &[u8], b: &[u8]) -> f64 {
    let dot = |a: &[u8], b: &[u8]| -> f64 {
        (a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b))).sum()
    };
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

#[track_caller]
fn assert_recovered(picture: impl Fn(&[u8]) -> Vec<u8>) {
    let set = digits(DIGITS);
    let prepare = |file: Vec<u8>| prepared(&Preparation::mnist(), &file).expect("it isn't blank");
    for digit in (0..DIGITS).map(|row| set.image(row).unwrap()) {
        let image = prepare(picture(digit));
        let from_clean_page = prepare(Page::usual(digit).png([0], [255]));
        // MNIST is centred to whole pixels only, which costs a thin digit much of its likeness.
        let likenesses = [likeness(&image, digit), likeness(&image, &from_clean_page)];
        assert!(
            likenesses[0] > 0.7 && likenesses[1] > 0.85,
            "{likenesses:?}"
        );
    }
}

#[test]
fn mnist_passes_unchanged_and_so_does_its_negative() {
    let set = digits(1000);
    for digit in (0..set.len()).map(|row| set.image(row).unwrap()) {
        let negative = Vec::from_iter(digit.iter().map(|grey| 255 - grey));
        for samples in [digit, &negative] {
            let image = prepared(&Preparation::mnist(), &png([28, 28], samples));
            assert_eq!(image.unwrap(), digit);
        }
    }
}

#[test]
fn any_ink_on_any_paper() {
    for (pen, paper) in [(0, 255), (255, 0), (90, 150), (200, 230), (160, 110)] {
        assert_recovered(|digit| Page::usual(digit).png([pen], [paper]));
    }
    // The second pair is one and the same grey.
    for (pen, paper) in [([255, 240, 0], [255; 3]), ([255, 0, 0], [0, 130, 0])] {
        assert_recovered(|digit| Page::usual(digit).png(pen, paper));
    }
}

#[test]
fn transparent() {
    for grey in [0, 128, 255] {
        assert_recovered(|digit| Page::usual(digit).png([grey, 255], [grey, 0]));
    }
    assert_recovered(|digit| {
        let page = Page::usual(digit);
        let on_card =
            |ink: f32, [x, _]: [f32; 2]| [255.0 - 255.0 * ink, 255.0 * f32::from(x > 0.2)];
        png(page.size, &page.samples(on_card))
    });
}

#[test]
fn sixteen_bits_however_many_are_used() {
    for white in [65_535.0, 1023.0, 255.0] {
        assert_recovered(|digit| {
            let page = Page::usual(digit);
            wide_png(
                page.size,
                page.ink.iter().map(|ink| (white * (1.0 - ink)) as u16),
            )
        });
    }
}

#[test]
fn a_phone_photo_stored_on_its_side() {
    assert_recovered(|digit| {
        let photo = Page::new(digit, [200, 260], 5.0, [40.0, 50.0]).photo();
        let stored = (0..200).flat_map(|y| (0..260).map(move |x| 200 * x + 199 - y));
        let stored = Vec::from_iter(stored.flat_map(|at| &photo[3 * at..][..3]).copied());
        turned_jpeg([260, 200], &stored, 6)
    });
}

#[test]
fn specks_ruled_lines_frames_and_the_desk_are_left_out() {
    let surroundings: [fn(usize, usize) -> f32; 4] = [
        |x, y| f32::from(x % 41 < 2 && y % 100 == 3),
        |_, y| 0.3 * f32::from(y % 25 == 9),
        |x, y| f32::from((x.abs_diff(90) * 5).max(y.abs_diff(58) * 6) / 10 == 32),
        |x, y| 0.9 * f32::from(x + y / 8 < 25 || y > 112),
    ];
    for other in surroundings {
        assert_recovered(|digit| {
            let mut page = Page::usual(digit);
            for (at, ink) in page.ink.iter_mut().enumerate() {
                *ink = ink.max(other(at % 160, at / 160));
            }
            page.png([20], [230])
        });
    }
}

#[test]
fn any_size_and_place() {
    let pages = [
        ([1200, 900], 1.5, [1100.0, 30.0]),
        ([500, 500], 17.0, [10.0, 10.0]),
        ([28, 28], 0.7, [8.0, 0.0]),
        ([16, 16], 0.57, [0.0, 0.0]),
    ];
    for (size, zoom, corner) in pages {
        assert_recovered(|digit| Page::new(digit, size, zoom, corner).png([0], [255]));
    }
}

#[test]
fn cropped_to_the_ink() {
    for (pen, paper) in [(0, 255), (255, 0)] {
        assert_recovered(|digit| {
            let inked = (0..784).filter(|&at| digit[at] > 0);
            let [columns, rows] = [1, 28].map(|step| inked.clone().map(move |at| at / step % 28));
            let corner = [columns.clone().min().unwrap(), rows.clone().min().unwrap()];
            let end = [columns.max().unwrap() + 1, rows.max().unwrap() + 1];
            let size = [0, 1].map(|axis| 4 * (end[axis] - corner[axis]));
            Page::new(digit, size, 4.0, corner.map(|at| -4.0 * at as f32)).png([pen], [paper])
        });
    }
}

#[test]
fn a_thin_pen_is_thickened() {
    let ring = |size, radius: f32, width: f32| {
        Page::from_fn([size; 2], |x, y| {
            let centre = size as f32 / 2.0 + 0.5;
            let off_line = ((x - centre).hypot(y - centre) - radius).abs();
            (width / 2.0 + 0.5 - off_line).clamp(0.0, 1.0)
        })
    };
    let expected = ring(28, 8.8, 2.4).samples(|ink, _| [255.0 * ink]);
    for page in [ring(900, 300.0, 1.0), ring(100, 30.0, 2.0)] {
        let image = prepared(&Preparation::mnist(), &page.png([0], [255])).unwrap();
        assert!(likeness(&image, &expected) > 0.97);
    }
}

#[test]
fn a_blank_is_blank() {
    let empty = |size| Page::from_fn(size, |_, _| 0.0);
    let dust = Page::from_fn([200, 200], |x, y| {
        f32::from((x - 60.0).hypot(y - 90.0) < 2.0)
    });
    let files = [
        empty([28, 28]).png([0], [0]),
        empty([1, 1]).png([0], [255]),
        empty([300, 200]).png([0; 4], [0; 4]),
        empty([300, 200]).png([0], [128]),
        dust.png([0], [255]),
        jpeg([28, 28], &empty([28, 28]).photo()),
        jpeg([640, 480], &empty([640, 480]).photo()),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(prepared(&Preparation::mnist(), file), None, "file {index}");
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn any_pixels_give_a_blank_or_full_ink(
        width in prop_oneof![1..6usize, 1..60usize, 400..900usize],
        height in 1..20usize,
        channels in 1..=4usize,
        share in 0.0..1.0,
        seed in any::<u64>(),
    ) {
        let mut rng = Rng::new(seed);
        let sample = |_| 255 * u8::from(rng.rand() < share);
        let samples = Vec::from_iter((0..width * height * channels).map(sample));
        for size in [[width, height], [height, width]] {
            let image = prepared(&Preparation::mnist(), &png(size, &samples));
            prop_assert!(image.is_none_or(|image| image.len() == 784 && image.contains(&255)));
        }
    }
}

#[test]
fn a_small_character_on_a_large_clean_canvas_is_no_blank() {
    for row in 0..10 {
        let set = tl_data::ImageDataset::mnist_sample(tl_data::Split::Test);
        let digit = set.image(row).unwrap();
        let mut canvas = vec![255; 1920 * 1080];
        for (at, ink) in digit.iter().enumerate() {
            canvas[(700 + at / 28) * 1920 + 301 + row + at % 28] -= ink;
        }
        let image = super::prepared(
            &tl_data::Preparation::mnist(),
            &super::png([1920, 1080], &canvas),
        );
        assert!(
            image.is_some_and(|image| likeness(&image, digit) > 0.7),
            "{row}"
        );
    }
}
