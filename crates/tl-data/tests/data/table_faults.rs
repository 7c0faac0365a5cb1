use tl_data::{ErrorKind, LabelColumn, LoadOptions};

use crate::files::*;

#[track_caller]
fn assert_refused(table: impl AsRef<[u8]>, parts: &[&str]) {
    let error = load_file(table, &LoadOptions::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Format);
    assert_mentions(&error, &["digits"]);
    assert_mentions(error, parts);
}

#[test]
fn a_bad_row_is_named_wherever_it_is() {
    let set = digits(20);
    type Spoil = fn(u32, &str) -> String;
    let faults: [(Spoil, &str); 13] = [
        (
            |label, pixels| format!("{label},{}", &pixels[2..]),
            "has 784 values",
        ),
        (
            |label, pixels| format!("{label},0,{pixels}"),
            "has 786 values",
        ),
        (|label, _| format!("{label},0,0"), "has 3 values"),
        (
            |label, pixels| format!("{label},0,0,x{}", &pixels[5..]),
            "is \"x\", not a number",
        ),
        (
            |label, pixels| format!("{label},0,0,NaN{}", &pixels[5..]),
            "is \"NaN\", not a number",
        ),
        (
            |label, pixels| format!("{label},0,0,{}", &pixels[5..]),
            "is empty",
        ),
        (
            |label, pixels| format!("{label},0,0,256{}", &pixels[5..]),
            "is 256, outside 0 to 255",
        ),
        (
            |label, pixels| format!("{label},0,0,0.5{}", &pixels[5..]),
            "may run from 0 to 1 or to 255",
        ),
        (
            |label, pixels| format!("{label},\"{pixels}"),
            "opens a quote",
        ),
        (|_, pixels| format!(",{pixels}"), "is missing"),
        (|_, pixels| format!("-1,{pixels}"), "whole numbers from 0"),
        (|_, pixels| format!("4000000000,{pixels}"), "past the limit"),
        (
            |_, pixels| format!("seven,{pixels}"),
            "19 of the 20 labels are numbers",
        ),
    ];
    for (spoil, fault) in faults {
        for bad_row in [0, 7, 19] {
            let rows = lines(&set, |row, label, pixels| match row == bad_row {
                true => spoil(label, &pixels),
                false => format!("{label},{pixels}"),
            });
            let headed = format!("label,{}\n\n{rows}", names("pixel", 0));
            assert_refused(rows, &[fault, &format!("line {}", bad_row + 1)]);
            for line_end in ["\n", "\r\n", "\r"] {
                assert_refused(
                    headed.replace('\n', line_end),
                    &[fault, &format!("line {}", bad_row + 3)],
                );
            }
        }
    }
}

#[test]
fn an_ambiguity_names_the_option_that_settles_it() {
    let new = LoadOptions::new;
    let unique: String = (0..12).map(|row| format!("{row},0,0,99,99\n")).collect();
    for (table, option, options, labels) in [
        (
            "1,0,99,0,2\n3,0,99,0,4\n",
            "label_column",
            new().label_column(LabelColumn::Last),
            &[2, 4][..],
        ),
        (
            "1,0,99,0,2\n3,0,99,0,4\n",
            "label_column",
            new().label_column(LabelColumn::First),
            &[1, 3],
        ),
        (
            "label,y,p1,p2,p3,p4\n1,2,0,0,0,99\n",
            "label_column",
            new().label_column("Y".parse().unwrap()),
            &[2],
        ),
        (
            &unique,
            "label_column",
            new().label_column(LabelColumn::First),
            &Vec::from_iter(0..12),
        ),
        (
            "0,1,2,3,4\n7,0,0,99,99\n",
            "header",
            new().header(true),
            &[7],
        ),
        (
            "0,1,2,3,4\n7,0,0,99,99\n",
            "header",
            new().header(false).label_column(LabelColumn::First),
            &[0, 7],
        ),
        (
            "7,0,0,0,0,99,99\n",
            "image_shape",
            new().image_shape([1, 2, 3]),
            &[7],
        ),
        (
            "5,7,0,0,99,99\n5,8,0,0,99,99\n",
            "index_column",
            new().index_column(true),
            &[7, 8],
        ),
        (
            "label,p1,p2,p3,p4\n7,0,0.5,1.5,2.8\n",
            "pixel_range",
            new().pixel_range(0.0, 3.0),
            &[7],
        ),
    ] {
        assert_refused(table, &[&format!("`LoadOptions::{option}`")]);
        assert_eq!(
            load_file(table, &options).unwrap().0.labels(),
            labels,
            "{table}"
        );
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let workbook = zip(&[("xl/workbook.xml", b"<workbook/>".into())], true);
    let pictures = zip(&[("0/a.png", b"\x89PNG".into())], true);
    let header = format!("label,{}\n", names("pixel", 0));
    for (file, what) in [
        (&b""[..], "it is empty"),
        (b"\n\n", "no rows of pixels"),
        (b"Dear reader,\nhello.\n", "no rows of pixels"),
        (header.as_bytes(), "no rows of pixels"),
        (
            b"label,a,b,c,d,e\n7,0,0,9,9\n",
            "names 6 columns, but line 2 has 5",
        ),
        (b"\n<!DOCTYPE html>", "web page"),
        (
            b"version https://git-lfs.github.com/spec/v1",
            "git lfs pull",
        ),
        (b"\x80\x04\x95", "pickle"),
        (b"\x89PNG\r\n", "single picture"),
        (b"7z\xbc\xaf\x27\x1c", "unpack it first"),
        (&workbook, "save the sheet as CSV"),
        (&pictures, "unpack it first"),
        (&workbook[..60], "cut short"),
    ] {
        assert_mentions(
            load_file(file, &LoadOptions::new()).unwrap_err(),
            &["digits", what],
        );
    }
}

#[test]
fn senseless_options_are_refused() {
    let new = LoadOptions::new;
    for options in [
        new().image_shape([1, 0, 4]),
        new().image_shape([usize::MAX; 3]),
        new().pixel_range(1.0, 1.0),
        new().pixel_range(0.0, f64::NAN),
    ] {
        let error = load_file("7,0,0,99,99", &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
    let other_shape = load_file(kaggle_csv(&digits(2)), &new().image_shape([1, 8, 8]));
    assert_eq!(other_shape.unwrap_err().kind(), ErrorKind::Shape);
    let named = new().label_column(LabelColumn::Named("kind".into()));
    assert_mentions(
        load_file(kaggle_csv(&digits(2)), &named).unwrap_err(),
        &["no column is named \"kind\""],
    );
}

#[test]
fn a_joined_index_is_no_label_and_missing_values_are_no_header() {
    let set = digits(120);
    assert_refused(
        lines(&set, |row, _, pixels| format!("{},{pixels}", row % 60)),
        &["counts up"],
    );
    let first_is_missing = |row, label, pixels| match row {
        0 => format!("{label}{}", ",NA".repeat(784)),
        _ => format!("{label},{pixels}"),
    };
    assert_refused(lines(&set, first_is_missing), &["line 1"]);
}
