use std::fs;
use std::process::Child;

use tl_nn::prelude::StateDict;

use crate::{Sandbox, numbers};

#[test]
fn the_default_run_learns_the_sample() {
    let (stdout, stderr) = Sandbox::new().run("", 0);
    let percent = stdout
        .strip_prefix("Test accuracy ")
        .unwrap()
        .split('%')
        .next()
        .unwrap();
    assert!(percent.parse::<f64>().unwrap() >= 96.0, "{stdout}");
    assert!(
        stderr.starts_with("Using the bundled MNIST sample; `tl-mnist fetch`"),
        "{stderr}"
    );
    assert!(
        stderr.contains("Epoch") && !stderr.contains(['\r', '\x1b']),
        "{stderr}"
    );
}

#[test]
fn json_has_the_documented_fields() {
    let run =
        "train --model mlp --dtype f64 --threads 3 --batch-size 3000 --epochs 9 --max-steps 3";
    let events = Sandbox::new().events(run);
    let kinds: Vec<_> = events
        .iter()
        .map(|line| line["event"].as_str().unwrap())
        .collect();
    assert_eq!(kinds, ["start", "step", "step", "epoch", "step", "epoch"]);
    let start = &events[0];
    assert_eq!([&start["model"], &start["dtype"]], ["mlp", "f64"]);
    assert_eq!(start["isa"], tl_nn::isa().to_string());
    assert_eq!(
        [
            &start["threads"],
            &start["train_samples"],
            &start["test_samples"]
        ],
        [3, 4000, 1000]
    );
    assert_eq!(numbers(&events, "step", "step"), [1.0, 2.0, 3.0]);
    assert_eq!(numbers(&events, "epoch", "epoch"), [1.0, 2.0]);
    assert!(numbers(&events, "epoch", "seconds")[0] > 0.0);
    assert!((0.0..1.0).contains(&numbers(&events, "epoch", "test_accuracy")[1]));
}

#[test]
fn saved_weights_score_the_same_when_loaded() {
    let sandbox = Sandbox::new();
    for options in ["--model fast", "--model mlp --dtype f64", "--model lenet"] {
        let trained = sandbox.events(&format!("{options} --max-steps 9 --save w"));
        for line in ["eval --load w", "--load w --max-steps 1"] {
            let loaded = sandbox.events(line);
            for field in ["test_accuracy", "test_loss"] {
                assert_eq!(
                    numbers(&loaded, "eval", field),
                    numbers(&trained, "epoch", field)
                );
            }
        }
    }
    let state = StateDict::load(sandbox.path("w")).unwrap();
    for layer in ["conv1", "conv2", "fc1", "fc2", "fc3"] {
        assert!(
            state.names().any(|name| name == format!("{layer}.weight")),
            "{layer}"
        );
    }
}

#[test]
fn weights_depend_on_the_settings_but_not_on_threads_or_the_memory_limit() {
    let sandbox = Sandbox::new();
    let weights = |options: &str| {
        sandbox.run(&format!("--max-steps 3 --save w {options}"), 0);
        fs::read(sandbox.path("w")).unwrap()
    };
    let plain = weights("--threads 1");
    assert!(plain == weights("--threads 3 --memory-limit 64MiB"));
    for options in [
        "--seed 1",
        "--rng torch",
        "--lr 0.1",
        "--momentum 0.5",
        "--batch-size 9",
    ] {
        assert!(plain != weights(options), "{options}");
    }
}

#[test]
fn named_data_comes_before_fetched_data_and_that_before_the_sample() {
    let sandbox = Sandbox::new();
    let sizes = |options: &str| {
        let start = &sandbox.events(&format!("--epochs 0 {options}"))[0];
        ["train_samples", "test_samples"].map(|field| start[field].as_u64().unwrap())
    };
    sandbox.write_set("two", 28, &[0, 1]);
    assert_eq!(sizes("--test-data two"), [4000, 2]);
    sandbox.write_set("cache/mnist", 28, &[0, 1, 2]);
    assert_eq!(sizes(""), [3, 3]);
    assert_eq!(sizes("--data two"), [2, 2]);
    fs::remove_file(sandbox.path("cache/mnist/t10k-labels-idx1-ubyte")).unwrap();
    assert_eq!(sizes(""), [4000, 1000]);
    assert_eq!(sizes("--data cache/mnist --test-data two"), [3, 2]);
}

#[test]
fn a_failed_run_leaves_earlier_weights_alone() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("w"), "earlier").unwrap();
    sandbox.run("--model mlp --lr 1e30 --save w", 1);
    assert_eq!(fs::read(sandbox.path("w")).unwrap(), b"earlier");
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}

/// Starts a run whose standard output and standard error have no reader.
fn unread(sandbox: &Sandbox, line: &str) -> Child {
    let (_, closed) = std::io::pipe().unwrap();
    sandbox
        .command(line)
        .stdout(closed.try_clone().unwrap())
        .stderr(closed)
        .spawn()
        .unwrap()
}

#[test]
fn a_closed_pipe_ends_a_run_unless_there_are_weights_to_save() {
    let sandbox = Sandbox::new();
    for line in [
        "--json --epochs 1000000000",
        "--max-steps 2",
        "--json --max-steps 2 --save unread",
    ] {
        assert_eq!(
            unread(&sandbox, line).wait().unwrap().code(),
            Some(0),
            "{line}"
        );
    }
    sandbox.run("--max-steps 2 --save read", 0);
    assert!(fs::read(sandbox.path("unread")).unwrap() == fs::read(sandbox.path("read")).unwrap());
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let output = Sandbox::new()
        .command("--json")
        .stdout(full)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
}
