//! Random changes to batches of images.

use std::collections::BTreeSet;

use tl_data::{Augmentation, DType, Rng, Tensor};

use crate::files::{assert_mentions, digits};

const SIZE: [usize; 2] = [21, 31];

/// Where each of 300 changes puts a dot, as its weighted `[y, x]` from the image's centre.
fn moved_dots(augmentation: Augmentation, [y, x]: [usize; 2]) -> Vec<[f64; 2]> {
    let [height, width] = SIZE;
    let mut image = vec![0.0; height * width];
    image[y * width + x] = 1.0;
    let images = Tensor::from_vec(image.repeat(300), [300, 1, height, width]).unwrap();
    let images = augmentation.apply(&images, &mut Rng::new(0)).unwrap();
    let centre = |image: &[f64]| {
        let mean = |coordinate: &dyn Fn(usize) -> usize| {
            let moments = image
                .iter()
                .enumerate()
                .map(|(at, value)| coordinate(at) as f64 * value);
            moments.sum::<f64>() / image.iter().sum::<f64>()
        };
        [mean(&|at| at / width) - 10.0, mean(&|at| at % width) - 15.0]
    };
    images
        .as_slice()
        .unwrap()
        .chunks(height * width)
        .map(centre)
        .collect()
}

#[track_caller]
fn assert_spans(values: impl Iterator<Item = f64> + Clone, [low, high]: [f64; 2], slack: f64) {
    let span = [
        values.clone().fold(f64::MAX, f64::min),
        values.fold(f64::MIN, f64::max),
    ];
    assert!(
        (span[0] - low).abs() < slack && (span[1] - high).abs() < slack,
        "{span:?}"
    );
}

#[test]
fn shifts_and_flips_move_whole_pixels() {
    let places = |augmentation, dot| {
        let exact = |place: [f64; 2]| place.map(|at| (at * 1000.0) as i32);
        BTreeSet::from_iter(moved_dots(augmentation, dot).into_iter().map(exact))
    };
    let grid = (-1..=1).flat_map(|y| (-2..=2).map(move |x| [1000 * y, 1000 * x]));
    assert_eq!(
        places(Augmentation::new().shift(0.06), [10, 15]),
        grid.collect()
    );
    assert_eq!(
        places(Augmentation::new().flip(true), [3, 4]),
        [[-7000, -11000], [-7000, 11000]].into()
    );
    assert_eq!(
        places(Augmentation::new(), [3, 4]),
        [[-7000, -11000]].into()
    );
}

#[test]
fn rotations_and_zooms_are_about_the_centre_and_fill_their_range() {
    let turned = moved_dots(Augmentation::new().rotate(30.0), [10, 25]);
    assert_spans(
        turned.iter().map(|[y, x]| y.atan2(*x).to_degrees()),
        [-30.0, 30.0],
        1.5,
    );
    assert_spans(turned.iter().map(|[y, x]| y.hypot(*x)), [10.0, 10.0], 0.2);
    let zoomed = moved_dots(Augmentation::new().zoom(0.2), [10, 25]);
    assert_spans(zoomed.iter().map(|[_, x]| *x), [8.0, 12.0], 0.2);
}

#[test]
fn the_seed_decides_and_the_channels_move_together() {
    let all = Augmentation::new()
        .shift(0.2)
        .rotate(20.0)
        .zoom(0.2)
        .flip(true);
    let grey = digits(4).batch(&[0, 1, 2, 3], DType::F32).unwrap().0;
    let colour = Tensor::cat(&[&grey, &grey], 1).unwrap();
    let apply = |images, seed| all.apply(images, &mut Rng::new(seed)).unwrap();
    let values = |images: Tensor| images.to_vec::<f32>().unwrap();
    assert_ne!(values(apply(&grey, 1)), values(apply(&grey, 2)));
    for channel in 0..2 {
        let own = apply(&colour, 1).narrow(1, channel, 1).unwrap();
        assert_eq!(values(own), values(apply(&grey, 1)));
    }
    for shape in [[2, 3, 5, 4], [1, 1, 1, 1], [0, 1, 4, 4]] {
        let white = Tensor::ones(shape, DType::F32).unwrap();
        assert_eq!(
            values(all.apply(&white, &mut Rng::new(0)).unwrap()),
            values(white)
        );
    }
}

#[test]
fn refusals() {
    let error = |augmentation: Augmentation, shape: &[usize], dtype| {
        let images = Tensor::zeros(shape, dtype).unwrap();
        augmentation.apply(&images, &mut Rng::new(0)).unwrap_err()
    };
    let plain = Augmentation::new();
    assert_mentions(error(plain, &[2, 4], DType::F32), &["[2, 4]"]);
    assert_mentions(error(plain, &[1; 4], DType::U8), &["u8"]);
    assert_mentions(
        error(plain.shift(2.0), &[1; 4], DType::F32),
        &["shift", "0 to 1"],
    );
    assert_mentions(error(plain.zoom(f64::NAN), &[1; 4], DType::F32), &["zoom"]);
}
