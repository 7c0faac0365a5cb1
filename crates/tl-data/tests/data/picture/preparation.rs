//! Choosing a preparation for a data set, and its text form.

use proptest::prelude::*;
use tl_data::{ErrorKind, ImageDataset, Picture, Preparation};

use super::{png, prepared, resized};
use crate::files::{assert_mentions, digits};

/// Digits redrawn at `side`×`side`; `pixel` gets a digit's number, its pixels and a place.
fn redrawn(side: usize, pixel: impl Fn(usize, &[u8], [usize; 2]) -> u8) -> ImageDataset {
    let set = digits(100);
    let places = (0..100).flat_map(|row| (0..side * side).map(move |at| (row, at)));
    let pixels =
        places.map(|(row, at)| pixel(row, set.image(row).unwrap(), [at % side, at / side]));
    ImageDataset::new(pixels.collect(), [1, side, side], set.labels().into()).unwrap()
}

#[test]
fn the_style_of_written_characters_is_measured() {
    let text = |set: &ImageDataset| Preparation::for_dataset(set, false).to_string();
    assert_mentions(
        text(&digits(1000)),
        &["ink 1x28x28 box=20 stroke=2.", "centre=mass"],
    );
    let doubled = redrawn(56, |_, digit, [x, y]| digit[28 * (y / 2) + x / 2]);
    assert_mentions(
        text(&doubled),
        &["ink 1x56x56 box=40 stroke=4.", "centre=mass"],
    );
    // As in EMNIST, the box is in the middle and the mass is not.
    let ell = |x: usize, y: usize| x.min(y) >= 2 && x.max(y) < 26 && (x < 5 || y >= 23);
    let ells = redrawn(28, |_, _, [x, y]| 255 * u8::from(ell(x, y)));
    assert_mentions(text(&ells), &["ink 1x28x28 box=24", "centre=box"]);

    let drawing =
        Vec::from_iter((0..10_000).map(|at| 255 * u8::from(!ell(at % 100 / 2, at / 200))));
    let image = prepared(
        &Preparation::for_dataset(&ells, false),
        &png([100, 100], &drawing),
    );
    let inked = |image: &[u8]| Vec::from_iter(image.iter().map(|&grey| grey > 127));
    assert_eq!(inked(&image.unwrap()), inked(ells.image(0).unwrap()));
}

#[test]
fn other_data_is_only_resized_so_its_own_pictures_stay_as_they_are() {
    let dark_on_light = redrawn(28, |_, digit, [x, y]| 255 - digit[28 * y + x]);
    let wandering = redrawn(40, |row, digit, [x, y]| {
        digit[28 * y.min(27) + x.saturating_sub(row % 12).min(27)]
    });
    let filled = redrawn(28, |_, _, [x, y]| {
        200 * u8::from(x.min(y) >= 4 && x.max(y) < 24)
    });
    let blank = redrawn(8, |_, _, _| 0);
    for set in [dark_on_light, wandering, filled, blank] {
        let preparation = Preparation::for_dataset(&set, false);
        assert_eq!(preparation, Preparation::resize(set.image_shape()));
        let (image, [_, side, _]) = (set.image(3).unwrap(), set.image_shape());
        assert_eq!(
            prepared(&preparation, &png([side; 2], image)).unwrap(),
            image
        );
    }
}

#[test]
fn resizing_averages_or_blends_and_keeps_channels_apart() {
    let file = png([4, 2], &[0, 20, 100, 200, 40, 60, 100, 0]);
    assert_eq!(resized(&file, [1, 1, 2]), [30, 100]);
    assert_eq!(resized(&file, [3, 1, 2]), [30, 100].repeat(3));
    assert_eq!(
        resized(&png([2, 1], &[0, 200]), [1, 1, 4]),
        [0, 50, 150, 200]
    );
    assert_eq!(
        resized(&png([2, 1], &[1, 2, 3, 4, 5, 6]), [3, 1, 2]),
        [1, 4, 2, 5, 3, 6]
    );

    let picture = Picture::from_bytes(&file).unwrap();
    for shape in [[2, 8, 8], [1, 0, 8], [3, usize::MAX, 2]] {
        let error = Preparation::resize(shape).apply(&picture).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape);
    }
}

#[test]
fn transposing_is_recorded_but_leaves_pictures_upright() {
    let set = digits(100);
    let preparation = Preparation::for_dataset(&set, true);
    assert!(preparation.is_transposed());
    assert_eq!(
        preparation.to_string().parse::<Preparation>().unwrap(),
        preparation
    );
    let digit = set.image(0).unwrap();
    assert_eq!(
        prepared(&preparation, &png([28, 28], digit)).unwrap(),
        digit
    );
}

#[test]
fn the_text_form_is_strict() {
    for text in [
        "resize 3x32x24",
        "ink 1x28x30 box=24 stroke=3.0 centre=box transposed",
        "resize 3x8x8 transposed pictures=transposed depth=16 channels=last label=last range=-0.5,2",
        "resize 1x1x2 range=dim label-name=my%20class columns=a%2Cb,%C3%A9",
    ] {
        assert_eq!(text.parse::<Preparation>().unwrap().to_string(), text);
    }
    for text in [
        "",
        "crop 1x28x28",
        "resize 28x28",
        "resize 1x0x28",
        "resize 1x28x28 mirrored",
        "resize 1x28x28 range=1,NaN",
        "resize 1x28x28 columns=%f",
        "ink 1x28x28",
        "ink 1x28x28 box=29 stroke=2.4 centre=mass",
        "ink 1x28x28 box=20 stroke=NaN centre=mass",
        "ink 1x99999x99999 box=20 stroke=2.4 centre=mass",
    ] {
        let error = text.parse::<Preparation>().unwrap_err();
        assert_mentions(error, &[text, "not a preparation"]);
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn whatever_parses_prints_back_and_can_be_applied(
        text in "(ink|resize) [0-3]x[0-9]{1,2}x[0-9]{1,2}( box=[0-9] stroke=[0-3]\\.[0-9]{1,2} centre=(mass|box))?( transposed| .)?",
    ) {
        if let Ok(preparation) = text.parse::<Preparation>() {
            prop_assert_eq!(&preparation.to_string().parse::<Preparation>().unwrap(), &preparation);
            let picture = Picture::from_bytes(&png([28, 28], digits(1).image(0).unwrap())).unwrap();
            let shape = preparation.image_shape();
            let len = preparation.apply(&picture).ok().flatten().map(|image| image.len());
            prop_assert_eq!(len, (shape[0] != 2).then(|| shape.iter().product()));
        }
    }
}
