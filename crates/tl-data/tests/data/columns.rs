//! Every column is used or the table is refused, and an option is named only if it helps.

use tl_data::{DataSource, LoadOptions, Split};

use crate::files::*;

/// Twelve rows of `columns` values, each followed by one of three labels.
fn table(header: &str, columns: usize, value: fn(usize) -> f64) -> String {
    let line = |row: usize| {
        let values = (0..columns).map(|column| format!("{},", value(row * 31 + column * 17)));
        format!("{}{}\n", String::from_iter(values), row % 3)
    };
    format!("{header}\n{}", String::from_iter((0..12).map(line)))
}

fn header(count: usize, name: impl Fn(usize) -> String) -> String {
    String::from_iter((0..count).map(|column| name(column) + ",")) + "target"
}

fn byte(at: usize) -> f64 {
    (40 + at % 200) as f64
}

fn measurement(at: usize) -> f64 {
    (at % 997) as f64 / 10.0
}

fn word(at: usize) -> String {
    String::from_iter([at / 26, at % 26].map(|letter| char::from(b'a' + letter as u8))) + "z"
}

fn refusal(table: &str) -> String {
    let error = load_file(table, &LoadOptions::new()).unwrap_err();
    error.to_string()
}

/// The options that set the shape which `message` ends with.
fn advised_shape(message: &str) -> LoadOptions {
    assert_mentions(message, &["`LoadOptions::image_shape`"]);
    let sides = message.rsplit(' ').next().unwrap().split('x');
    let sides = Vec::from_iter(sides.map(|side| side.parse().unwrap()));
    LoadOptions::new().image_shape(sides.try_into().unwrap())
}

#[test]
fn features_are_refused_and_no_option_is_named_unless_it_works() {
    // The widths of iris, wine and breast cancer, and squares of one channel or three.
    for columns in [4, 9, 12, 13, 16, 27, 30, 36, 48, 49] {
        for header in [
            String::new(),
            header(columns, word),
            header(columns, |at| format!("feature_{at}")),
            header(columns, |at| at.to_string()),
        ] {
            let message = refusal(&table(&header, columns, measurement));
            assert_mentions(&message, &["a table of features"]);
            assert!(!message.contains("LoadOptions"), "{message}");
        }
    }
    // Only the outer columns are unlike bytes.
    for row in ["31,52000,1,2,3,4", "-1,0,1,2,3,4", "31,0,1,2,3,900"] {
        let rows = String::from_iter((0..12).map(|at| format!("{row},{}\n", at % 2)));
        let message = refusal(&format!("age,income,q1,q2,q3,q4,target\n{rows}"));
        assert_mentions(&message, &["a table of features"]);
        assert!(!message.contains("LoadOptions"), "{message}");
    }
    let wide = table(&header(100, |at| format!("feature_{at}")), 100, measurement);
    assert_mentions(refusal(&wide), &["a table of features", "pixel_range"]);
    load_file(&wide, &LoadOptions::new().pixel_range(0.0, 100.0)).unwrap();

    let ratings = table("", 16, |at| (1 + at % 5) as f64);
    let message = refusal(&ratings);
    assert_mentions(&message, &["a table of features"]);
    load_file(&ratings, &advised_shape(&message)).unwrap();
}

#[test]
fn columns_that_are_not_named_as_pixels_need_a_shape_and_are_all_used() {
    let beside = |count| format!("age,income,{}", header(count, |at| format!("q{at}")));
    for (header, columns) in [
        (beside(4), 6),
        (beside(64), 66),
        (header(16, |at| format!("x{at}")), 16),
        (header(64, word), 64),
        (header(400, word), 400),
    ] {
        let table = table(&header, columns, byte);
        let message = refusal(&table);
        assert_mentions(&message, &["a table of features"]);
        let (set, _) = load_file(&table, &advised_shape(&message)).unwrap();
        let first_row = (0..columns).map(|column| byte(column * 17) as u8);
        assert_eq!(set.image(0).unwrap(), Vec::from_iter(first_row));
    }
    let too_small = LoadOptions::new().image_shape([1, 2, 2]);
    let error = load_file(table(&beside(4), 6, byte), &too_small).unwrap_err();
    assert_mentions(error, &["6 values"]);
}

#[test]
fn tables_of_pixels_are_read_under_their_usual_names() {
    let names: [fn(usize) -> String; 5] = [
        |at| format!("pixel_{}_{}", at / 8, at % 8),
        |at| format!("px_{}_{}", at % 8, at / 8),
        |at| format!("r{}c{}", at / 8, at % 8),
        |at| format!("feature_{at}"),
        |at| format!("input{}", at + 1),
    ];
    let digits = |header: &str| {
        let table = table(header, 64, |at| (at % 17) as f64);
        pixels(&load_file(table, &LoadOptions::new()).unwrap().0)
    };
    let expected = digits(&header(64, |at| format!("pixel{at}")));
    for name in names {
        assert_eq!(digits(&header(64, name)), expected);
    }
    let reversed = digits(&header(64, |at| names[0](63 - at)));
    assert!(reversed[..64].iter().rev().eq(&expected[..64]));

    let colours = header(48, |at| format!("{}{}", ["r", "g", "b"][at / 16], at % 16));
    assert_mentions(refusal(&table(&colours, 48, byte)), &["3x4x4"]);
    let colours = header(192, |at| format!("{}{}", ["r", "g", "b"][at / 64], at % 64));
    let (set, _) = load_file(table(&colours, 192, byte), &LoadOptions::new()).unwrap();
    assert_eq!(set.image_shape(), [3, 8, 8]);
}

#[test]
fn a_column_beside_named_pixels_is_left_out_with_a_note() {
    let rows = lines(&digits(5), |row, label, pixels| {
        format!("{},{pixels},{label}", row / 2)
    });
    let table = format!("writer,{},label\n{rows}", names("pixel", 0));
    let (set, notes) = load_file(table, &LoadOptions::new()).unwrap();
    assert_eq!(set, digits(5));
    assert_mentions(notes, &["ignoring column 1 (\"writer\")"]);
}

#[test]
fn one_of_several_labels_can_be_chosen() {
    let rows = lines(&digits(5), |_, label, pixels| {
        format!("{pixels},1,{label},1")
    });
    let table = format!("{},y1,y2,y3\n{rows}", names("pixel", 0));
    assert_mentions(refusal(&table), &["aren't one-hot", "label_column"]);
    let options = LoadOptions::new().label_column("y2".parse().unwrap());
    assert_eq!(load_file(&table, &options).unwrap().0, digits(5));
}

#[test]
fn a_shape_is_advised_only_if_one_fits() {
    let oblong = table(&header(320, |at| format!("pixel{at}")), 320, byte);
    let (set, _) = load_file(&oblong, &advised_shape(&refusal(&oblong))).unwrap();
    assert_eq!(set.image_shape(), [1, 16, 20]);

    let set = digits(20);
    for table in [
        lines(&set, |_, label, pixels| format!("{label},{pixels},3,4")),
        lines(&set, |_, _, pixels| pixels),
        lines(&set, |_, label, pixels| {
            format!("{},{pixels}", one_hot(label, "0", "1"))
        }),
        // An image in each column.
        String::from_iter((0..784).map(|at| format!("{}\n", format!("{},", at % 256).repeat(321)))),
    ] {
        let message = refusal(&table);
        assert!(!message.contains("LoadOptions"), "{message}");
    }
    let rows = npy("|u1", &[1, 785], &[99; 785]);
    let archive = zip(&[("x.npy", rows), ("y.npy", npy("|u1", &[1], &[0]))], false);
    let error = load_file(archive, &LoadOptions::new()).unwrap_err();
    assert!(error.to_string().ends_with("make no image"), "{error}");
}

#[test]
fn a_subset_is_advised_only_if_it_can_be_trained_on() {
    let features = table(&header(30, word), 30, measurement).into_bytes();
    let dir = folder(&[("cancer.csv", features.clone()), ("wine.csv", features)]);
    let message = DataSource::open(&dir).unwrap_err().to_string();
    assert!(!message.contains("LoadOptions"), "{message}");

    write(
        &dir.path().join("digits.csv"),
        kaggle_csv(&digits(3)).as_bytes(),
    );
    let message = DataSource::open(&dir).unwrap_err().to_string();
    assert!(message.ends_with("subset` to one of digits"), "{message}");
    let mut source = DataSource::open_with(&dir, &LoadOptions::new().subset("digits")).unwrap();
    assert_eq!(source.load(Split::Train).unwrap(), digits(3));
}

#[test]
fn one_hot_labels_without_a_class_0_need_the_shape() {
    let set = digits(40);
    let rows = Vec::from_iter((0..40).filter(|&row| set.labels()[row] > 0));
    let set = set.subset(&rows).unwrap();
    let table = lines(&set, |_, label, pixels| {
        format!("{pixels},{}", one_hot(label, "0", "1"))
    });
    assert_eq!(
        load_file(&table, &advised_shape(&refusal(&table)))
            .unwrap()
            .0,
        set
    );

    let set = digits(40);
    let indexed = lines(&set, |row, label, pixels| {
        format!("{row},{pixels},{}", one_hot(label, "0", "1"))
    });
    assert_mentions(refusal(&indexed), &["none marks column 785"]);
    let options = LoadOptions::new().index_column(true);
    assert_eq!(load_file(&indexed, &options).unwrap().0, set);
}
