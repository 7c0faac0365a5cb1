//! Models that follow the data, and weights that remember it.

use std::fs;

use serde_json::json;
use tl_nn::prelude::*;

use crate::{Sandbox, numbers};

fn accuracy(sandbox: &Sandbox, line: &str) -> f64 {
    numbers(&sandbox.events(line), "eval", "test_accuracy")[0]
}

#[test]
fn the_size_and_the_classes_come_from_the_data() {
    let sandbox = Sandbox::new();
    // Digits that lack some labels keep MNIST's ten outputs.
    for (side, labels, classes) in [
        (28, [0, 3], 10),
        (28, [1, 26], 27),
        (32, [0, 2], 3),
        (2, [0, 1], 2),
    ] {
        sandbox.write_set("set", side, &labels);
        let start = &sandbox.events("--data set --max-steps 1 --save w")[0];
        assert_eq!(
            [&start["image_shape"], &start["classes"]],
            [&json!([1, side, side]), &json!(classes)]
        );
        let weights = StateDict::load(sandbox.path("w")).unwrap();
        assert_eq!(weights.get("fc2.bias").unwrap().shape(), [classes]);
        sandbox.run("eval --load w --data set", 0);
    }
}

#[test]
fn without_a_test_split_a_seeded_share_is_held_out() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["0", "1", "2"], 50);
    let (_, stderr) = sandbox.run("--data t.csv --epochs 0 --save w", 0);
    assert!(
        stderr.contains("10 of the 50 images are held out"),
        "{stderr}"
    );
    let loss = |options: &str| {
        let events = sandbox.events(&format!("--data t.csv --epochs 0 --load w {options}"));
        numbers(&events, "eval", "test_loss")
    };
    assert_eq!(loss("--seed 1"), loss("--seed 1"));
    assert_ne!(loss("--seed 1"), loss("--seed 2"));
    assert_eq!(
        sandbox.events("--epochs 0 --hold-out 0.25")[0]["train_samples"],
        3000
    );
    assert_eq!(
        sandbox.events("eval --load w --data t.csv")[0]["test_samples"],
        50
    );
}

#[test]
fn classes_are_matched_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write_table("all.csv", &["ant", "bee", "cat"], 60);
    sandbox.write_table("some.csv", &["cat", "bee"], 10);
    let events = sandbox.events("--data all.csv --test-data some.csv --batch-size 8 --save w");
    assert_eq!(
        numbers(&events, "epoch", "test_accuracy").last(),
        Some(&1.0)
    );
    assert_eq!(accuracy(&sandbox, "eval --load w --data some.csv"), 1.0);
    assert_eq!(
        accuracy(&sandbox, "--load w --data some.csv --epochs 1"),
        1.0
    );
}

#[test]
fn the_transposition_is_saved_with_the_weights() {
    let sandbox = Sandbox::new();
    // Transposing moves each class's bright pixel to the other's place.
    sandbox.write_table("t.csv", &["m", "r"], 60);
    sandbox.run(
        "--data t.csv --model mlp --epochs 20 --batch-size 8 --transpose --save w",
        0,
    );
    sandbox.run("--data t.csv --load w --save tuned", 0);
    for weights in ["w", "tuned"] {
        let line = format!("eval --data t.csv --load {weights}");
        assert_eq!(accuracy(&sandbox, &line), 1.0);
        assert!(sandbox.run(&line, 0).1.starts_with("Transposing"));
        assert_eq!(accuracy(&sandbox, &format!("{line} --transpose=no")), 0.0);
    }
}

#[test]
fn weights_from_another_program_take_what_they_lack_from_the_data() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["ant", "bee", "cat"], 60);
    for options in [
        "--model lenet",
        "--model mlp --image-shape 4x9",
        "--model cnn --image-shape 3x3x4",
    ] {
        sandbox.run(&format!("--data t.csv {options} --max-steps 1 --save w"), 0);
        let bare = StateDict::load(sandbox.path("w")).unwrap().strip_prefix("");
        bare.save(sandbox.path("bare")).unwrap();
        let eval =
            |weights| sandbox.events(&format!("eval --data t.csv {options} --load {weights}"));
        assert_eq!(eval("bare"), eval("w"));
    }
}

#[cfg(unix)]
#[test]
fn refusals() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["ant", "bee"], 10);
    sandbox.write_table("other.csv", &["ant", "cow"], 10);
    sandbox.write_table("one.csv", &["ant"], 1);
    fs::write(
        sandbox.path("oblong.csv"),
        "label,a,b,c,d,e,f\n0,1,2,3,4,5,6\n1,6,5,4,3,2,1\n",
    )
    .unwrap();
    let long_row = ",9".repeat(513 * 512);
    fs::write(
        sandbox.path("huge.csv"),
        format!("0{long_row}\n1{long_row}\n"),
    )
    .unwrap();
    sandbox.run("--data t.csv --epochs 0 --save w", 0);
    let lines = [
        "--data t.csv --test-data other.csv",
        "eval --load w --data other.csv",
        "eval --load w",
        "--data one.csv",
        "--data oblong.csv --tabular=no",
        "--data huge.csv --image-shape 513x512 --label-column first",
    ];
    insta::assert_snapshot!(crate::messages::errors(&sandbox, &lines));
}
