//! Tables of features.

use std::fs;

use tl_nn::prelude::Rng;

use crate::{Sandbox, numbers};

impl Sandbox {
    /// Writes customers who buy if they either have a high income or live in Oslo, but not both.
    pub fn write_customers(&self, name: &str, rows: usize, seed: u64) {
        let (mut text, mut rng) = (
            String::from("CustomerId,income,age,town,bought\n"),
            Rng::new(seed),
        );
        for row in 0..rows {
            let (is_rich, town) = (
                rng.rand() < 0.5,
                ["Oslo", "Rome", ""][rng.randint(3).unwrap()],
            );
            let income = 30_000.0 + 20_000.0 * (rng.rand() + 1.5 * f64::from(is_rich));
            let age = if row % 7 == 0 {
                "NA".into()
            } else {
                format!("{:.0}", 80.0 * rng.rand())
            };
            let bought = if is_rich != (town == "Oslo") {
                "yes"
            } else {
                "no"
            };
            text += &format!("{},{income:.2},{age},{town},{bought}\n", 900 + row);
        }
        fs::write(self.path(name), text).unwrap();
    }
}

pub const TRAIN: &str = "--data t.csv --label-column bought --epochs 15";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_customers("t.csv", 200, 0);
    sandbox.write_customers("new.csv", 40, 1);
    sandbox
}

#[test]
fn a_table_is_learnt_and_its_weights_read_later_tables_by_name() {
    let sandbox = sandbox();
    let events = sandbox.events(&format!("{TRAIN} --save w"));
    assert_eq!(
        (&events[0]["model"], &events[0]["features"]),
        (&"tabular".into(), &3.into())
    );
    assert_eq!(
        numbers(&events, "epoch", "test_accuracy").last(),
        Some(&1.0)
    );
    let scored = sandbox.events("eval --load w --data new.csv");
    assert_eq!(numbers(&scored, "eval", "test_accuracy"), [1.0]);

    let text = String::from_utf8(sandbox.read("new.csv")).unwrap();
    let reversed = text
        .lines()
        .map(|line| Vec::from_iter(line.rsplit(',')).join(";") + "\n");
    fs::write(sandbox.path("reversed.csv"), String::from_iter(reversed)).unwrap();
    assert_eq!(sandbox.events("eval --load w --data reversed.csv"), scored);
}

#[test]
fn a_resumed_run_ends_with_the_same_bits_and_refuses_other_values() {
    let sandbox = sandbox();
    let run = format!("{TRAIN} --categorical age --test-data new.csv");
    sandbox.run(&format!("{run} --save whole"), 0);
    sandbox.run(&format!("{run} --max-steps 9 --checkpoint c"), 0);
    let (_, stderr) = sandbox.run("--resume c --data new.csv", 1);
    assert!(stderr.contains("the data isn't the same"), "{stderr}");
    sandbox.run("--resume c --save resumed --report r.html", 0);
    assert!(sandbox.read("resumed") == sandbox.read("whole"));
}

#[test]
fn tabular_settles_a_table_that_could_be_pixels() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["ant", "bee"], 20);
    assert_eq!(
        sandbox.events("--data t.csv --epochs 0")[0]["model"],
        "fast"
    );
    assert_eq!(
        sandbox.events("--data t.csv --epochs 0 --tabular")[0]["features"],
        36
    );
}

#[cfg(unix)]
#[test]
fn refusals() {
    let sandbox = sandbox();
    sandbox.run("--data t.csv --label-column bought --epochs 0 --save w", 0);
    sandbox.run("--epochs 0 --save digits", 0);
    fs::write(sandbox.path("bare.csv"), "5.1,3.5,a\n4.9,3.0,b\n").unwrap();
    fs::create_dir(sandbox.path("folder")).unwrap();
    let names = Vec::from_iter(('a'..='t').map(String::from)).join(",");
    let text = format!("{names}\n1{0}\n0{0}\n", ",5".repeat(19));
    fs::write(sandbox.path("folder/train.csv"), text).unwrap();
    let lines = [
        "--data t.csv",
        "--data bare.csv --label-column last",
        "--data t.csv --label-column income",
        "--data t.csv --label-column bought --model best",
        "--data t.csv --label-column bought --augment flip",
        "--data t.csv --label-column bought --ignore-columns height",
        "--data t.csv --tabular --transpose",
        "--data typo.csv --ignore-columns age",
        "--data folder --label-column a",
        "eval --load w",
        "eval --load w --data bare.csv",
        "eval --load digits --data t.csv --tabular",
    ];
    insta::assert_snapshot!(crate::messages::errors(&sandbox, &lines));
}
