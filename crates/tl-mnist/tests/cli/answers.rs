//! `predict --output`, and training on everything.

use std::fs;

use crate::{Sandbox, numbers, tables};

fn rows(sandbox: &Sandbox) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader
        .has_headers(false)
        .from_path(sandbox.path("out.csv"))
        .unwrap();
    let cells =
        |record: csv::Result<csv::StringRecord>| record.unwrap().iter().map(String::from).collect();
    reader.into_records().map(cells).collect()
}

#[test]
fn a_table_gives_its_own_ids_and_names_and_all_probabilities() {
    let sandbox = tables::sandbox();
    sandbox.run(&format!("{} --hold-out 0 --save w", tables::TRAIN), 0);
    let events = sandbox.events("predict --load w new.csv --output out.csv --probabilities");
    let (rows, truth) = (
        rows(&sandbox),
        String::from_utf8(sandbox.read("new.csv")).unwrap(),
    );
    assert_eq!(rows[0], ["CustomerId", "bought", "p(no)", "p(yes)"]);
    assert_eq!(rows.len(), 41);
    let printed = numbers(&events, "prediction", "probability");
    for ((row, line), printed) in rows.iter().zip(truth.lines()).skip(1).zip(printed) {
        assert!(
            line.starts_with(&row[0]) && line.ends_with(&row[1]),
            "{line}"
        );
        let [no, yes] = [2, 3].map(|at| row[at].parse::<f64>().unwrap());
        assert!((no + yes - 1.0).abs() < 1e-6 && (no.max(yes) - printed).abs() < 1e-6);
        assert_eq!(yes > no, row[1] == "yes");
    }
}

#[test]
fn images_are_counted_or_named_and_no_name_is_a_formula() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["=1+1", "@a,b"], 40);
    sandbox.run("--data t.csv --batch-size 8 --epochs 8 --save w", 0);
    let (stdout, _) = sandbox.run("predict --load w t.csv --output out.csv", 0);
    assert_eq!(stdout, "Wrote 40 answers to out.csv\n");
    assert_eq!(
        rows(&sandbox)[..3],
        [["ImageId", "Label"], ["1", "'=1+1"], ["2", "'@a,b"]]
    );

    let text = String::from_utf8(sandbox.read("t.csv")).unwrap();
    let lines = ["id", "-7", "-A1;=2"].into_iter().zip(text.lines());
    let text = String::from_iter(lines.map(|(id, line)| format!("{id},{line}\n")));
    fs::write(sandbox.path("ids.csv"), text).unwrap();
    sandbox.run("predict --load w ids.csv --output out.csv", 0);
    assert_eq!(
        rows(&sandbox),
        [["id", "label"], ["-7", "'=1+1"], ["'-A1;'=2", "'@a,b"]]
    );

    for name in ["all/+x/1.png", "all/y/1.png"] {
        sandbox.write_picture(name, 6, |x, _| x as u8);
    }
    let ids = || {
        Vec::from_iter(
            rows(&sandbox)
                .into_iter()
                .map(|row| row[0].replace('\\', "/")),
        )
    };
    sandbox.run("predict --load w all --output out.csv", 0);
    assert_eq!(ids(), ["file", "'+x/1.png", "y/1.png"]);
    sandbox.run(
        "predict --load w all/y absent --output out.csv --output-header name,kind",
        1,
    );
    assert_eq!(ids(), ["name", "1.png"]);

    let before = ["out.csv", "t.csv", "w", "all/y/1.png"].map(|name| sandbox.read(name));
    for line in [
        "absent --output out.csv",
        "t.csv --output t.csv",
        "t.csv --output w",
        "all --output all/y/1.png",
    ] {
        sandbox.run(&format!("predict --load w {line}"), 1);
    }
    assert!(before == ["out.csv", "t.csv", "w", "all/y/1.png"].map(|name| sandbox.read(name)));
}

#[test]
fn a_hold_out_of_zero_trains_on_every_image() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["ant", "bee"], 50);
    let run = "--data t.csv --hold-out 0 --epochs 3 --batch-size 10";
    let events = sandbox.events(&format!("{run} --save whole --report r.html"));
    let counts = ["train", "calibration", "test"]
        .map(|part| numbers(&events, "start", &format!("{part}_samples"))[0]);
    assert_eq!(counts, [50.0, 0.0, 0.0]);
    assert!(events.last().unwrap()["test_accuracy"].is_null());
    sandbox.run(&format!("{run} --max-steps 7 --checkpoint c"), 0);
    let (stdout, _) = sandbox.run("--resume c --save resumed", 0);
    assert!(stdout.starts_with("Trained on all 50 images"), "{stdout}");
    assert!(sandbox.read("resumed") == sandbox.read("whole"));
    // A test split is still tested on.
    assert_eq!(
        sandbox.events("--hold-out 0 --epochs 0")[0]["test_samples"],
        1000
    );
}
