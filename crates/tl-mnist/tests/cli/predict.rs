//! `predict`, on pictures and tables.

use std::fs;

use serde_json::{Value, json};
use tl_data::{ImageDataset, Split};

use crate::{Sandbox, numbers};

impl Sandbox {
    pub fn write_picture(&self, name: &str, side: usize, grey: impl Fn(usize, usize) -> u8) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let encoder = png::Encoder::new(fs::File::create(path).unwrap(), side as u32, side as u32);
        let samples = Vec::from_iter((0..side * side).map(|at| grey(at % side, at / side)));
        (encoder.write_header().unwrap().write_image_data(&samples)).unwrap();
    }

    fn write_rows(&self, name: &str, rows: impl IntoIterator<Item = Vec<u8>>) {
        let line = |row: Vec<u8>| Vec::from_iter(row.iter().map(u8::to_string)).join(",") + "\n";
        fs::write(
            self.path(name),
            String::from_iter(rows.into_iter().map(line)),
        )
        .unwrap();
    }
}

fn answers(events: &[Value]) -> [Vec<f64>; 2] {
    ["label", "probability"].map(|field| numbers(events, "prediction", field))
}

#[test]
fn peoples_pictures_are_read_and_bad_ones_stop_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run("--epochs 2 --save w", 0);
    let set = ImageDataset::mnist_sample(Split::Test);
    for row in 0..40 {
        let digit = set.image(row).unwrap();
        sandbox.write_picture(&format!("mine/{row}.png"), 120, |x, y| {
            let [x, y] = [x.saturating_sub(row), y].map(|at| (at / 3).min(27));
            210 - digit[28 * y + x] / 2
        });
    }
    let [labels, _] = answers(&sandbox.events("predict --load w mine"));
    let pairs = labels.iter().zip(set.labels());
    let right = pairs.filter(|&(&guess, &label)| guess == f64::from(label));
    assert!(labels.len() == 40 && right.count() >= 36, "{labels:?}");

    sandbox.write_picture("blank.png", 50, |_, _| 255);
    fs::write(sandbox.path("cut.png"), &sandbox.read("mine/0.png")[..99]).unwrap();
    fs::write(sandbox.path("page.jpg"), "<html>").unwrap();
    let line = "predict --load w cut.png blank.png gone.png page.jpg mine/0.png";
    let (stdout, stderr) = sandbox.run(line, 1);
    let start = format!("blank.png: blank\nmine/0.png: {} (", labels[0]);
    assert!(
        stdout.starts_with(&start) && stdout.ends_with("%)\n"),
        "{stdout}"
    );
    let errors = Vec::from_iter(stderr.lines());
    assert_eq!(
        errors[0],
        "error: cannot read cut.png: the PNG data is cut short"
    );
    assert!(errors[1].starts_with("error: cannot read gone.png: "));
    assert!(errors[2].ends_with("page.jpg: it is neither a PNG nor a JPEG picture"));
    assert_eq!(errors[3..], ["error: 3 of 5 files could not be read"]);
    let blank = json!({
        "event": "prediction", "file": "blank.png", "label": null, "class": null, "probability": null
    });
    assert_eq!(sandbox.events("predict --load w blank.png"), [blank]);
}

#[test]
fn rows_get_the_answers_of_the_same_pictures_even_if_stored_transposed() {
    let sandbox = Sandbox::new();
    let set = ImageDataset::mnist_sample(Split::Test);
    let digit = |row| set.image(row).unwrap();
    let stored = |row| Vec::from_iter((0..784).map(|at| digit(row)[28 * (at % 28) + at / 28]));
    let labelled = |row: usize| [vec![set.labels()[row] as u8], stored(row)].concat();
    sandbox.write_rows("labelled.csv", (0..70).map(labelled));
    sandbox.write_rows("bare.csv", (0..70).map(stored));
    for row in 0..70 {
        sandbox.write_picture(&format!("upright/{row}.png"), 28, |x, y| {
            digit(row)[28 * y + x]
        });
    }
    sandbox.run("--model mlp --data labelled.csv --transpose --save w", 0);

    let predict = |file| sandbox.events(&format!("predict --load w {file}"));
    let (bare, pictures) = (predict("bare.csv"), predict("upright"));
    assert_eq!(
        numbers(&bare, "prediction", "row"),
        Vec::from_iter((0..70).map(f64::from))
    );
    assert_eq!(pictures[0].get("row"), None);
    assert_eq!(answers(&predict("labelled.csv")), answers(&bare));
    let ([labels, chances], [row_labels, row_chances]) = (answers(&pictures), answers(&bare));
    assert_eq!(labels, row_labels);
    assert!(
        chances
            .iter()
            .zip(row_chances)
            .all(|(a, b)| (a - b).abs() < 1e-5)
    );

    sandbox.write_rows("small.csv", [vec![9; 64], vec![200; 64]]);
    let (stdout, stderr) = sandbox.run("predict --load w small.csv bare.csv", 1);
    assert!(
        stderr.contains("small.csv") && stderr.contains("1 of 2 files"),
        "{stderr}"
    );
    assert!(stdout.lines().count() == 70 && stdout.starts_with("bare.csv, row 0: "));
}

#[test]
fn class_names_and_the_size_travel_with_the_weights() {
    let sandbox = Sandbox::new();
    for index in 0..10 {
        let stripe = |at: usize| 250 - 200 * u8::from(at.abs_diff(3 + index % 3) < 2);
        sandbox.write_picture(&format!("shapes/across/{index}.png"), 8, |_, y| stripe(y));
        sandbox.write_picture(&format!("shapes/down/{index}.png"), 8, |x, _| stripe(x));
    }
    sandbox.run("--model mlp --data shapes --epochs 40 --save w", 0);
    sandbox.write_picture("large.png", 80, |x, _| {
        if (30..60).contains(&x) { 50 } else { 250 }
    });
    let events = sandbox.events("predict --load w shapes/across/0.png large.png");
    assert_eq!(answers(&events)[0], [0.0, 1.0]);
    assert_eq!(
        [&events[0]["class"], &events[1]["class"]],
        ["across", "down"]
    );
}
