use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::Compression;
use flate2::read::GzEncoder;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;
use tl_data::{ErrorKind, ImageDataset, Result, Split};

const IMAGES: &str = "train-images-idx3-ubyte";
const LABELS: &str = "train-labels-idx1-ubyte";

fn idx(dims: &[u32], body: &[u8]) -> Vec<u8> {
    let mut file = vec![0, 0, 8, dims.len() as u8];
    file.extend(dims.iter().flat_map(|dim| dim.to_be_bytes()));
    file.extend(body);
    file
}

fn gzip(mut bytes: Vec<u8>, times: usize) -> Vec<u8> {
    for _ in 0..times {
        let plain = std::mem::take(&mut bytes);
        GzEncoder::new(&plain[..], Compression::fast())
            .read_to_end(&mut bytes)
            .unwrap();
    }
    bytes
}

fn images() -> Vec<u8> {
    idx(&[2, 3, 4], &Vec::from_iter(0..24))
}

fn labels() -> Vec<u8> {
    idx(&[2], &[7, 26])
}

fn expected() -> ImageDataset {
    ImageDataset::new((0..24).collect(), [1, 3, 4], vec![7, 26]).unwrap()
}

fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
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
    assert!(message(&dir.path().join("raw").join(IMAGES)).contains("give the folder"));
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
        (vec![0, 0, 0x0d, 3], "type 0x0d"),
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
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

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
