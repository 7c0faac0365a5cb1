//! The program `tl-onnx`.

use std::fs;
use std::path::Path;
use std::process::Command;

use tl_nn::StateDict;

use crate::cases::fixtures;
use crate::support::{Graph, list, values};

/// The exit status, and what was printed.
fn run(folder: &Path, line: &str) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_tl-onnx"))
        .current_dir(folder)
        .args(line.split(' '))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn info_describes_a_model() {
    let folder = fixtures()
        .into_iter()
        .find(|path| path.ends_with("sklearn_binary"))
        .unwrap();
    let (status, text) = run(&folder, "info model.onnx");
    assert_eq!(status, 0);
    insta::assert_snapshot!(text);
}

#[test]
fn run_shows_saves_times_and_refuses() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut inputs) = (folder.path(), StateDict::new());
    fs::write(folder.join("neg.onnx"), Graph::new("y = Neg x").bytes()).unwrap();
    fs::write(folder.join("det.onnx"), Graph::new("y = Det x").bytes()).unwrap();
    inputs.insert("x", list(&[1f32, -2.0]));
    inputs.save(folder.join("in.safetensors")).unwrap();

    let (status, text) = run(folder, "run neg.onnx --inputs in.safetensors");
    assert!(
        status == 0 && text.starts_with("y: ") && text.contains("-1."),
        "{text}"
    );
    let (status, text) = run(
        folder,
        "run neg.onnx --inputs in.safetensors --outputs out.safetensors --threads 1 --seconds 0",
    );
    let line: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (status, &line["workload"], &line["threads"]),
        (0, &"neg".into(), &1.into())
    );
    assert_eq!(
        values(
            StateDict::load(folder.join("out.safetensors"))
                .unwrap()
                .get("y")
                .unwrap()
        ),
        [-1.0, 2.0]
    );
    let (status, text) = run(folder, "run det.onnx --inputs in.safetensors");
    assert!(status == 1 && text.contains("the operator Det"), "{text}");
}
