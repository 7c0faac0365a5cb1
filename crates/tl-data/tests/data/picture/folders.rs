//! One folder of pictures for each class.

use tempfile::TempDir;
use tl_data::{DataSource, ImageDataset, LoadOptions, Split};

use super::{jpeg, png, resized};
use crate::files::{assert_mentions, digits, folder, pixels, write};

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
