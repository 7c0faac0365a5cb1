//! `train --mpi`, in jobs of Open MPI on loopback.

#![cfg(feature = "mpi")]

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use tl_nn::StateDict;

use crate::{Sandbox, numbers};

/// 67 training rows, so batches of 11 leave one of a single row.
const RUN: &str = "--data t.csv --dtype f64 --batch-size 11 --epochs 3";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["a", "b", "c"], 84);
    sandbox
}

/// A job whose ranks have these options.
fn mpirun(sandbox: &Sandbox, ranks: &[&str]) -> Command {
    let mut command = Command::new("mpirun");
    let options = "--allow-run-as-root --oversubscribe --timeout 120 --mca mpi_yield_when_idle 1 \
        --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo";
    command.args(options.split_whitespace());
    for (rank, line) in ranks.iter().enumerate() {
        command.args((rank > 0).then_some(":"));
        command.args(["-n", "1", env!("CARGO_BIN_EXE_tl-mnist"), "train", "--mpi"]);
        command.args(line.split_whitespace());
    }
    // Jobs that start together race to make and remove a shared folder.
    command.env("TMPDIR", sandbox.path(""));
    command.current_dir(sandbox.path(""));
    command
}

fn finish(sandbox: &Sandbox, ranks: &[&str], status: i32) -> [String; 2] {
    let output = mpirun(sandbox, ranks).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{}", texts[1]);
    texts
}

#[track_caller]
fn assert_close(sandbox: &Sandbox, a: &str, b: &str) {
    let [a, b] = [a, b].map(|name| StateDict::load(sandbox.path(name)).unwrap());
    assert!(!a.is_empty() && a.len() == b.len());
    for (name, tensor) in a.iter() {
        let gaps = (tensor - b.get(name).unwrap()).to_vec::<f64>().unwrap();
        assert!(gaps.iter().all(|gap| gap.abs() < 1e-9), "{name}");
    }
}

#[test]
fn any_number_of_ranks_trains_as_one_process_does() {
    let sandbox = sandbox();
    for (model, count) in [("fast", 4), ("mlp --augment affine", 3), ("lenet", 1)] {
        let run = format!("{RUN} --model {model}");
        let alone = sandbox.events(&format!("{run} --save alone"));
        assert_eq!(alone[0]["train_samples"], 67);
        // Only the first rank's outputs count.
        let mut lines = vec![format!("{run} --json --save other --checkpoint other.c"); count];
        lines[0] = format!("{run} --json --save shared");
        let [stdout, stderr] = finish(
            &sandbox,
            &Vec::from_iter(lines.iter().map(|line| &**line)),
            0,
        );
        assert_eq!(stderr, sandbox.run(&format!("{run} --json"), 0).1);
        assert_close(&sandbox, "alone", "shared");
        assert_eq!(sandbox.names(), ["alone", "shared", "t.csv"]);

        let shared = Vec::from_iter(
            stdout
                .lines()
                .map(|line| serde_json::from_str(line).unwrap()),
        );
        for (event, field) in [
            ("step", "loss"),
            ("epoch", "test_loss"),
            ("epoch", "test_accuracy"),
        ] {
            let [a, b] = [&alone, &shared].map(|events| numbers(events, event, field));
            assert!(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-9));
        }
        assert_eq!(shared[0]["ranks"], count);
    }
}

#[test]
fn with_batch_norm_the_score_is_that_of_the_saved_weights() {
    let sandbox = sandbox();
    let line = format!("{RUN} --model best --test-data t.csv --max-steps 4 --json --save w");
    let [stdout, _] = finish(&sandbox, &[&line, &line], 0);
    let last = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    let shared = numbers(&[last], "epoch", "test_loss")[0];
    let alone = numbers(
        &sandbox.events("eval --load w --data t.csv"),
        "eval",
        "test_loss",
    )[0];
    assert!((shared - alone).abs() < 1e-9, "{shared} {alone}");
}

#[test]
fn a_rank_that_differs_or_fails_is_reported_once() {
    let sandbox = sandbox();
    sandbox.write_table("other.csv", &["b", "a", "c"], 84);
    sandbox.run(&format!("{RUN} --max-steps 2 --save w"), 0);
    for (second, message) in [
        (
            RUN.replace("t.csv", "other.csv"),
            "but rank 1 has training data of 67 images",
        ),
        (
            format!("{RUN} --lr 0.5"),
            "rank 0 has --lr 0.014, but rank 1 has --lr 0.5",
        ),
        (
            format!("{RUN} --load w"),
            "but rank 1 has weights at step 0",
        ),
        (RUN.replace("t.csv", "missing.csv"), "rank 1 failed: "),
        (
            format!("{RUN} --memory-limit 200KiB"),
            "raise --memory-limit",
        ),
    ] {
        let [_, stderr] = finish(&sandbox, &[RUN, &second], 1);
        assert!(stderr.contains(message), "{stderr}");
        assert_eq!(stderr.matches("error: ").count(), 1, "{stderr}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_job_that_loses_a_rank_ends_and_is_resumed() {
    let sandbox = sandbox();
    let run = "--data t.csv --dtype f64 --model mlp --batch-size 5 --lr 0.001 --epochs 60";
    sandbox.run(&format!("{run} --save alone"), 0);
    for (signal, message) in [
        ("KILL", "Killed"),
        (
            "TERM",
            "to go on: mpirun -n 2 tl-mnist train --resume c --mpi",
        ),
        ("STOP", "a rank hasn't answered for 5 s"),
    ] {
        let line = format!("{run} --json --checkpoint c --mpi-timeout 5");
        let mut command = mpirun(&sandbox, &[&line, &line]);
        let mut job = (command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn())
        .unwrap();
        let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().contains(r#""event":"epoch""#));
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.id()));
        let children = children.unwrap();
        let kill = format!(
            "kill -{signal} {}",
            children.split_whitespace().last().unwrap()
        );
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        lines.for_each(drop);
        let output = job.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && stderr.contains(message),
            "{stderr}"
        );

        finish(&sandbox, &["--resume c --save resumed"; 3], 0);
        assert_close(&sandbox, "alone", "resumed");
    }
}
