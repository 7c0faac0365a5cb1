use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::tempdir;
use tl_data::{ErrorKind, ImageDataset, Result, Split};

use crate::files::{assert_mentions, digits, gzip, idx, idx_pair, pixels, typed_idx, write};

const IMAGES: &str = "train-images-idx3-ubyte";
const LABELS: &str = "train-labels-idx1-ubyte";

fn images() -> Vec<u8> {
    idx(&[2, 3, 4], &Vec::from_iter(0..24))
}

fn labels() -> Vec<u8> {
    idx(&[2], &[7, 26])
}

fn expected() -> ImageDataset {
    ImageDataset::new((0..24).collect(), [1, 3, 4], vec![7, 26]).unwrap()
}

fn load(images: &[u8], labels: &[u8]) -> Result<ImageDataset> {
    let dir = tempdir().unwrap();
    write(&dir.path().join(IMAGES), images);
    write(&dir.path().join(LABELS), labels);
    ImageDataset::load(&dir, Split::Train)
}

#[test]
fn files_are_found_under_the_names_that_other_tools_leave() {
    for pattern in [
        "NAME-IDX-ubyte",
        "NAME-IDX-ubyte.gz",
        "NAME.IDX-ubyte",
        "NAME.IDX-ubyte.gz",
        "NAME-IDX-ubyte/NAME-IDX-ubyte",
        "NAME-IDX-ubyte/NAME.IDX-ubyte",
        "raw/NAME-IDX-ubyte",
        "MNIST/raw/NAME-IDX-ubyte.gz",
    ] {
        for times in 0..=3 {
            let dir = tempdir().unwrap();
            let path = |name, idx| {
                dir.path()
                    .join(pattern.replace("NAME", name).replace("IDX", idx))
            };
            write(&path("t10k-images", "idx3"), &gzip(images(), times));
            write(&path("t10k-labels", "idx1"), &gzip(labels(), times));
            assert_eq!(
                ImageDataset::load(&dir, Split::Test).unwrap(),
                expected(),
                "{pattern}"
            );
        }
    }
}

#[test]
fn every_element_type_gives_the_same_digits() {
    let set = digits(20);
    type Encode = fn(u8) -> Vec<u8>;
    let types: [(u8, Encode); 9] = [
        (0x09, |byte| vec![byte]),
        (0x0b, |byte| i16::from(byte).to_be_bytes().into()),
        (0x0c, |byte| i32::from(byte).to_be_bytes().into()),
        (0x0d, |byte| f32::from(byte).to_be_bytes().into()),
        (0x0e, |byte| f64::from(byte).to_be_bytes().into()),
        (0x08, |byte| vec![byte]),
        (0x09, |byte| vec![byte.wrapping_sub(128)]),
        (0x0d, |byte| (f32::from(byte) / 255.0).to_be_bytes().into()),
        (0x0e, |byte| (f64::from(byte) / 255.0).to_be_bytes().into()),
    ];
    for (at, (element, encode)) in types.into_iter().enumerate() {
        let body: Vec<_> = pixels(&set).into_iter().flat_map(encode).collect();
        let (label_element, encode) = types[at % 6];
        let labels: Vec<_> = set
            .labels()
            .iter()
            .flat_map(|&label| encode(label as u8))
            .collect();
        let labels = typed_idx(label_element, &[20], &labels);
        for dims in [
            &[20, 28, 28][..],
            &[20, 784],
            &[20, 1, 28, 28],
            &[20, 28, 28, 1],
        ] {
            let loaded = load(&typed_idx(element, dims, &body), &labels);
            assert_eq!(loaded.unwrap(), set, "{element} {dims:?}");
        }
    }
}

#[test]
fn unsigned_bytes_are_never_rescaled() {
    let set = load(&idx(&[1, 2, 2], &[0, 1, 1, 0]), &idx(&[1], &[255])).unwrap();
    assert_eq!(
        (pixels(&set), set.class_names().len()),
        (vec![0, 1, 1, 0], 256)
    );
}

#[test]
fn qmnist_labels_are_the_first_of_eight_numbers() {
    let records = [
        [7, 4, 2578, 69, 37, 279_260, 0, 0],
        [26, 0, 359, 55, 30, 32_939, 0, 0],
    ];
    let body: Vec<_> = records
        .as_flattened()
        .iter()
        .flat_map(|value: &i32| value.to_be_bytes())
        .collect();
    assert_eq!(
        load(&images(), &typed_idx(0x0c, &[2, 8], &body)).unwrap(),
        expected()
    );
}

#[test]
fn a_value_that_is_no_pixel_or_class_is_placed() {
    let floats = |dims, values: &[f32]| {
        typed_idx(
            0x0d,
            dims,
            &Vec::from_iter(values.iter().flat_map(|value| value.to_be_bytes())),
        )
    };
    for (value, fault) in [
        (f32::NAN, "NaN"),
        (-1.0, "pixel_range"),
        (256.0, "outside 0 to 255"),
    ] {
        let error = load(&floats(&[2, 1, 2], &[0.0, 9.0, 9.0, value]), &labels()).unwrap_err();
        assert_mentions(error, &[IMAGES, "image 1", fault]);
    }
    for (value, fault) in [
        (2.5, "2.5"),
        (-1.0, "-1"),
        (1e9, "past the limit"),
        (f32::NAN, "NaN"),
    ] {
        let error = load(&images(), &floats(&[2], &[3.0, value])).unwrap_err();
        assert_mentions(error, &[LABELS, "image 1", fault]);
    }
}

#[test]
fn either_file_finds_its_partner() {
    let set = digits(3);
    for names in [
        ["t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"],
        [
            "emnist-letters-train-images-idx3-ubyte.gz",
            "emnist-letters-train-labels-idx1-ubyte",
        ],
        [
            "t10k-images-idx3-ubyte/t10k-images.idx3-ubyte",
            "t10k-labels-idx1-ubyte/t10k-labels.idx1-ubyte",
        ],
    ] {
        let dir = tempdir().unwrap();
        write(&dir.path().join(LABELS), &labels());
        let paths = names.map(|name| dir.path().join(name));
        paths
            .iter()
            .zip(idx_pair(&set))
            .for_each(|(path, bytes)| write(path, &bytes));
        for path in paths {
            assert_eq!(ImageDataset::load(path, Split::Train).unwrap(), set);
        }
    }
}

#[test]
fn gzip_members_are_joined() {
    let file = images();
    let members = [gzip(file[..1].into(), 1), gzip(file[1..].into(), 1)];
    assert_eq!(load(&members.concat(), &labels()).unwrap(), expected());
}

#[test]
fn a_failed_search_lists_what_was_looked_for() {
    let dir = tempdir().unwrap();
    let message = |path: &Path| {
        ImageDataset::load(path, Split::Train)
            .unwrap_err()
            .to_string()
    };
    for part in [IMAGES, LABELS, ".idx", ".gz", "MNIST/raw"] {
        assert!(message(dir.path()).contains(part), "{part}");
    }
    write(&dir.path().join("raw").join(IMAGES), &images());
    assert!(message(dir.path()).contains(&format!("but not {LABELS}")));
    assert!(message(&dir.path().join("raw").join(IMAGES)).contains(&format!("but not {LABELS}")));
    assert!(message(&dir.path().join("absent")).contains("absent"));
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let mut wrong_checksum = gzip(images(), 1);
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    for (file, fault) in [
        (Vec::new(), "it is empty"),
        (b"<html>".into(), "web page"),
        (b"PK\x03\x04".into(), "zip archive"),
        (b"version https://git-lfs".into(), "Git LFS"),
        (b"label,pixel0".into(), "not an IDX file"),
        (vec![0, 0, 0x0a, 3], "not an IDX file"),
        (images()[..9].into(), "inside its header"),
        (images()[..30].into(), "24 bytes, but only 14 follow"),
        ([images(), vec![0]].concat(), "but more follow"),
        (labels(), "should hold images"),
        (idx(&[], &[]), "should hold images"),
        (idx(&[0, 3, 4], &[]), "0 images"),
        (idx(&[2, 0, 4], &[]), "0×4 pixels"),
        (idx(&[3, 1, 1], &[0; 3]), "has 3 images, but"),
        (idx(&[2, 20_000, 20_000], &[0; 9]), "only 9 follow"),
        (idx(&[2, u32::MAX, u32::MAX], &[]), "past the limit"),
        (gzip(images(), 1)[..25].into(), "cut short"),
        (wrong_checksum, "gzip data is damaged"),
        (gzip(images(), 4), "more than 3 times"),
    ] {
        let error = load(&file, &labels()).unwrap_err();
        let message = error.to_string();
        assert!(
            message.contains(IMAGES) && message.contains(fault),
            "{fault}: {message}"
        );
        assert_eq!(error.kind(), ErrorKind::Format);
    }
}

#[test]
fn headers_that_agree_on_a_huge_count_are_refused() {
    let error = load(&idx(&[1 << 29, 1, 1], &[]), &idx(&[1 << 29], &[])).unwrap_err();
    assert!(error.to_string().contains("past the limit"), "{error}");
}

proptest! {
    #![proptest_config(crate::files::seeded())]

    #[test]
    fn damage_is_an_error_or_harmless(
        victim in 0..2usize,
        times in 0..3usize,
        edits in prop::collection::vec(any::<(Index, u8)>(), 0..4),
        cut in any::<Option<Index>>(),
    ) {
        let mut files = [gzip(images(), times), gzip(labels(), times)];
        let file = &mut files[victim];
        for (at, byte) in edits {
            *at.get_mut(file) = byte;
        }
        if let Some(at) = cut {
            file.truncate(at.index(file.len()));
        }
        match load(&files[0], &files[1]) {
            // A plain file has no checksum, so only its structure is protected.
            Ok(set) if times == 0 => prop_assert_eq!((set.len(), set.image_shape()), (2, [1, 3, 4])),
            Ok(set) => prop_assert_eq!(set, expected()),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Format),
        }
    }
}
