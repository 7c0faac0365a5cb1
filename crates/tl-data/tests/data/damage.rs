//! Damaged input gives an error or a sound data set, never a panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use tl_data::{DataSource, ErrorKind, ImageDataset, LabelColumn, LoadOptions, Split};

use crate::files::*;

/// Places, each with a number of bytes to remove there and the bytes to put in.
type Edits = Vec<(Index, usize, Vec<u8>)>;

fn edits() -> impl Strategy<Value = Edits> {
    let tokens = [
        ",",
        ";",
        " ",
        "\"",
        "\n",
        "\r",
        "#",
        "-",
        ".",
        "0",
        "1",
        "e99",
        "99999999999",
        "é",
        "(",
        "'",
    ];
    let bytes = prop_oneof![
        select(tokens.to_vec()).prop_map(Vec::from),
        any::<u8>().prop_map(|byte| vec![byte]),
        select(vec![vec![], vec![0], vec![0xff; 4], vec![0xff; 8]]),
    ];
    let overwrite =
        (any::<Index>(), bytes.clone()).prop_map(|(at, bytes)| (at, bytes.len(), bytes));
    let splice = (any::<Index>(), select(vec![0, 1, 2, 9, 9999]), bytes);
    prop::collection::vec(prop_oneof![overwrite, splice], 1..4)
}

fn damaged(mut file: Vec<u8>, edits: Edits) -> Vec<u8> {
    for (at, removed, bytes) in edits {
        let start = at.index(file.len() + 1);
        file.splice(start..file.len().min(start + removed), bytes);
    }
    file
}

fn options() -> impl Strategy<Value = LoadOptions> {
    let new = LoadOptions::new;
    select(vec![
        new(),
        new().header(true).index_column(true),
        new().header(false).index_column(false).transpose(true),
        new()
            .label_column(LabelColumn::First)
            .image_shape([1, 1, 1]),
        new()
            .label_column(LabelColumn::Last)
            .pixel_range(-1.0, 300.0),
        new()
            .label_column(LabelColumn::Absent)
            .image_shape([2, 1, 2])
            .channels_last(true),
        new().label_column(LabelColumn::Named("p2".into())),
    ])
}

fn load(files: &[File], name: &str, options: &LoadOptions) -> Option<ImageDataset> {
    let dir = folder(files);
    let loaded = DataSource::open_with(dir.path().join(name), options).and_then(|mut source| {
        let (images, set) = (source.load_images(), source.load(Split::Train)?);
        assert_eq!(images?, set.clone().into());
        Ok(set)
    });
    match loaded {
        Ok(set) => {
            let classes = set.class_names().len() as u32;
            assert!(!set.is_empty() && set.labels().iter().all(|&label| label < classes));
            Some(set)
        }
        Err(error) => {
            assert!(
                matches!(
                    error.kind(),
                    ErrorKind::Format | ErrorKind::Io | ErrorKind::Shape
                ),
                "{error}"
            );
            assert_mentions(error, &[&dir.path().to_string_lossy()]);
            None
        }
    }
}

const TABLES: [&str; 5] = [
    "label,p1,p2,p3,p4\n7,0,0,200,200\n3,0,0,90,90\n",
    "Title\r\n;0;1;2;3;class\r\n0;0,5;0;1;0;\"cat\"\r\n1;0;0,25;1;0;dog\r\n",
    "0 0 0 99 99 4\n1 0 0 98 97 5\n",
    "y\t1x1\t1x2\n1\t50\t60\n",
    "7,0,0,9,9",
];

fn arrays() -> impl Strategy<Value = [Vec<u8>; 2]> {
    let floats = [0.5f32.to_be_bytes(); 24].concat();
    let images = vec![
        npy(">f4", &[2, 2, 2, 3], &floats),
        ordered_npy("|i1", "True", &[2, 4], &[0, 0, 0, 0, 0, 200, 9, 9]),
        typed_idx(0x0d, &[2, 3, 4], &floats),
        typed_idx(0x0b, &[2, 1, 2, 2], &[[0, 77]; 8].concat()),
    ];
    let labels = vec![
        npy("<U1", &[2], b"a\0\0\0b\0\0\0"),
        ordered_npy("|u1", "True", &[2, 2], &[0, 1, 1, 0]),
        typed_idx(0x0d, &[2], &[1f32.to_be_bytes(); 2].concat()),
    ];
    (select(images), select(labels)).prop_map(<[_; 2]>::from)
}

proptest! {
    #![proptest_config(crate::files::seeded())]

    #[test]
    fn in_a_table(table in select(&TABLES[..]), utf16: bool, edits in edits(), options in options()) {
        let wide = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let table = if utf16 { wide } else { table.into() };
        load(&[("t.csv", damaged(table, edits))], "t.csv", &options);
    }

    #[test]
    fn in_an_array(mut arrays in arrays(), victim in 0..2usize, edits in edits(), options in options()) {
        arrays[victim] = damaged(arrays[victim].clone(), edits);
        let names = ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"];
        load(&Vec::from_iter(names.into_iter().zip(arrays)), "", &options);
    }

    #[test]
    fn in_an_archive(deflated: bool, edits in edits()) {
        let files = [("x.npy", npy("|u1", &[2, 1, 2], &[50, 60, 70, 80])), ("y.npy", npy("|u1", &[2], &[1, 0]))];
        let archive = damaged(zip(&files, deflated), edits);
        // The checksums leave no room for a different result.
        if let Some(set) = load(&[("a.npz", archive)], "a.npz", &LoadOptions::new()) {
            prop_assert_eq!(set, ImageDataset::new(vec![50, 60, 70, 80], [1, 1, 2], vec![1, 0]).unwrap());
        }
    }

    #[test]
    fn in_a_mapping(mapping in select(vec!["0 48\n1 65 97\n", "index,codepoint\n1,U+304A\n"]), edits in edits()) {
        let files = [("a.csv", b"1,0,0,99,99".into()), ("a-mapping.txt", damaged(mapping.into(), edits))];
        load(&files, "a.csv", &LoadOptions::new());
    }

    #[test]
    fn in_a_name(name in "[a-zA-Zİßé0-9_. -]{0,12}(train|test|_x|idx3|arr)?[a-z.é]{0,6}") {
        let name = format!("a{name}");
        let [images, labels] = npy_pair(&digits(1));
        load(&[(&name, images), ("y.npy", labels)], "", &LoadOptions::new());
    }
}
