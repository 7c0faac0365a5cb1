//! `export`: the file gives the probabilities of `predict`.

use std::fs;

use tl_data::{ImageDataset, Split};
use tl_nn::prelude::*;
use tl_onnx::Model;

use crate::{Sandbox, numbers, tables};

/// Exports `w`, and compares its answers for `input` with those of `predict` for `file`.
fn export_and_compare(sandbox: &Sandbox, file: &str, name: &str, input: &Tensor) -> Model {
    sandbox.run("export --load w --output w.onnx", 0);
    let model = Model::load(sandbox.path("w.onnx")).unwrap();
    let outputs = model.run(&[(name, input)]).unwrap();
    let (best, labels) = outputs[0].max(-1).unwrap();
    let events = sandbox.events(&format!("predict --load w {file}"));
    let labels = labels
        .to_dtype(DType::F64)
        .unwrap()
        .to_vec::<f64>()
        .unwrap();
    assert_eq!(labels, numbers(&events, "prediction", "label"));
    let expected = numbers(&events, "prediction", "probability");
    for (ours, expected) in best.to_vec::<f32>().unwrap().into_iter().zip(expected) {
        assert!(
            (f64::from(ours) - expected).abs() < 1e-4,
            "{ours} {expected}"
        );
    }
    model
}

#[test]
fn images_go_in_from_0_to_1_whatever_the_scaling() {
    let sandbox = Sandbox::new();
    for row in 0..24 {
        let (paper, class) = (40 + row / 2 * 15, row % 2);
        sandbox.write_picture(&format!("paper/{class}/{row}.png"), 6, |x, y| {
            (paper + (x * 7 + y) % 3 + 12 * usize::from([x, y][class] == 2)) as u8
        });
    }
    sandbox.write_table("t.csv", &["ant", "bee", "cat"], 30);
    for (data, options, background, classes) in [
        ("t.csv", "--model best", "[2", r#"["ant","bee","cat"]"#),
        (
            "t.csv",
            "--model mlp --dtype f64",
            "[0]",
            r#"["ant","bee","cat"]"#,
        ),
        ("paper", "", "null", r#"["0","1"]"#),
    ] {
        sandbox.run(
            &format!("--data {data} {options} --epochs 3 --batch-size 8 --save w"),
            0,
        );
        let weights = StateDict::load(sandbox.path("w")).unwrap();
        let scaling = weights.metadata("tl_mnist.scaling").unwrap();
        assert!(scaling.contains(background), "{scaling}");
        let set = ImageDataset::load(sandbox.path(data), Split::Train).unwrap();
        let (images, _) = set
            .batch(&Vec::from_iter(0..set.len()), DType::F32)
            .unwrap();
        let files = (0..set.len())
            .filter_map(|row| set.id(row))
            .collect::<Vec<_>>()
            .join(" ");
        let files = if files.is_empty() { data } else { &files };
        let model = export_and_compare(&sandbox, files, "images", &images);
        assert_eq!(model.metadata_value("class_names"), Some(classes));
    }
    sandbox.run("export --load w --output w", 1);
}

#[test]
fn a_table_goes_in_as_numbers_and_places_of_categories() {
    let sandbox = tables::sandbox();
    sandbox.run(&format!("{} --max-steps 8 --save w", tables::TRAIN), 0);
    let text = "income,age,town\n35000,20,Rome\n70000,,Oslo\n50000,60,Paris\n";
    fs::write(sandbox.path("few.csv"), text).unwrap();
    let values = [35e3, 20.0, 2.0, 70e3, f32::NAN, 1.0, 50e3, 60.0, f32::NAN];
    let values = Tensor::from_slice(&values, [3, 3]).unwrap();
    let model = export_and_compare(&sandbox, "few.csv", "columns", &values);
    let columns: serde_json::Value = model.metadata_value("columns").unwrap().parse().unwrap();
    assert_eq!(
        columns[2],
        serde_json::json!({"name": "town", "categories": ["", "Oslo", "Rome"]})
    );
}

#[test]
fn a_column_that_f32_would_flatten_gets_a_warning() {
    let sandbox = Sandbox::new();
    for (start, warns) in [(1_700_000_000, true), (2_000, false)] {
        let text = format!("a,time,b,label\n1,{start},x,0\n2,{},y,1\n", start + 2);
        fs::write(sandbox.path("t.csv"), text).unwrap();
        sandbox.run("--data t.csv --hold-out 0 --epochs 0 --save w", 0);
        let (_, stderr) = sandbox.run("export --load w --output w.onnx", 0);
        assert_eq!(
            stderr.contains("warning: column \"time\""),
            warns,
            "{stderr}"
        );
    }
}
