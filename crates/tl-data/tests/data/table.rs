use tl_data::{DataSource, ImageDataset, LabelColumn, LoadOptions, Split};

use crate::files::*;

#[track_caller]
fn load(table: impl AsRef<[u8]>) -> ImageDataset {
    load_file(table, &LoadOptions::new()).unwrap().0
}

/// Rewrites each of the `pixels` that are joined by commas.
fn respelled(pixels: &str, separator: &str, spell: impl Fn(f64) -> String) -> String {
    Vec::from_iter(pixels.split(',').map(|pixel| spell(pixel.parse().unwrap()))).join(separator)
}

#[test]
fn every_layout_gives_the_same_digits() {
    let (pixel, numbered) = (names("pixel", 0), names("", 0));
    type Line = fn(usize, u32, String) -> String;
    let first: Line = |_, label, pixels| format!("{label},{pixels}");
    let last: Line = |_, label, pixels| format!("{pixels},{label}");
    let index_first: Line = |row, label, pixels| format!("{row},{label},{pixels}");
    let index_last: Line = |row, label, pixels| format!("{},{pixels},{label}", 900 - 7 * row);
    let layouts = [
        (String::new(), first),
        (String::new(), last),
        (String::new(), index_first),
        (String::new(), index_last),
        (format!("label,{pixel}"), first),
        (format!("Ziffer,{pixel}"), first),
        (format!("# label,{pixel}"), first),
        (format!("label,{numbered}"), first),
        (
            format!("label,{pixel}\nclass{}", ",grey".repeat(784)),
            first,
        ),
        (
            "% ARFF\n@attribute class {0,1,2,3,4,5,6,7,8,9}\n@data".into(),
            last,
        ),
        (format!("{numbered},784"), first),
        (format!("0,{numbered}"), first),
        (format!("{},V785", names("V", 1)), last),
        (
            format!("\"{}\",\"class\"", names("pixel", 1).replace(',', "\",\"")),
            last,
        ),
        (format!(",label,{pixel}"), index_first),
        (format!("label,{pixel}"), index_first),
        (format!("Unnamed: 0,Label,{numbered}"), index_first),
        (format!(",{numbered},784"), index_last),
        (format!("id,{pixel},target"), index_last),
        (format!("split,{pixel},y,file"), |row, label, pixels| {
            format!("train,{pixels},{label},{row}.png")
        }),
        (String::new(), |_, label, pixels| {
            format!(",,{label},{pixels},,")
        }),
    ];
    for count in [1, 2, 30] {
        let set = digits(count);
        for (at, (header, line)) in layouts.iter().enumerate() {
            let loaded = load_file(
                format!("{header}\n{}", lines(&set, line)),
                &LoadOptions::new(),
            );
            assert_eq!(
                loaded
                    .map(|(set, _)| set)
                    .map_err(|error| error.to_string()),
                Ok(set.clone()),
                "{at}"
            );
        }
    }
}

#[test]
fn every_dialect_gives_the_same_digits() {
    let set = digits(12);
    let headless = lines(&set, |_, label, pixels| format!("{label},{pixels}"));
    for plain in [kaggle_csv(&set), headless] {
        let utf16 = |mark: &str, encode: fn(u16) -> [u8; 2]| {
            let text = format!("{mark}{}", plain.replace(',', "\t").replace('\n', "\r\n"));
            Vec::from_iter(text.encode_utf16().flat_map(encode))
        };
        let texts = [
            plain.trim_end().into(),
            plain.replace(',', ";"),
            plain.replace(',', "|"),
            plain.replace(',', ", "),
            plain.replace(',', "   "),
            plain.replace('\n', "\r"),
            plain.replace('\n', "\r\r\n"),
            plain.replace('\n', ",\n\n \n,,,\n"),
            format!("\u{feff}{plain}"),
            format!("sep=;\n{}", plain.replace(',', ";")),
            format!(
                "Digits, exported on 2024-03-01\n2024\n\"Two\nlines\",,,\n\n{plain}End of report\n"
            ),
            format!(
                "\"{}\"",
                plain
                    .trim_end()
                    .replace(',', "\",\"")
                    .replace('\n', "\"\n\"")
            ),
        ];
        let binaries = [
            utf16("\u{feff}", u16::to_le_bytes),
            utf16("\u{feff}", u16::to_be_bytes),
            utf16("", u16::to_le_bytes),
            gzip(plain.clone().into(), 2),
            zip(
                &[
                    ("train.csv", plain.clone().into()),
                    ("__MACOSX/._train.csv", vec![0; 9]),
                ],
                true,
            ),
        ];
        for (at, table) in texts
            .map(String::into_bytes)
            .into_iter()
            .chain(binaries)
            .enumerate()
        {
            assert_eq!(load(table), set, "{at}");
        }
    }
}

#[test]
fn every_spelling_of_numbers_gives_the_same_digits() {
    let set = digits(12);
    type Spell = fn(f64) -> String;
    let spellings: [(&str, Spell, Spell); 6] = [
        (
            ",",
            |label| format!("{label:.1}"),
            |pixel| format!("{pixel:.1}"),
        ),
        (
            ",",
            |label| format!("b'{label}'"),
            |pixel| format!("{}", pixel / 255.0),
        ),
        (
            " ",
            |label| format!("{label:.18e}"),
            |pixel| format!("{:.18e}", pixel / 255.0),
        ),
        (
            ";",
            |label| format!("{label},00"),
            |pixel| format!("{:.4}", pixel / 255.0).replace('.', ","),
        ),
        (
            ",",
            |label| format!("'{label}'"),
            |pixel| format!("\"{}\"", pixel / 255.0).replace('.', ","),
        ),
        (
            "\t",
            |label| format!("0{label}"),
            |pixel| format!("{pixel:E}"),
        ),
    ];
    for (at, (separator, spell_label, spell)) in spellings.into_iter().enumerate() {
        let table = lines(&set, |_, label, pixels| {
            [
                respelled(&pixels, separator, spell),
                spell_label(label.into()),
            ]
            .join(separator)
        });
        assert_eq!(load(table), set, "{at}");
    }
}

#[test]
fn the_whole_table_decides_its_range() {
    let table = |last_row| {
        format!(
            "label,p1,p2,p3,p4\n{}1,{last_row}\n",
            "0,0,1,1,0\n".repeat(50)
        )
    };
    assert_eq!(load(table("0,200,1,0")).image(0).unwrap(), [0, 1, 1, 0]);
    assert_eq!(load(table("0,0.2,1,0")).image(0).unwrap(), [0, 255, 255, 0]);
    let options = LoadOptions::new().pixel_range(-1.0, 4.0);
    let (set, _) = load_file(table("-1,4,2,0"), &options).unwrap();
    assert_eq!(set.image(50).unwrap(), [0, 255, 153, 51]);
}

#[test]
fn a_table_sorted_by_class_is_read_on_until_its_label_shows() {
    let rows = |line: &str| line.repeat(1500);
    let table = rows("0,0,90,0,0,90,0,0,0,0\n") + &rows("0,0,90,0,0,90,0,0,0,1\n");
    assert_eq!(load(table).labels()[1499..1501], [0, 1]);
}

#[test]
fn joined_tables_repeat_their_header() {
    let (set, notes) = load_file(kaggle_csv(&digits(3)).repeat(2), &LoadOptions::new()).unwrap();
    assert_eq!(set, digits(3).subset(&[0, 1, 2, 0, 1, 2]).unwrap());
    assert_mentions(notes, &["repeated header on line 5"]);
}

#[test]
fn what_is_inferred_or_skipped_is_noted() {
    let rows = lines(&digits(4), |row, label, pixels| {
        format!(
            "{row},{},{label}",
            respelled(&pixels, ",", |pixel| (pixel / 255.0).to_string())
        )
    });
    let (_, notes) =
        load_file(format!("My digits\n\n{rows}The end\n"), &LoadOptions::new()).unwrap();
    let parts = [
        "title on line 1",
        "28×28",
        "labels in column 786",
        "ignoring column 1",
        "1 is taken as 255",
        "remark on line 7",
    ];
    assert_mentions(notes, &parts);
}

#[test]
fn a_row_of_784_values_has_no_label() {
    let set = digits(15);
    let plain = lines(&set, |_, _, pixels| pixels);
    let indexed = lines(&set, |row, _, pixels| format!("{row},{pixels}"));
    for table in [
        format!("{}\n{plain}", names("pixel", 0)),
        format!("{}\n{plain}", names("", 0)),
        format!(",{}\n{indexed}", names("", 0)),
        plain,
        indexed,
    ] {
        let dir = folder(&[("test.csv", table.into())]);
        let mut source = DataSource::open(dir.path().join("test.csv")).unwrap();
        assert_eq!(source.load_images().unwrap(), set.clone().into());
        assert_mentions(
            source.load(Split::Test).unwrap_err(),
            &["test.csv", "label"],
        );
    }
}

#[test]
fn names_are_numbered_in_sorted_order() {
    let table =
        b"p1;p2;p3;p4;class\n0;0;0;99;zebra\n0;0;0;99;\"a;b\"\n0;0;0;99;caf\xe9\n0;0;0;99; zebra\n";
    let set = load(table);
    assert_eq!(set.class_names(), ["a;b", "café", "zebra"]);
    assert_eq!(set.labels(), [2, 0, 1, 2]);
}

#[test]
fn shapes_come_from_the_width_the_header_or_the_options() {
    let row = |len| format!("3{}\n", ",200".repeat(len));
    assert_eq!(load(row(64)).image_shape(), [1, 8, 8]);
    assert_eq!(load(row(3072)).image_shape(), [3, 32, 32]);
    assert_eq!(
        load(format!("label,1x1,1x2,1x3,2x1,2x2,2x3\n{}", row(6))).image_shape(),
        [1, 2, 3]
    );
    let options = LoadOptions::new()
        .image_shape([1, 2, 3])
        .transpose(true)
        .label_column(LabelColumn::Last);
    let (set, _) = load_file("10,20,30,40,50,60,1\n", &options).unwrap();
    assert_eq!(
        set,
        ImageDataset::new(vec![10, 40, 20, 50, 30, 60], [1, 3, 2], vec![1]).unwrap()
    );
}

#[test]
fn pixels_follow_the_numbers_in_their_names() {
    for header in ["px10,px11,y,px8,px9", "2x1,2x2,y,1x1,1x2"] {
        let set = load(format!("{header}\n70,80,1,50,60\n"));
        assert_eq!(set.image(0).unwrap(), [50, 60, 70, 80]);
    }
}

#[test]
fn an_unnamed_first_column_that_repeats_is_the_labels() {
    let rows = lines(&digits(30), |_, label, pixels| format!("{label},{pixels}"));
    assert_eq!(load(format!(",{}\n{rows}", names("", 0))), digits(30));
}
