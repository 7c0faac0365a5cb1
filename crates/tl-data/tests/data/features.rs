//! Tables of features.

use proptest::prelude::*;
use tl_data::{FeatureEncoder, FeatureTable, LabelColumn, LoadOptions, Result, Rng};

use crate::files::{assert_mentions, folder, gzip, seeded};

const PEOPLE: &str = "\
PersonId,age,town,income,bought
11,20,Oslo,1.5,no
12,40,Rome,,yes
13,20,,3.5,yes
14,40,Oslo,?,no
";

fn open(text: impl AsRef<[u8]>, options: &LoadOptions) -> Result<FeatureTable> {
    let dir = folder(&[("t.csv", text.as_ref().into())]);
    FeatureTable::open_with(dir.path().join("t.csv"), options)
}

fn labelled(name: &str) -> LoadOptions {
    LoadOptions::new().label_column(name.parse().unwrap())
}

fn fitted(text: impl AsRef<[u8]>, options: &LoadOptions) -> Result<(FeatureEncoder, Vec<f64>)> {
    let table = open(text, options)?;
    let encoder = FeatureEncoder::fit(&table)?;
    let inputs = encoder.encode(&encoder.values(&table)?)?.to_vec()?;
    Ok((encoder, inputs))
}

fn later(encoder: &FeatureEncoder, text: &str) -> Result<Vec<f64>> {
    let table = open(
        text,
        &encoder.load_options().label_column(LabelColumn::Absent),
    )?;
    encoder.encode(&encoder.values(&table)?)?.to_vec()
}

#[test]
fn numbers_are_scaled_and_categories_and_gaps_are_marked() {
    let table = open(PEOPLE, &labelled("Bought")).unwrap();
    assert_eq!(table.labels(), [0, 1, 1, 0]);
    assert_eq!(table.class_names(), ["no", "yes"]);
    assert_eq!(
        (table.id_column(), table.id(2), table.line(2)),
        (Some("PersonId"), Some("13"), Some(4))
    );
    let (encoder, inputs) = fitted(PEOPLE, &labelled("bought")).unwrap();
    let expected = [
        [-1.0, 0.0, 1.0, 0.0, -1.0, 0.0],
        [1.0, 0.0, 0.0, 1.0, 0.0, 1.0],
        [-1.0, 1.0, 0.0, 0.0, 1.0, 0.0],
        [1.0, 0.0, 1.0, 0.0, 0.0, 1.0],
    ];
    assert_eq!(inputs, expected.as_flattened());
    let line = "features label=bought id=PersonId number=age,30,10 category=town,,Oslo,Rome number=income,2.5,1,missing";
    assert_eq!(encoder.to_string(), line);
    assert_eq!(line.parse::<FeatureEncoder>().unwrap(), encoder);
    for damaged in [
        "features",
        "features number=a,1,0",
        "features category=a,z,b",
        "resize 1x2x2",
    ] {
        assert!(damaged.parse::<FeatureEncoder>().is_err(), "{damaged}");
    }
}

#[test]
fn only_the_training_rows_are_measured() {
    let table = open(
        "x,c,label\n1,a,-1\n3,b,10\n100,z,9.0\n",
        &LoadOptions::new(),
    )
    .unwrap();
    assert_eq!(table.class_names(), ["-1", "9", "10"]);
    let encoder = FeatureEncoder::fit(&table.subset(&[0, 1]).unwrap()).unwrap();
    let test = table.subset(&[2]).unwrap();
    let inputs = encoder.encode(&encoder.values(&test).unwrap()).unwrap();
    assert_eq!(inputs.to_vec::<f64>().unwrap(), [98.0, 0.0, 0.0]);
    assert_mentions(encoder.notes(&test).concat(), &["doesn't know", "\"z\""]);
    let (rest, held) = table.hold_out(0.3, &mut Rng::new(0)).unwrap();
    assert_eq!((rest.len(), held.len()), (2, 1));
    assert_eq!(
        held.labels()[0],
        [0, 2, 1][held.line(0).unwrap() as usize - 2]
    );
}

#[test]
fn later_tables_are_matched_by_name() {
    let (encoder, _) = fitted(PEOPLE, &labelled("bought")).unwrap();
    let inputs = later(&encoder, "note;Income;town;age\nhi, you;4,5;ROME;NA\n").unwrap();
    assert_eq!(inputs, [0.0, 0.0, 0.0, 1.0, 2.0, 0.0]);
    assert_mentions(
        later(&encoder, "age,town\n1,a\n").unwrap_err(),
        &["no column named \"income\""],
    );
    let error = later(&encoder, "age,town,income\nold,Oslo,1\n").unwrap_err();
    assert_mentions(error, &["line 2, column \"age\" is \"old\""]);

    let (encoder, _) = fitted("a,1,5\nb,3,9\n", &labelled("first").header(false)).unwrap();
    assert_eq!(later(&encoder, "3,5\n").unwrap(), [1.0, -1.0]);
    assert_eq!(later(&encoder, "b,3,5\n").unwrap(), [1.0, -1.0]);
    assert_mentions(later(&encoder, "1,2,3,4\n").unwrap_err(), &["4 cells"]);
}

#[test]
fn the_same_table_saved_by_other_programs_gives_the_same_inputs() {
    let utf16 = PEOPLE.encode_utf16().flat_map(u16::to_le_bytes);
    let forms: [Vec<u8>; 8] = [
        PEOPLE
            .replace(',', ";")
            .replace('.', ",")
            .replace('\n', "\r\n")
            .into(),
        PEOPLE.replace(',', "\t").replace('\n', "\r").into(),
        PEOPLE.replace(',', " , ").into(),
        format!("\u{feff}Sales, by person\n\n{PEOPLE},,,,\n# the end\n").into(),
        PEOPLE.replace('\n', ",\n").into(),
        // R's row names.
        PEOPLE.replace("\n1", "\n\"r\",1").into(),
        [0xff, 0xfe].into_iter().chain(utf16).collect(),
        gzip(PEOPLE.into(), 1),
    ];
    let options = labelled("bought");
    for (case, form) in forms.iter().enumerate() {
        assert_eq!(
            fitted(form, &options).unwrap(),
            fitted(PEOPLE, &options).unwrap(),
            "{case}"
        );
    }
}

#[test]
fn ids_free_text_and_constants_are_left_out_and_options_overrule() {
    let rows = (0..50).map(|at| format!("{at},{},person {at},1,{},{}\n", at % 5, at % 3, at % 2));
    let text = format!(
        ",store_id,name,same,zone,target\n{}",
        String::from_iter(rows)
    );
    let (encoder, _) = fitted(&text, &LoadOptions::new()).unwrap();
    assert_eq!(encoder.columns(), ["store_id", "zone"]);
    let notes = encoder.notes(&open(&text, &LoadOptions::new()).unwrap());
    assert_mentions(&notes[0], &["not using \"name\" and \"same\""]);
    let options = LoadOptions::new()
        .categorical(["zone"])
        .ignore_columns(["store_id"]);
    assert_eq!(fitted(&text, &options).unwrap().0.width(), 3);
}

#[test]
fn a_first_column_is_known_as_ids_by_its_values() {
    let roles = |header: &str, first: fn(usize) -> String, options: &LoadOptions| {
        let rows = (0..30).map(|at| format!("{},{},{},{}\n", first(at), at * 7, at % 4, at / 15));
        let table = open(
            format!("{header},x,label\n{}", String::from_iter(rows)),
            options,
        )
        .unwrap();
        let columns = FeatureEncoder::fit(&table).unwrap().columns().join(" ");
        format!("{}: {columns}", table.id_column().unwrap_or("none"))
    };
    let (counting, even) = (|at| format!("{}", at + 5), |at| format!("{}", 2 * at));
    let plain = LoadOptions::new();
    assert_eq!(roles("No,a", counting, &plain), "No: a x");
    assert_eq!(roles("No,RowId", counting, &plain), "RowId: x");
    assert_eq!(roles("userid,a", even, &plain), "userid: a x");
    assert_eq!(roles("age,a", even, &plain), "none: age a x");
    assert_eq!(
        roles("acid,a", |at| format!("{at}.5"), &plain),
        "none: acid a x"
    );
    assert_eq!(
        roles("day,a", counting, &plain.index_column(false)),
        "none: day a x"
    );
}

#[test]
fn quoted_text_may_span_lines_but_an_open_quote_loses_no_row() {
    let prose = "\"Well,\r\n\"\"so\"\",".to_owned() + &" and so,".repeat(20_000) + "\"";
    let text = format!("a,text,y\n1,{prose},0\n2,5\" wide,1\n3,\"Al\" B,1\n");
    let table = open(text, &labelled("y")).unwrap();
    assert_eq!((table.labels(), table.line(1)), (&[0, 1, 1][..], Some(4)));
    for text in [
        "a,name,y\n1,\"Al,0\n2,\"Bo\",1\n3,Cy,1\n",
        "a,name,y\n1,\"Al,0\n2,\"Bo,1\n3,Cy,1\n",
        "y,a,name\n0,1,\"Al\n1,2,Bo\n",
        "y,a,name\n0,1,\"Al\n1,2,Bo",
    ] {
        let error = open(text, &labelled("y")).unwrap_err();
        assert_mentions(error, &["line 2 opens a quote"]);
    }
}

#[test]
fn dashes_under_the_header_are_no_sample() {
    let (encoder, _) = fitted(PEOPLE, &labelled("bought")).unwrap();
    let rows = |text| {
        later(&encoder, &format!("age,town,income\n{text}"))
            .unwrap()
            .len()
            / encoder.width()
    };
    assert_eq!(rows("-,,-\n20,Oslo,1\n"), 1);
    assert_eq!(rows("---,----,------\n20,Oslo,1\n"), 1);
    assert_eq!(rows("20,Oslo,1\n-,,-\n"), 2);
}

#[test]
fn a_feature_cannot_become_the_label() {
    let (encoder, _) = fitted(PEOPLE, &labelled("bought")).unwrap();
    let options = encoder.load_options().label_column("age".parse().unwrap());
    assert_mentions(
        open(PEOPLE, &options).unwrap_err(),
        &["\"age\" was a feature"],
    );
}

#[test]
fn labels_that_differ_only_in_case_are_noted() {
    let notes = |text| open(text, &labelled("y")).unwrap().notes().concat();
    assert_mentions(notes("a,y\n1,Yes\n2,no\n3,yes\n"), &["\"Yes\" and \"yes\""]);
    assert_eq!(notes("a,y\n1,B\n2,b\n"), "");
}

#[test]
fn a_lone_spelling_is_merged_or_noted() {
    let rows = "male,0\nfemale,1\n".repeat(15);
    let table = open(
        format!("sex,label\n{rows}Male,0\nmale.,7\n"),
        &LoadOptions::new(),
    )
    .unwrap();
    assert_mentions(&table.notes()[0], &["\"7\" on line 33"]);
    let encoder = FeatureEncoder::fit(&table).unwrap();
    assert_eq!(encoder.categories(0).unwrap(), ["female", "male"]);
    assert_mentions(&encoder.notes(&table)[1], &["\"male.\"", "in 1 of 32 rows"]);
}

#[test]
fn doubtful_tables_are_refused_with_the_place_and_the_option() {
    let cases: [(&str, &str, &[&str]); 14] = [
        (
            "a,y\n1,0\n2,1\n3 kg,0\n",
            "y",
            &["line 4", "\"3 kg\"", "categorical"],
        ),
        ("a,y\n$1,0\n$2,1\n", "y", &["line 2", "plain number"]),
        ("a,y\n987,0\n\"1,234\",1\n", "y", &["line 3", "thousands"]),
        (
            "a;b;y\n987;0,5;0\n1.234;1,5;1\n",
            "y",
            &["line 3", "thousands"],
        ),
        ("a,y\n1e300,0\n-1e300,1\n", "y", &["too large"]),
        ("a,y\n1,0\n2,\n", "y", &["line 3", "needs a label"]),
        ("a,y\n1,0.5\n2,1\n", "y", &["line 2", "whole numbers"]),
        ("a,b,y\n1,2,0\n2,1\n", "y", &["line 3 has 2 cells"]),
        ("a,a,y\n1,2,0\n", "y", &["two columns \"a\""]),
        ("a,y\n1,0\n2,1\n", "z", &["\"z\"", "it has \"a\" and \"y\""]),
        ("1,2,0\n3,4,1\n", "last", &["line 1", "header"]),
        ("x,s,p\nb,y,p\n", "last", &["line 1", "header"]),
        (
            "id,a,y\n1,1,1\n2,2,1\nTotal,3,2\n",
            "y",
            &["line 4", "totals"],
        ),
        ("a,y\n1,0\n1,1\n", "y", &["no column"]),
    ];
    for (text, label, parts) in cases {
        assert_mentions(fitted(text, &labelled(label)).unwrap_err(), parts);
    }
    assert_mentions(
        open(PEOPLE, &LoadOptions::new()).unwrap_err(),
        &["label_column", "\"bought\""],
    );
}

#[test]
fn pixels_stay_pixels_even_with_a_fault() {
    let pixels = String::from_iter((0..16).map(|at| format!(",pixel{at}")));
    let row = ",200".repeat(16);
    for (text, expected) in [
        (PEOPLE.to_owned(), true),
        (
            "colour,shape,class\nred,round,a\nblue,flat,b\n".into(),
            true,
        ),
        (format!("label{pixels}\n1{row}\n0{row}\n"), false),
        (
            format!("label{pixels},pixel16\n1{row},0\n0{row},0\n"),
            false,
        ),
        (format!("1{}\n", ",7".repeat(320)), false),
    ] {
        let dir = folder(&[("t.csv", text.clone().into())]);
        let path = dir.path().join("t.csv");
        assert_eq!(
            FeatureTable::is_feature_table(path, &LoadOptions::new()),
            expected,
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn a_damaged_table_gives_finite_inputs_or_an_error(
        edits in prop::collection::vec((0..PEOPLE.len(), prop::sample::select(b",;\n\"e9.- \xff#".to_vec())), 1..6),
        header: bool,
    ) {
        let mut text = Vec::from(PEOPLE);
        edits.into_iter().for_each(|(at, byte)| text[at] = byte);
        if let Ok((encoder, inputs)) = fitted(text, &labelled("last").header(header)) {
            prop_assert!(inputs.iter().all(|input| input.is_finite()));
            prop_assert_eq!(encoder.to_string().parse::<FeatureEncoder>().unwrap(), encoder);
        }
    }
}
