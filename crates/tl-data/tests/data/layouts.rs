//! Labels in a table of their own or in one-hot columns, CIFAR-10's batches, and gzip's oddities.

use std::path::Path;

use tl_data::{DataSource, ImageDataset, LoadOptions, Result, Split};

use crate::files::*;

fn images(count: usize) -> String {
    lines(&digits(count), |_, _, pixels| pixels)
}

fn labels(count: usize, line: impl Fn(usize, u32) -> String) -> String {
    lines(&digits(count), |row, label, _| line(row, label))
}

fn plain_labels(count: usize) -> String {
    labels(count, |_, label| label.to_string())
}

fn load_pair(images: &str, labels: &str) -> Result<ImageDataset> {
    let dir = folder(&[("x.csv", images.into()), ("y.csv", labels.into())]);
    ImageDataset::load(&dir, Split::Train)
}

#[test]
fn images_and_labels_in_two_tables_find_each_other() {
    for names in [
        [
            "csvTrainImages 30x784.csv",
            "csvTrainLabel 30x1.csv",
            "csvTestImages 4x784.csv",
            "csvTestLabel 4x1.csv",
        ],
        ["X_train.csv", "y_train.csv", "X_test.csv", "y_test.csv"],
        ["train.csv", "trainLabels.csv", "test.csv", "testLabels.csv"],
        [
            "train/images.txt",
            "train/labels.txt",
            "test/images.txt",
            "test/labels.txt",
        ],
    ] {
        let contents = [images(30), plain_labels(30), images(4), plain_labels(4)];
        let files = Vec::from_iter(names.into_iter().zip(contents.map(Vec::from)));
        let (dir, archive) = (folder(&files), folder(&[("a.zip", zip(&files, true))]));
        for path in [dir.path(), &archive.path().join("a.zip")] {
            assert_eq!(ImageDataset::load(path, Split::Train).unwrap(), digits(30));
            assert_eq!(ImageDataset::load(path, Split::Test).unwrap(), digits(4));
        }
        assert_eq!(DataSource::open(&dir).unwrap().files().len(), 4);
        assert_eq!(
            ImageDataset::load(dir.path().join(names[2]), Split::Test).unwrap(),
            digits(4)
        );
    }
}

#[test]
fn a_table_of_labels_may_have_a_header_an_index_or_one_hot_rows() {
    let headed = format!("{}\n{}", names("", 0), images(30));
    let shuffled = |row: usize| row * 7 % 30;
    let indexed = lines(&digits(30), |row, _, pixels| {
        format!("{},{pixels}", shuffled(row))
    });
    let with_index =
        |index: fn(usize) -> usize| labels(30, |row, label| format!("{},{label}", index(row)));
    for (images, labels) in [
        (&headed, format!("0\n{}", plain_labels(30))),
        (&headed, format!("Ziffer\n{}", plain_labels(30))),
        (
            &headed,
            format!("ImageId,Label\n{}", with_index(|row| row + 1)),
        ),
        (&headed, with_index(|row| row)),
        (&headed, labels(30, |_, label| one_hot(label, "0.0", "1.0"))),
        (&indexed, format!(",0\n{}", with_index(shuffled))),
    ] {
        assert_eq!(load_pair(images, &labels).unwrap(), digits(30), "{labels}");
    }
    let words = load_pair(&images(3), "dog\ncat\ndog\n").unwrap();
    assert_eq!(
        (words.labels(), &*words.class_names()[0]),
        (&[1, 0, 1][..], "cat")
    );

    for (labels, fault) in [
        (plain_labels(29), "29 labels"),
        (plain_labels(31), "31 labels"),
        (labels(30, |row, _| row.to_string()), "an index"),
        (format!("label\n{}", "cat\n".repeat(29)), "29 labels"),
        (format!("id,label\n{}", with_index(shuffled)), "order"),
    ] {
        assert_mentions(
            load_pair(&images(30), &labels).unwrap_err(),
            &["y.csv", fault],
        );
    }
    let own = load_pair(&kaggle_csv(&digits(30)), "zero\none\n");
    assert_eq!(own.unwrap(), digits(30));
}

#[test]
fn one_hot_columns_follow_the_pixels() {
    let set = digits(40);
    let rows = |off, on| {
        lines(&set, |_, label, pixels| {
            format!("{pixels},{}", one_hot(label, off, on))
        })
    };
    let header = |prefix: &str| {
        let classes = String::from_iter((0..10).map(|class| format!(",{prefix}{class}")));
        format!("{}{classes}\n", names("pixel", 0))
    };
    for table in [
        rows("0", "1").replace(',', " ").replace('\n', " \n"),
        header("label_") + &rows("False", "True"),
        header("is") + &rows("0", "1"),
    ] {
        for options in [
            LoadOptions::new(),
            LoadOptions::new().image_shape([1, 28, 28]),
        ] {
            assert_eq!(load_file(&table, &options).unwrap().0, set);
        }
    }
    let blank = "0,".repeat(784);
    for label in [
        one_hot(10, "0", "1"),
        one_hot(0, "1", "0"),
        one_hot(3, "0", "0.5"),
    ] {
        let error = load_file(rows("0", "1") + &blank + &label, &LoadOptions::new()).unwrap_err();
        assert_mentions(error, &["one-hot label of line 41"]);
    }
}

#[test]
fn cifar_10_batches_are_joined_in_order() {
    let image = |label: u8| Vec::from_iter((0..3072).map(|at| (at / 1024 * 8) as u8 * 15 + label));
    let batch = |labels: &[u8]| {
        Vec::from_iter(
            labels
                .iter()
                .flat_map(|&label| [vec![label], image(label)].concat()),
        )
    };
    let files = [
        ("cifar-10-batches-bin/data_batch_2.bin", batch(&[1])),
        (
            "cifar-10-batches-bin/data_batch_10.bin.gz",
            gzip(batch(&[2]), 1),
        ),
        ("cifar-10-batches-bin/data_batch_1.bin", batch(&[0, 2])),
        ("cifar-10-batches-bin/test_batch.bin", batch(&[1, 0])),
        (
            "cifar-10-batches-bin/batches.meta.txt",
            b"plane\r\ncar\r\nbird\r\n\r\n".into(),
        ),
        ("cifar-10-batches-bin/readme.html", b"<meta>".into()),
    ];
    let (dir, archive) = (folder(&files), folder(&[("a.zip", zip(&files, true))]));
    let check = |path: &Path, split, labels: &[u8]| {
        let set = ImageDataset::load(path, split).unwrap();
        assert_eq!(
            (set.image_shape(), &*label_bytes(&set)),
            ([3, 32, 32], labels)
        );
        assert_eq!(set.class_names(), ["plane", "car", "bird"]);
        assert_eq!(set.image(1).unwrap(), image(labels[1]));
    };
    for path in [
        dir.path(),
        &dir.path().join("cifar-10-batches-bin"),
        archive.path(),
    ] {
        check(path, Split::Train, &[0, 2, 1, 2]);
        check(path, Split::Test, &[1, 0]);
    }
    check(&dir.path().join(files[3].0), Split::Test, &[1, 0]);

    for (len, fault) in [(0, "empty"), (3072, "3072 bytes into image 0")] {
        write(&dir.path().join(files[0].0), &batch(&[1])[..len]);
        let error = ImageDataset::load(&dir, Split::Train).unwrap_err();
        assert_mentions(error, &["data_batch_2.bin", fault]);
    }
}

#[test]
fn gzip_may_be_padded_but_not_lose_a_member() {
    let member = gzip(kaggle_csv(&digits(2)).into(), 1);
    let load = |tail: &[u8]| load_file([&member, tail].concat(), &LoadOptions::new());
    for tail in [&[0][..], &[0; 512], &vec![0; 3 << 20], b"\r\n"] {
        assert_eq!(load(tail).unwrap().0, digits(2));
    }
    assert_eq!(load(&[&[0; 9], &member[..]].concat()).unwrap().0.len(), 4);
    for tail in [
        &member[1..],
        &member[..1],
        &member[..12],
        &member[..member.len() - 1],
    ] {
        assert_mentions(load(tail).unwrap_err(), &["the gzip data is"]);
    }
}
