//! One folder of pictures for each class.

use tempfile::TempDir;
use tl_data::{DataSource, ImageDataset, LoadOptions, Picture, Preparation, Split};

use super::{jpeg, png, prepared, resized, wide_png};
use crate::files::{assert_mentions, digits, folder, pixels, write};
use crate::repeat::saved_from;

/// Pictures of one pixel, whose greys count up from 0.
fn dots(names: &[impl AsRef<str>]) -> TempDir {
    let files = names.iter().zip(0..);
    folder(&Vec::from_iter(
        files.map(|(name, grey)| (name.as_ref(), png([1, 1], &[grey]))),
    ))
}

fn open(dir: &TempDir) -> DataSource {
    DataSource::open(dir.path()).unwrap()
}

#[test]
fn digits_named_by_their_row_come_back_as_they_were() {
    let (set, dir) = (digits(120), folder(&[]));
    for (row, label) in set.labels().iter().enumerate() {
        let digit = set.image(row).unwrap();
        let rgb = Vec::from_iter(digit.iter().flat_map(|&grey| [grey; 3]));
        let file = png([28, 28], if row % 2 == 0 { digit } else { &rgb });
        write(&dir.path().join(format!("{label}/img_{row}.png")), &file);
    }
    let mut source = open(&dir);
    assert!(!source.has_split(Split::Train) && !source.has_split(Split::Test));
    assert!(source.load(Split::Train).unwrap() == set);
    assert_eq!(source.files().len(), 120);
    assert!(source.notes().is_empty());
}

#[test]
fn splits_share_their_classes_under_any_usual_names() {
    for [train, test] in [
        ["train", "test"],
        ["a/b/Training", "a/b/Testing"],
        ["train/train", "val"],
        ["training_set", "test_set"],
        ["seg_train/seg_train", "seg_test/seg_test"],
    ] {
        let names = [
            (train, "dog/1.PNG"),
            (train, "cat/old/2"),
            (test, "emu/1.png"),
            (test, "dog/1.png"),
        ];
        let names = names.map(|(split, name)| format!("{split}/{name}"));
        let dir = dots(&names);
        let mut source = open(&dir);
        assert!(source.has_split(Split::Train) && source.has_split(Split::Test));
        let [train, test] = [Split::Train, Split::Test].map(|split| source.load(split).unwrap());
        assert_mentions(source.notes().join("\n"), &["The class \"emu\" is in"]);
        assert_eq!(train.class_names(), ["cat", "dog", "emu"]);
        assert_eq!((train.labels(), pixels(&train)), (&[1, 0][..], vec![0, 1]));
        assert_eq!((test.labels(), pixels(&test)), (&[1, 2][..], vec![3, 2]));
    }
}

#[test]
fn a_class_may_be_called_train() {
    let dir = dots(&["car/1.png", "train/1.png"]);
    let set = ImageDataset::load(dir.path(), Split::Test).unwrap();
    assert_eq!(set.class_names(), ["car", "train"]);
}

#[test]
fn strays_are_ignored_and_other_things_noted() {
    let dir = dots(&[
        "train/0/a.png",
        "train/1/a.png",
        "test/1/a.png",
        "val/1/a.png",
        "train/cover.png",
        "train/.ipynb_checkpoints/a.png",
        "__MACOSX/train/0/a.png",
    ]);
    for name in [
        ".DS_Store",
        "._a.png",
        "Thumbs.db",
        "desktop.ini",
        "notes.txt",
        "../2/.keep",
    ] {
        write(&dir.path().join("train/0").join(name), b"\0\x05\x16\x07");
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", dir.path().join("train/0/loop")).unwrap();
    let mut source = open(&dir);
    assert_eq!(pixels(&source.load(Split::Train).unwrap()), [0, 1]);
    assert_eq!(pixels(&source.load(Split::Test).unwrap()), [2]);
    assert_eq!(source.notes().len(), 4, "{:?}", source.notes());
    let notes = [
        "notes.txt: not a",
        "2: a folder without",
        "cover.png: not in",
        "val: neither",
    ];
    assert_mentions(source.notes().join("\n"), &notes);
}

#[test]
fn one_colour_picture_gives_every_split_three_channels() {
    for coloured in ["train/1/b.png", "test/1/b.png"] {
        let dir = dots(&["test/0/a.png", "train/0/a.png"]);
        write(&dir.path().join(coloured), &png([1, 1], &[7, 8, 9]));
        for (split, grey) in [(Split::Test, 0), (Split::Train, 1)] {
            let set = ImageDataset::load(dir.path(), split).unwrap();
            assert_eq!(set.image(0).unwrap(), [grey; 3]);
            assert!(set.image(1).is_none_or(|image| image == [7, 8, 9]));
        }
    }
}

#[test]
fn mixed_sizes_need_a_shape_and_are_resized_as_for_predicting() {
    let photo = jpeg(
        [12, 8],
        &Vec::from_iter((0..288).map(|at| (at % 251) as u8)),
    );
    let dir = folder(&[
        ("a/1.png", png([2, 2], &[1, 2, 3, 4])),
        ("b/2.jpg", photo.clone()),
    ]);
    let error = open(&dir).load(Split::Train).unwrap_err();
    let parts = [
        "2.jpg is 12 pixels wide and 8 high",
        "1.png is 2 by 2",
        "LoadOptions::image_shape",
    ];
    assert_mentions(error, &parts);

    let options = LoadOptions::new().image_shape([1, 2, 3]);
    let mut source = DataSource::open_with(dir.path(), &options).unwrap();
    let set = source.load(Split::Train).unwrap();
    assert_eq!(set.image(1).unwrap(), resized(&photo, [1, 2, 3]));
    assert_mentions(
        source.notes().join("\n"),
        &["2 of the 2 pictures", "to grey"],
    );
}

#[test]
fn the_first_bad_picture_is_named() {
    let bad: [(&str, &[u8], &str); 2] = [
        ("0/2.png", b"", "empty"),
        ("0/2.gif", b"GIF89a", "GIF format"),
    ];
    for (name, bytes, cause) in bad {
        let dir = dots(&["0/1.png", "1/3.png"]);
        write(&dir.path().join(name), bytes);
        write(&dir.path().join("1/4.jpg"), b"<html>");
        assert_mentions(
            open(&dir).load(Split::Train).unwrap_err(),
            &[&name[2..], cause],
        );
    }
}

#[test]
fn pictures_without_classes_can_only_be_predicted() {
    for names in [
        &["10.png", "9.png"][..],
        &["test/10.png", "test/9.png", "train/0/1.png"],
    ] {
        let dir = dots(names);
        let mut source = open(&dir);
        assert!(!source.has_split(Split::Test));
        assert_mentions(
            source.load(Split::Test).unwrap_err(),
            &["one folder for each class"],
        );
        let images = source.load_images().unwrap();
        assert_eq!((images.len(), images.image(0).unwrap()), (2, &[1][..]));
    }
}

#[test]
fn more_pixels_than_the_limit_are_refused_before_decoding() {
    let dir = dots(&Vec::from_iter((0..90).map(|at| format!("0/{at}.png"))));
    let options = LoadOptions::new().image_shape([3, 2048, 2048]);
    let mut source = DataSource::open_with(dir.path(), &options).unwrap();
    assert_mentions(
        source.load(Split::Train).unwrap_err(),
        &["90 pictures", "past the limit"],
    );
}

#[test]
fn splits_inside_the_classes_are_kept() {
    for (names, train, test) in [
        (
            ["a/train/1", "b/Train/2", "a/test/3", "b/Testing/4"],
            &[0, 1][..],
            &[2, 3][..],
        ),
        (
            ["a/1", "b/more/2", "a/val/3", "b/valid/4"],
            &[0, 1],
            &[2, 3],
        ),
        (
            ["car/train/1", "train/train/2", "car/test/3", "train/test/4"],
            &[0, 1],
            &[2, 3],
        ),
        (["a/train/1", "b/2", "a/test/3", "a/val/4"], &[0, 1], &[2]),
    ] {
        let dir = dots(&names);
        let mut source = open(&dir);
        assert!(source.has_split(Split::Test));
        for (split, greys) in [(Split::Train, train), (Split::Test, test)] {
            let set = source.load(split).unwrap();
            assert_eq!(
                (&*pixels(&set), set.labels()),
                (greys, &[0, 1][..greys.len()])
            );
        }
    }
    assert!(!open(&dots(&["land/train/1", "land/car/2", "sea/boat/3"])).has_split(Split::Test));
}

#[test]
fn unreadable_pictures_can_be_skipped_and_are_counted() {
    let dir = dots(&["a/2.png", "b/4.png", "a/6.png"]);
    for (name, bytes) in [
        ("b/1.png", &b""[..]),
        ("a/3.gif", b"GIF89a"),
        ("b/5.jpg", b"\xff\xd8\xff"),
    ] {
        write(&dir.path().join(name), bytes);
    }
    let error = open(&dir).load(Split::Train).unwrap_err();
    assert_mentions(error, &["1.png", "`LoadOptions::skip_unreadable`"]);
    for options in [
        LoadOptions::new(),
        Preparation::resize([1, 1, 1]).load_options(),
    ] {
        let mut source = DataSource::open_with(&dir, &options.skip_unreadable(true)).unwrap();
        let set = source.load(Split::Train).unwrap();
        assert_eq!(
            (pixels(&set), set.labels()),
            (vec![0, 1, 2], &[0, 1, 0][..])
        );
        assert_mentions(source.notes().concat(), &["Skipping 3 of the 6", "1.png"]);
    }

    let none = folder(&[("a/1.png", Vec::new()), ("b/2.gif", b"GIF89a".into())]);
    for skip in [false, true] {
        let options = LoadOptions::new()
            .image_shape([1, 1, 1])
            .skip_unreadable(skip);
        let error = DataSource::open_with(&none, &options)
            .unwrap()
            .load(Split::Train);
        assert!(
            error
                .unwrap_err()
                .to_string()
                .ends_with("1.png: it is empty")
        );
    }
}

#[test]
fn a_dark_16_bit_picture_stays_dark_among_bright_ones() {
    let dark = wide_png([2, 1], [0, 200]);
    let dir = folder(&[
        ("a/1.png", dark.clone()),
        ("b/2.png", wide_png([2, 1], [0, 65535])),
    ]);
    assert_eq!(
        pixels(&open(&dir).load(Split::Train).unwrap()),
        [0, 1, 0, 255]
    );
    let preparation = saved_from(dir.path(), &LoadOptions::new());
    assert_eq!(prepared(&preparation, &dark).unwrap(), [0, 1]);
}

#[test]
fn pictures_that_were_transposed_for_training_are_transposed_again() {
    let file = png([3, 2], &[1, 2, 3, 4, 5, 6]);
    let dir = folder(&[("a/1.png", file.clone())]);
    let preparation = saved_from(dir.path(), &LoadOptions::new().transpose(true));
    let set = DataSource::open_with(&dir, &preparation.load_options())
        .unwrap()
        .load(Split::Test);
    assert_eq!(pixels(&set.unwrap()), [1, 4, 2, 5, 3, 6]);
    assert_eq!(prepared(&preparation, &file).unwrap(), [1, 4, 2, 5, 3, 6]);
    assert_eq!(
        saved_from(dir.path(), &preparation.load_options()),
        preparation
    );
}

#[test]
fn further_training_prepares_pictures_as_predicting_does_and_keeps_the_preparation() {
    let preparation: Preparation =
        "ink 1x28x28 box=20 stroke=2.4 centre=mass transposed range=0,16"
            .parse()
            .unwrap();
    let set = digits(4);
    for invert in [0, 255] {
        let file = |row| {
            let digit = set.image(row).unwrap();
            let doubled = (0..56 * 56).map(|at| (digit[at / 112 * 28 + at % 56 / 2] / 2) ^ invert);
            png([56, 56], &Vec::from_iter(doubled))
        };
        let names = ["a/0.png", "a/1.png", "b/2.png", "b/3.png"];
        let dir = folder(&Vec::from_iter(names.into_iter().zip((0..4).map(file))));
        let mut source = DataSource::open_with(&dir, &preparation.load_options()).unwrap();
        let loaded = source.load(Split::Train).unwrap();
        assert_eq!(
            loaded.image(2).unwrap(),
            prepared(&preparation, &file(2)).unwrap()
        );
        assert_eq!(source.preparation(&loaded), preparation);
    }
}

#[test]
fn bright_pictures_are_refused_after_dim_training_data() {
    let preparation: Preparation = "resize 1x1x2 range=dim".parse().unwrap();
    assert_eq!(
        prepared(&preparation, &png([2, 1], &[0, 16])).unwrap(),
        [0, 16]
    );
    let dir = folder(&[("a/1.png", png([2, 1], &[0, 255]))]);
    let picture = Picture::open(dir.path().join("a/1.png")).unwrap();
    assert_mentions(preparation.apply(&picture).unwrap_err(), &["train again"]);
    let mut source = DataSource::open_with(&dir, &preparation.load_options()).unwrap();
    assert_mentions(source.load(Split::Test).unwrap_err(), &["train again"]);
}

#[test]
fn the_fallback_size_is_for_mixed_or_large_pictures_and_ids_follow_the_rows() {
    let options = LoadOptions::new().fallback_picture_size([2, 3]);
    for (sides, expected) in [
        ([4, 4], [3, 4, 4]),
        ([4, 1], [3, 2, 3]),
        ([5, 5], [3, 2, 3]),
    ] {
        let square = |side: usize| png([side; 2], &[7, 8, 9].repeat(side * side));
        let dir = folder(&[
            ("train/a/1.png", square(sides[0])),
            ("train/b/2.png", square(sides[1])),
            ("test/a/3.png", square(7)),
        ]);
        let mut source = DataSource::open_with(dir.path(), &options).unwrap();
        let [train, test] = [Split::Train, Split::Test].map(|split| source.load(split).unwrap());
        assert_eq!([train.image_shape(), test.image_shape()], [expected; 2]);
        assert!(
            train
                .subset(&[1])
                .unwrap()
                .id(0)
                .unwrap()
                .ends_with("2.png")
        );
    }
}
