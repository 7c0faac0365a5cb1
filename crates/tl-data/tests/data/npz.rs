use tl_data::{DataSource, ImageDataset, LoadOptions, Result, Split};
use tl_tensor::f16;

use crate::files::*;

fn load_with(images: Vec<u8>, labels: Vec<u8>, options: &LoadOptions) -> Result<ImageDataset> {
    Ok(load_file(zip(&[("x.npy", images), ("y.npy", labels)], true), options)?.0)
}

fn load(images: Vec<u8>, labels: Vec<u8>) -> Result<ImageDataset> {
    load_with(images, labels, &LoadOptions::new())
}

/// `values`, which have shape `dims`, with the first dimension changing fastest.
fn fortran(values: &[u8], dims: &[usize]) -> Vec<u8> {
    let source = |mut at: usize| {
        dims.iter().fold(0, |index, &dim| {
            let own = at % dim;
            at /= dim;
            index * dim + own
        })
    };
    (0..values.len()).map(|at| values[source(at)]).collect()
}

#[test]
fn keras_archives_have_two_splits() {
    let (train, test) = (digits(9), digits(4));
    let ([x_train, y_train], [x_test, y_test]) = (npy_pair(&train), npy_pair(&test));
    for names in [
        ["x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy"],
        [
            "train_images.npy",
            "train_labels.npy",
            "val_images.npy",
            "val_labels.npy",
        ],
        ["trainX.npy", "trainY.npy", "Xtest.npy", "ytest.npy"],
    ] {
        let arrays = [&x_train, &y_train, &x_test, &y_test].map(Vec::clone);
        let files = Vec::from_iter(names.into_iter().zip(arrays));
        for archive in [
            zip(&files, false),
            zip(&files, true),
            gzip(zip(&files, false), 1),
        ] {
            let dir = folder(&[("mnist.npz", archive)]);
            for path in [dir.path().join("mnist.npz"), dir.path().into()] {
                assert_eq!(ImageDataset::load(&path, Split::Train).unwrap(), train);
                assert_eq!(ImageDataset::load(&path, Split::Test).unwrap(), test);
            }
        }
    }
}

#[test]
fn two_arrays_are_told_apart_by_shape() {
    let [images, labels] = npy_pair(&digits(4));
    for [first, second] in [["arr_0.npy", "arr_1.npy"], ["answers.npy", "digits.npy"]] {
        let archive = zip(&[(first, labels.clone()), (second, images.clone())], false);
        assert_eq!(
            load_file(archive, &LoadOptions::new()).unwrap().0,
            digits(4)
        );
    }
    let one_hot = npy("|u1", &[1, 2], &[0, 1]);
    let flat = [
        ("arr_0.npy", npy("|u1", &[1, 4], &[99; 4])),
        ("arr_1.npy", one_hot),
    ];
    assert_eq!(
        load_file(zip(&flat, false), &LoadOptions::new())
            .unwrap()
            .0
            .labels(),
        [1]
    );
    let names = ["arr_0.npy", "arr_1.npy", "arr_2.npy", "arr_3.npy"];
    let four = Vec::from_iter(names.into_iter().zip([images, labels].into_iter().cycle()));
    let error = load_file(zip(&four, false), &LoadOptions::new()).unwrap_err();
    assert_mentions(error, &["arr_0.npy", "arr_2.npy", "x_train"]);
}

#[test]
fn every_type_and_order_gives_the_same_digits() {
    // More than one block of the Fortran reordering.
    let set = digits(70);
    type Encode = fn(u8) -> Vec<u8>;
    let types: [(&str, Encode); 10] = [
        ("u1", |byte| vec![byte]),
        ("u2", |byte| u16::from(byte).to_le_bytes().into()),
        ("u4", |byte| u32::from(byte).to_le_bytes().into()),
        ("u8", |byte| u64::from(byte).to_le_bytes().into()),
        ("i2", |byte| i16::from(byte).to_le_bytes().into()),
        ("i4", |byte| i32::from(byte).to_le_bytes().into()),
        ("i8", |byte| i64::from(byte).to_le_bytes().into()),
        ("f2", |byte| {
            f16::from_f32(f32::from(byte) / 255.0).to_le_bytes().into()
        }),
        ("f4", |byte| (f32::from(byte) / 255.0).to_le_bytes().into()),
        ("f8", |byte| f64::from(byte).to_le_bytes().into()),
    ];
    let shapes = [
        &[70, 28, 28][..],
        &[70, 784],
        &[70, 28, 28, 1],
        &[70, 1, 28, 28],
    ];
    for (at, (code, encode)) in types.into_iter().enumerate() {
        let shape = shapes[at % shapes.len()];
        let little: Vec<_> = fortran(&pixels(&set), shape)
            .into_iter()
            .flat_map(encode)
            .collect();
        let swapped = |byte| encode(byte).into_iter().rev();
        let big: Vec<_> = pixels(&set).into_iter().flat_map(swapped).collect();
        for images in [
            ordered_npy(&format!("<{code}"), "True", shape, &little),
            npy(&format!(">{code}"), shape, &big),
        ] {
            assert_eq!(
                load(images, npy("|u1", &[70, 1], &label_bytes(&set))).unwrap(),
                set,
                "{code}"
            );
        }
    }
}

#[test]
fn colours_become_channels() {
    let label = || npy("|u1", &[2], &[0, 1]);
    let planar = Vec::from_iter(100..160);
    let set = ImageDataset::new(planar.clone(), [3, 2, 5], vec![0, 1]).unwrap();
    let interleaved =
        Vec::from_iter((0..60).map(|at| planar[at / 30 * 30 + at % 3 * 10 + at % 30 / 3]));
    for (shape, values) in [([2, 3, 2, 5], &planar), ([2, 2, 5, 3], &interleaved)] {
        assert_eq!(load(npy("|u1", &shape, values), label()).unwrap(), set);
        let images = ordered_npy("|u1", "True", &shape, &fortran(values, &shape));
        assert_eq!(load(images, label()).unwrap(), set);
    }
    let flat = LoadOptions::new()
        .image_shape([3, 2, 5])
        .channels_last(true);
    assert_eq!(
        load_with(npy("|u1", &[2, 30], &interleaved), label(), &flat).unwrap(),
        set
    );

    let either = || npy("|u1", &[2, 3, 2, 3], &planar[..36]);
    assert_mentions(
        load(either(), label()).unwrap_err(),
        &["x.npy", "channels_last"],
    );
    let last = load_with(either(), label(), &LoadOptions::new().channels_last(true));
    assert_eq!(last.unwrap().image_shape(), [3, 3, 2]);
}

#[test]
fn labels_may_be_one_hot_or_text() {
    let load = |labels| load(npy("|b1", &[3, 1, 2], &[0, 1, 1, 0, 1, 1]), labels);
    let one_hot = [0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 1];
    for labels in [
        npy("|u1", &[3, 4], &one_hot),
        ordered_npy("|u1", "True", &[3, 4], &fortran(&one_hot, &[3, 4])),
        npy("|S2", &[3], b"2\x000\x003\x00"),
        npy(">U1", &[3], b"\0\0\x002\0\0\x000\0\0\x003"),
    ] {
        let expected = ImageDataset::new(vec![0, 255, 255, 0, 255, 255], [1, 1, 2], vec![2, 0, 3]);
        assert_eq!(load(labels).unwrap(), expected.unwrap());
    }
    let named = load(npy("|S3", &[3], b"dogcatdog")).unwrap();
    assert_eq!(named.labels(), [1, 0, 1]);
    assert_eq!(named.class_names(), ["cat", "dog"]);
    for (labels, fault) in [
        (
            npy("|u1", &[3, 2], &[1, 0, 0, 0, 0, 1]),
            "image 1 (counting from 0) marks no class",
        ),
        (
            npy("|u1", &[3, 2], &[1, 0, 1, 1, 0, 1]),
            "marks two classes",
        ),
        (npy("|u1", &[3, 2], &[1, 0, 7, 0, 0, 1]), "isn't one-hot"),
        (npy("|u1", &[2], &[1, 0]), "has 2 labels"),
        (npy("|O", &[3], b"\x80\x04"), "pickled"),
        (npy("<c8", &[3], &[0; 24]), "\"<c8\""),
    ] {
        assert_mentions(load(labels).unwrap_err(), &["y.npy", fault]);
    }
}

#[test]
fn kmnist_has_an_archive_for_each_array() {
    let set = digits(5);
    let [images, labels] = npy_pair(&set).map(|array| zip(&[("arr_0.npy", array)], true));
    let letters = (0..10).map(|class| format!("{class},U+{:X},?\n", 0x304a + class));
    let classmap = format!("index,codepoint,char\n{}", String::from_iter(letters));
    let dir = folder(&[
        ("kmnist-train-imgs.npz", images.clone()),
        ("kmnist-train-labels.npz", labels.clone()),
        ("kmnist-test-imgs.npz", images),
        ("kmnist-test-labels.npz", labels),
        ("kmnist_classmap.csv", classmap.into()),
    ]);
    for path in [dir.path().into(), dir.path().join("kmnist-test-imgs.npz")] {
        let loaded = DataSource::open(path).unwrap().load(Split::Test).unwrap();
        assert_eq!(
            (pixels(&loaded), loaded.labels()),
            (pixels(&set), set.labels())
        );
        assert_eq!(loaded.class_names()[0], "お");
    }
}
