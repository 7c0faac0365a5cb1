//! Runs that are stopped from outside.

#![cfg(unix)]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::Sandbox;
use crate::resume::sandbox;

/// Its 4,000 lines overfill a pipe, so it can't finish before they are read.
pub const LONG: &str =
    "--data t.csv --model mlp --batch-size 1 --lr 0.001 --epochs 60 --max-steps 4000";

/// Starts a run, and reads its events up to the `count`th of a kind.
pub fn start(
    sandbox: &Sandbox,
    line: &str,
    kind: &str,
    count: usize,
) -> (Child, BufReader<ChildStdout>) {
    let mut command = sandbox.command(&format!("{line} --json"));
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    let event = format!(r#""event":"{kind}""#);
    let mut lines = (&mut stdout)
        .lines()
        .map(Result::unwrap)
        .filter(|line| line.contains(&event));
    lines.nth(count - 1).unwrap();
    (child, stdout)
}

/// Sends each of the `signals` to `child`.
fn signal(sandbox: &Sandbox, child: &Child, signals: &str) {
    let script = format!("for s in {signals}; do kill -$s {}; done", child.id());
    assert!(sandbox.shell(&script).status().unwrap().success());
}

/// A shell leaves its loop only if the command dies of the signal.
#[test]
fn a_command_dies_of_the_signal_and_leaves_no_litter() {
    let sandbox = sandbox();
    sandbox.run("--data t.csv --model mlp --epochs 0 --save w", 0);
    let before = sandbox.names();
    for (name, number) in [("INT", SIGINT), ("TERM", SIGTERM)] {
        let die = |mut child: Child| {
            signal(&sandbox, &child, name);
            assert_eq!(child.wait().unwrap().signal(), Some(number));
            assert_eq!(sandbox.names(), before);
        };
        let (child, _stdout) = start(
            &sandbox,
            &format!("{LONG} --save new --report r"),
            "step",
            1,
        );
        die(child);
        let line = format!("predict --load w{}", " t.csv".repeat(50));
        let (child, _stdout) = start(&sandbox, &line, "prediction", 1);
        die(child);
    }
}

#[test]
fn signals_save_the_run_where_it_is() {
    let sandbox = sandbox();
    sandbox.run(&format!("{LONG} --save whole"), 0);
    for signals in ["INT", "TERM", "INT TERM INT"] {
        let (child, mut stdout) = start(
            &sandbox,
            &format!("{LONG} --checkpoint c --save w"),
            "step",
            3,
        );
        signal(&sandbox, &child, &format!("STOP {signals} CONT"));
        let mut rest = String::new();
        stdout.read_to_string(&mut rest).unwrap();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let sent =
            |(name, number)| signals.contains(name) && output.status.signal() == Some(number);
        assert!(
            [("INT", SIGINT), ("TERM", SIGTERM)].into_iter().any(sent),
            "{stderr}"
        );
        assert!(
            stderr.ends_with("tl-mnist train --resume c --save w\n"),
            "{stderr}"
        );
        assert!(!sandbox.path("w").exists());

        let events = sandbox.events("--resume c --save resumed");
        assert_eq!(
            events[0]["steps_done"],
            3 + rest.matches(r#""event":"step""#).count()
        );
        assert!(
            sandbox.read("resumed") == sandbox.read("whole"),
            "{signals}"
        );
    }
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_the_same_and_leaves_no_litter() {
    let sandbox = sandbox();
    sandbox.run(&format!("{LONG} --save whole"), 0);
    let first = format!("{LONG} --checkpoint c");
    // An epoch's last step, the 80th, is followed at once by a save.
    let resumed = [1, 40, 79, 80, 80, 80, 80, 81].map(|count| ("--resume c", "step", count));
    for (line, kind, count) in [(first.as_str(), "epoch", 1)].into_iter().chain(resumed) {
        let (mut child, _stdout) = start(&sandbox, line, kind, count);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    sandbox.run("--resume c --save resumed", 0);
    assert!(sandbox.read("resumed") == sandbox.read("whole"));
    assert_eq!(sandbox.names(), ["c", "resumed", "t.csv", "whole"]);
}

#[test]
fn only_the_temporary_files_of_dead_runs_are_cleared_away() {
    let sandbox = sandbox();
    for folder in [".tl-mnist-dead.tmp", ".tl-mnist-live.tmp", "other.tmp"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        fs::write(sandbox.path(folder).join("new"), "half").unwrap();
    }
    let lock = File::create(sandbox.path(".tl-mnist-live.tmp/lock")).unwrap();
    lock.lock().unwrap();
    sandbox.run("--data t.csv --epochs 0 --checkpoint c", 0);
    assert_eq!(
        sandbox.names(),
        [".tl-mnist-live.tmp", "c", "other.tmp", "t.csv"]
    );
}

#[test]
fn a_full_disk_leaves_the_previous_files_whole() {
    let sandbox = sandbox();
    let run = "--data t.csv --model mlp --epochs 9";
    sandbox.run(
        &format!("{run} --max-steps 1 --checkpoint c --save w --report r"),
        0,
    );
    let before = ["c", "w", "r"].map(|name| sandbox.read(name));
    for (line, file) in [
        ("--resume c".into(), "c"),
        (format!("{run} --save w"), "w"),
        (format!("{run} --report r"), "r"),
    ] {
        // Writes fail past the limit, as they do on a full disk.
        let script = format!(r#"trap '' XFSZ; ulimit -f 8; exec "$0" {line}"#);
        let output = sandbox.shell(&script).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        assert!(
            stderr.contains(&format!("error: cannot save to {file}: File too large")),
            "{stderr}"
        );
    }
    assert!(["c", "w", "r"].map(|name| sandbox.read(name)) == before);
    assert_eq!(sandbox.names(), ["c", "r", "t.csv", "w"]);
}
