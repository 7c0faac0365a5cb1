//! Scores for each class, names of classes, and fine-tuning on new ones.

use std::fs;

use serde_json::{Value, json};
use tl_nn::prelude::*;

use crate::{Sandbox, numbers};

#[test]
fn eval_gives_precision_recall_and_the_file_of_each_mistake() {
    let sandbox = Sandbox::new();
    let write = |name: String, class: usize| {
        sandbox.write_picture(&name, 6, |x, y| 255 * u8::from([x, y][class] == 2));
    };
    for row in 0..6 {
        write(format!("p/{}/{row}.png", ["a", "b"][row % 2]), row % 2);
    }
    sandbox.run("--data p --hold-out 0 --save w", 0);
    write("p/a/misfiled.png".into(), 1);
    let events = sandbox.events("eval --load w --data p --per-class --mistakes --report r.html");
    assert_eq!(numbers(&events, "class", "precision"), [1.0, 0.75]);
    assert_eq!(numbers(&events, "class", "recall"), [0.75, 1.0]);
    let [_, _, _, mistake] = &events[..] else {
        panic!("{events:?}")
    };
    assert!(
        mistake["sample"]
            .as_str()
            .unwrap()
            .ends_with("misfiled.png")
    );
    assert_eq!(
        [&mistake["class"], &mistake["predicted"]],
        [&json!("a"), &json!("b")]
    );
    let page = String::from_utf8(sandbox.read("r.html")).unwrap();
    assert!(page.contains("<td>a</td><td>100.0%</td><td>75.0%</td>"));
    assert!(page.contains("misfiled.png</td><td>a</td><td>b</td>"));
    for taken in ["w", "p/a/0.png"] {
        sandbox.run(&format!("eval --load w --data p --report {taken}"), 1);
    }
}

#[test]
fn a_held_out_mistake_is_named_by_its_row_among_all() {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["ant", "bee", "cat"], 60);
    sandbox.run("--data t.csv --epochs 0 --report r.html", 0);
    let page = String::from_utf8(sandbox.read("r.html")).unwrap();
    let listed = Vec::from_iter(page.split("<td>row ").skip(1));
    assert!(listed.len() > 3);
    for entry in listed {
        let (row, rest) = entry.split_once("</td><td>").unwrap();
        assert!(rest.starts_with(["ant", "bee", "cat"][row.parse::<usize>().unwrap() % 3]));
    }
}

#[test]
fn new_classes_replace_the_last_layer_and_keep_what_is_known() {
    let sandbox = Sandbox::new();
    sandbox.write_table("old.csv", &["ant", "cat"], 40);
    sandbox.write_table("new.csv", &["bee", "cat", "dog"], 60);
    sandbox.run("--data old.csv --epochs 5 --save w", 0);
    let (_, stderr) = sandbox.run("--load w --data new.csv", 1);
    assert!(stderr.contains("--new-classes"), "{stderr}");

    let tune = "--load w --data new.csv --new-classes --batch-size 8";
    sandbox.run(&format!("{tune} --epochs 0 --save start"), 0);
    let [old, new] = ["w", "start"].map(|name| StateDict::load(sandbox.path(name)).unwrap());
    let values = |file: &StateDict, name| file.get(name).unwrap().to_vec::<f32>().unwrap();
    assert_eq!(values(&new, "fc1.weight"), values(&old, "fc1.weight"));
    assert_eq!(
        values(&new, "fc2.bias"),
        [0.0, values(&old, "fc2.bias")[1], 0.0]
    );

    let events = sandbox.events(&format!("{tune} --epochs 8 --save whole"));
    assert_eq!(
        numbers(&events, "epoch", "test_accuracy").last(),
        Some(&1.0)
    );
    sandbox.run(
        &format!("{tune} --epochs 8 --max-steps 9 --checkpoint c"),
        0,
    );
    sandbox.run("--resume c --save resumed", 0);
    assert!(sandbox.read("resumed") == sandbox.read("whole"));
}

#[test]
fn tuning_digits_on_pictures_names_the_file_and_the_way_to_keep_photos() {
    let sandbox = Sandbox::new();
    sandbox.run("--epochs 0 --save w", 0);
    for name in ["all/cat/1.png", "all/dog/1.png"] {
        sandbox.write_picture(name, 40, |x, _| if x / 4 == 5 { 0 } else { 255 });
    }
    let tune = "--load w --data all --hold-out 0 --epochs 0";
    let (_, stderr) = sandbox.run(tune, 1);
    assert!(
        stderr.contains("give --redraw=no") && stderr.contains("1.png of"),
        "{stderr}"
    );
    let (_, stderr) = sandbox.run(&format!("{tune} --new-classes --redraw=no"), 0);
    assert!(!stderr.contains("Redrawing"), "{stderr}");
}

/// The labels are those of Fashion-MNIST's test split, by Zalando SE, under the MIT licence.
#[test]
fn fashion_is_known_by_its_labels_and_still_suits_numbered_weights() {
    let sandbox = Sandbox::new();
    sandbox.write_set("numbered", 2, &Vec::from_iter(0..10));
    let mut images = [
        [0, 0, 8, 3],
        10_000u32.to_be_bytes(),
        [0, 0, 0, 2],
        [0, 0, 0, 2],
    ]
    .concat();
    images.resize(16 + 40_000, 0);
    fs::write(sandbox.path("f-images-idx3-ubyte"), images).unwrap();
    let labels = include_bytes!("../fixtures/fashion-labels-idx1-ubyte.gz");
    fs::write(sandbox.path("f-labels-idx1-ubyte.gz"), labels).unwrap();
    for (data, last) in [("f-images-idx3-ubyte", "Ankle boot"), ("numbered", "9")] {
        sandbox.run(&format!("--data {data} --model mlp --epochs 0 --save w"), 0);
        let events = sandbox.events("eval --load w --data f-images-idx3-ubyte --per-class");
        assert_eq!(events.last().unwrap()["class"], Value::from(last));
    }
}
