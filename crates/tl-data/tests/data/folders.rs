use std::path::Path;

use tl_data::{DataSource, ImageDataset, LoadOptions, Split};

use crate::files::*;

/// Writes `count` training digits and 2 test digits as IDX files named as `pattern` says.
fn write_idx(dir: &Path, pattern: &str, test: &str, count: usize) {
    for (split, count) in [("train", count), (test, 2)] {
        for (role, bytes) in ["images-idx3", "labels-idx1"]
            .iter()
            .zip(idx_pair(&digits(count)))
        {
            let name = pattern.replace('*', &format!("{split}-{role}-ubyte"));
            write(&dir.join(name), &bytes);
        }
    }
}

fn splits(source: &DataSource) -> [bool; 2] {
    [Split::Train, Split::Test].map(|split| source.has_split(split))
}

fn csv(count: usize) -> Vec<u8> {
    kaggle_csv(&digits(count)).into()
}

#[test]
fn the_only_set_is_found_wherever_it_lies() {
    for (patterns, test) in [
        (&["FashionMNIST/raw/*", "FashionMNIST/raw/*.gz"][..], "t10k"),
        (&["KMNIST/raw/*.gz"], "t10k"),
        (&["EMNIST/raw/gzip/emnist-digits-*.gz"], "test"),
        (&["archive/*/*", "archive/*.gz"], "t10k"),
        (&["*"], "test"),
    ] {
        let dir = folder(&[("README.txt", b"Digits".into()), (".DS_Store", vec![0; 8])]);
        patterns
            .iter()
            .for_each(|pattern| write_idx(dir.path(), pattern, test, 5));
        let mut source = DataSource::open(&dir).unwrap();
        assert_eq!(source.load(Split::Train).unwrap(), digits(5));
        assert_eq!(source.load(Split::Test).unwrap(), digits(2));
        assert_eq!(source.files().len(), 4);
    }
}

#[test]
fn several_sets_need_a_choice_unless_one_is_mnist() {
    let dir = folder(&[]);
    let chosen = |name| {
        let source = DataSource::open_with(&dir, &LoadOptions::new().subset(name));
        source.map(|mut source| source.load(Split::Train).unwrap().len())
    };
    write_idx(dir.path(), "FashionMNIST/raw/*", "t10k", 3);
    write_idx(dir.path(), "EMNIST/raw/emnist-letters-*", "test", 4);
    write_idx(dir.path(), "EMNIST/raw/emnist-mnist-*", "test", 5);
    let choices = [
        "LoadOptions::subset",
        "emnist-letters, emnist-mnist and fashion-mnist",
    ];
    assert_mentions(DataSource::open(&dir).unwrap_err(), &choices);
    assert_mentions(chosen("emnist").unwrap_err(), &choices);

    write_idx(dir.path(), "MNIST/raw/*", "t10k", 6);
    let names = ["FashionMNIST", "letters", "emnist-mnist", "MNIST"];
    assert_eq!(names.map(|name| chosen(name).unwrap()), [3, 4, 5, 6]);
    let mut source = DataSource::open(&dir).unwrap();
    assert_eq!(source.load(Split::Train).unwrap().len(), 6);
    assert_mentions(
        source.notes().concat(),
        &["LoadOptions::subset", "fashion-mnist"],
    );
}

#[test]
fn emnist_letters_are_transposed_and_run_from_1_to_26() {
    let mapping: String = (1..=26)
        .map(|class| format!("{class} {} {}\n", 64 + class, 96 + class))
        .collect();
    let dir = folder(&[
        (
            "emnist-letters-test-images-idx3-ubyte",
            idx(&[2, 2, 3], &Vec::from_iter(40..52)),
        ),
        ("emnist-letters-test-labels-idx1-ubyte", idx(&[2], &[1, 26])),
        ("emnist-letters-mapping.txt", mapping.into()),
        ("emnist-digits-mapping.txt", b"0 48\n".into()),
    ]);
    assert_mentions(
        DataSource::open(&dir).unwrap().notes().concat(),
        &["LoadOptions::transpose"],
    );
    let mut source = DataSource::open_with(&dir, &LoadOptions::new().transpose(true)).unwrap();
    let set = source.load(Split::Test).unwrap();
    assert_eq!((set.image_shape(), set.labels()), ([1, 3, 2], &[1, 26][..]));
    assert_eq!(set.image(0).unwrap(), [40, 43, 41, 44, 42, 45]);
    assert_eq!([&set.class_names()[1], &set.class_names()[26]], ["A", "Z"]);
    assert_eq!(source.load_images().unwrap(), set.into());
    assert_mentions(
        source.load(Split::Train).unwrap_err(),
        &["no training split"],
    );
}

#[test]
fn a_mapping_that_does_not_fit_leaves_the_numbers() {
    for mapping in ["seven is 7\n", "0 48\n"] {
        let dir = folder(&[("mapping.txt", mapping.into())]);
        write_idx(dir.path(), "*", "t10k", 3);
        let mut source = DataSource::open(&dir).unwrap();
        assert_eq!(source.load(Split::Train).unwrap(), digits(3));
        assert_mentions(source.notes().concat(), &["not naming", "mapping.txt"]);
    }
}

#[test]
fn two_tables_are_two_splits() {
    for [train, test] in [
        ["mnist_train.csv", "mnist_test.csv"],
        ["mnist_train_small.csv", "mnist_test.csv"],
        ["train/digits.tsv", "test/digits.tsv"],
        ["data.txt", "test.txt"],
    ] {
        let files = [
            (train, csv(5)),
            (test, csv(2)),
            ("housing_train.csv", b"1,2,3\n".into()),
        ];
        let archive = folder(&[("archive.zip", zip(&files, true))]);
        for path in [
            folder(&files).path(),
            archive.path(),
            &archive.path().join("archive.zip"),
        ] {
            let mut source = DataSource::open(path).unwrap();
            assert_eq!(source.load(Split::Train).unwrap(), digits(5));
            assert_eq!(source.load(Split::Test).unwrap(), digits(2));
        }
    }
}

#[test]
fn a_single_table_has_no_splits() {
    let zipped = zip(&[("train.csv", csv(3))], true);
    let dir = folder(&[
        ("train.csv", csv(3)),
        ("train.zip", zipped),
        ("more/digits.csv", csv(3)),
    ]);
    for name in ["train.csv", "train.zip", "more"] {
        let mut source = DataSource::open(dir.path().join(name)).unwrap();
        assert_eq!(splits(&source), [false; 2]);
        assert_eq!(source.load(Split::Test).unwrap(), digits(3));
    }
    let two = folder(&[("mine.csv", csv(3)), ("yours.csv", csv(2))]);
    assert_mentions(DataSource::open(&two).unwrap_err(), &["mine and yours"]);
}

#[test]
fn kaggles_unlabelled_test_table_is_only_for_predicting() {
    let unlabelled = format!(
        "{}\n{}",
        names("pixel", 0),
        lines(&digits(2), |_, _, pixels| pixels)
    );
    let dir = folder(&[
        ("train.csv.zip", zip(&[("train.csv", csv(5))], true)),
        ("test.csv", unlabelled.into()),
        ("sample_submission.csv", b"ImageId,Label\n1,0\n2,0\n".into()),
    ]);
    let mut source = DataSource::open(&dir).unwrap();
    assert_eq!(splits(&source), [true, false]);
    for column in ["first", "label"] {
        let options = LoadOptions::new().label_column(column.parse().unwrap());
        assert_eq!(
            splits(&DataSource::open_with(&dir, &options).unwrap()),
            [true, false]
        );
    }
    assert_mentions(source.notes().concat(), &["test.csv has no labels"]);
    assert_eq!(source.load(Split::Train).unwrap(), digits(5));
    assert_eq!(source.load_images().unwrap(), digits(2).into());
    assert_mentions(
        source.load(Split::Test).unwrap_err(),
        &["test.csv", "no labels"],
    );
}

#[test]
fn a_damaged_split_is_not_passed_over() {
    let [images, labels] = idx_pair(&digits(2));
    let train = [
        ("train-images-idx3-ubyte", images.clone()),
        ("train-labels-idx1-ubyte", labels.clone()),
    ];
    let [x, y] = npy_pair(&digits(2));
    let arrays = [("train_x.npy", x), ("train_y.npy", y)];
    for (train, test, fault) in [
        (
            &[("train.csv", csv(2))][..],
            ("test.csv", Vec::new()),
            "it is empty",
        ),
        (
            &train,
            ("t10k-images-idx3-ubyte", images),
            "but not t10k-labels-idx1-ubyte",
        ),
        (
            &train,
            ("t10k-labels-idx1-ubyte", labels),
            "but not t10k-images-idx3-ubyte",
        ),
        (
            &arrays,
            ("test_y.npy", b"<html>".into()),
            "but not its images",
        ),
    ] {
        let dir = folder(&[train, &[test]].concat());
        let mut source = DataSource::open(&dir).unwrap();
        assert_eq!(splits(&source), [true; 2]);
        assert_eq!(source.load(Split::Train).unwrap(), digits(2));
        assert_mentions(source.load(Split::Test).unwrap_err(), &[fault]);
    }
}

#[test]
fn names_are_numbered_alike_in_both_splits() {
    let table = |labels: &[&str]| {
        let rows = labels
            .iter()
            .map(|label| format!("{label}{}\n", ",99".repeat(16)));
        String::from_iter(rows).into_bytes()
    };
    let dir = folder(&[
        ("train.csv", table(&["dog", "ant"])),
        ("test.csv", table(&["dog", "cat"])),
    ]);
    for (split, labels) in [(Split::Train, [2, 0]), (Split::Test, [2, 1])] {
        let set = ImageDataset::load(&dir, split).unwrap();
        assert_eq!(set.labels(), labels);
        assert_eq!(set.class_names(), ["ant", "cat", "dog"]);
    }
    write(&dir.path().join("train.csv"), &table(&["1", "2"]));
    assert_mentions(
        ImageDataset::load(&dir, Split::Test).unwrap_err(),
        &["are numbers", "\"dog\""],
    );
}

#[cfg(unix)]
#[test]
fn links_that_loop_and_devices_do_no_harm() {
    let dir = folder(&[("digits.csv", csv(2))]);
    for (target, name) in [(".", "again"), ("self", "self"), ("/dev/zero", "zero.csv")] {
        std::os::unix::fs::symlink(target, dir.path().join(name)).unwrap();
    }
    assert_eq!(ImageDataset::load(&dir, Split::Train).unwrap(), digits(2));
    assert_mentions(
        DataSource::open(dir.path().join("zero.csv")).unwrap_err(),
        &["not a regular file"],
    );
}
