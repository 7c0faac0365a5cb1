//! Help and error messages. The snapshots hold Unix's paths and wording.

#![cfg(unix)]

use std::fs;

use insta::assert_snapshot;
use tl_nn::prelude::*;

use crate::Sandbox;

/// Each line with what it printed. All have to end with `status`.
fn transcript(sandbox: &Sandbox, status: i32, lines: &[&str]) -> String {
    let entry = |line: &&str| {
        let (stdout, stderr) = sandbox.run(line, status);
        assert!(status == 0 || stdout.is_empty(), "{line}: {stdout}");
        format!("$ tl-mnist {line}\n{stdout}{stderr}\n")
    };
    lines.iter().map(entry).collect()
}

/// A transcript of failures, without the notes that come before each error.
pub fn errors(sandbox: &Sandbox, lines: &[&str]) -> String {
    let entry = |line: &&str| {
        let (_, stderr) = sandbox.run(line, 1);
        assert!(!stderr.contains("Training"), "{line}: {stderr}");
        format!(
            "$ tl-mnist {line}\n{}\n",
            &stderr[stderr.find("error: ").unwrap()..]
        )
    };
    lines.iter().map(entry).collect()
}

#[test]
fn help() {
    assert_snapshot!(transcript(
        &Sandbox::new(),
        0,
        &["--help", "eval -h", "predict -h", "fetch -h"]
    ));
}

#[test]
fn wrong_usage() {
    let lines = [
        "--model resnet",
        "--epoch 3",
        "--epochs -1",
        "--batch-size 0",
        "--threads 0",
        "--lr nan",
        "--momentum 1",
        "--dtype f16",
        "--hold-out 20",
        "--image-shape 28",
        "--pixel-range 1,0",
        "--header=maybe",
        "--memory-limit lots",
        "--json eval --load w",
        "eval",
        "fetch --mirror some/folder",
    ];
    let text = transcript(&Sandbox::new(), 2, &lines);
    assert_snapshot!(text.replace("\nFor more information, try '--help'.\n", ""));
}

#[test]
fn bad_data() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.write_set("none", 28, &[]);
    sandbox.write_set("digits", 28, &[0, 1]);
    sandbox.write_set("large", 32, &[0]);
    sandbox.write_set("letters", 28, &[1, 26]);
    sandbox.write_set("cache/mnist", 28, &[0]);
    fs::write(
        sandbox.path("cache/mnist/train-images-idx3-ubyte"),
        b"\x1f\x8b\x08",
    )
    .unwrap();
    let lines = [
        "--data absent",
        "--data empty",
        "--data none",
        "--data digits --test-data large",
        "--transpose",
        "--data digits --test-data letters",
        "train",
    ];
    assert_snapshot!(transcript(&sandbox, 1, &lines));
}

#[test]
fn bad_weights() {
    let sandbox = Sandbox::new();
    let mut rng = Rng::new(0);
    let mut foreign = Sequential::new()
        .named("fc1", Linear::new(784, 128, &mut rng).unwrap())
        .named("fc2", Linear::new(128, 10, &mut rng).unwrap())
        .state_dict();
    foreign.save(sandbox.path("foreign")).unwrap();
    sandbox.run("eval --load foreign --model mlp", 0);
    foreign.insert(
        "fc2.bias",
        Tensor::from_slice(&[f32::NAN; 10], [10]).unwrap(),
    );
    foreign.save(sandbox.path("nan")).unwrap();
    sandbox.run("--model mlp --epochs 0 --save mlp", 0);
    let lines = [
        "eval --load absent",
        "eval --load foreign",
        "eval --load foreign --model wide",
        "eval --load nan --model mlp",
        "--load mlp --model lenet",
    ];
    assert_snapshot!(transcript(&sandbox, 1, &lines));
}

#[test]
fn unwritable_save() {
    let sandbox = Sandbox::new();
    let _socket = std::os::unix::net::UnixListener::bind(sandbox.path("socket")).unwrap();
    std::os::unix::fs::symlink("absent/w", sandbox.path("link")).unwrap();
    let locked = fs::File::create(sandbox.path("locked")).unwrap();
    locked
        .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o444))
        .unwrap();
    let lines = [
        "--save absent/w",
        "--save .",
        "--save new/",
        "--save link",
        "--save socket",
        "--save locked",
        "--save locked/w",
    ];
    assert_snapshot!(transcript(&sandbox, 1, &lines));
}

#[test]
fn failures_during_training_come_with_a_hint() {
    for (line, problem, hint) in [
        (
            "--model mlp --lr 1e30",
            "the loss is NaN at step 2",
            "smaller --lr",
        ),
        (
            "--model mlp --lr 1e30 --max-steps 1",
            "after step 1",
            "smaller --lr",
        ),
        (
            "--model cnn --memory-limit 8MiB",
            "limit 8388608 bytes",
            "raise --memory-limit",
        ),
    ] {
        let (_, stderr) = Sandbox::new().run(line, 1);
        assert!(
            stderr.contains(problem) && stderr.contains(hint),
            "{line}: {stderr}"
        );
    }
}

#[test]
#[cfg(not(feature = "mpi"))]
fn without_the_feature_mpi_says_how_to_get_it() {
    let (_, stderr) = Sandbox::new().run("train --mpi", 1);
    assert!(stderr.contains("--features mpi"), "{stderr}");
}
