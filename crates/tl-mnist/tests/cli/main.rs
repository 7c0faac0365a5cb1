//! The program, run as a user runs it.

mod fetch;
mod messages;
mod torch;
mod train;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// An empty working folder, whose `cache` stands in for the user's fetched data.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tl-mnist"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
            .env("TL_DATA_DIR", "cache")
            .env("NO_COLOR", "1")
            .env_remove("CARGO_MANIFEST_DIR");
        command
    }

    /// Standard output and standard error of a run that has to end with `status`.
    fn run(&self, line: &str, status: i32) -> (String, String) {
        let Output {
            status: actual,
            stdout,
            stderr,
        } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(actual.code(), Some(status), "{line}: {stderr}");
        (stdout, stderr)
    }

    fn events(&self, line: &str) -> Vec<Value> {
        let (stdout, _) = self.run(&format!("{line} --json"), 0);
        stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Writes blank square images with these labels, as both splits of a data set.
    fn write_set(&self, folder: &str, side: u8, labels: &[u8]) {
        let (folder, count) = (self.path(folder), u8::try_from(labels.len()).unwrap());
        let mut images = vec![0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, side, 0, 0, 0, side];
        images.resize(16 + labels.len() * usize::from(side).pow(2), 0);
        let labels = [&[0, 0, 8, 1, 0, 0, 0, count], labels].concat();
        fs::create_dir_all(&folder).unwrap();
        for split in ["train", "t10k"] {
            fs::write(folder.join(format!("{split}-images-idx3-ubyte")), &images).unwrap();
            fs::write(folder.join(format!("{split}-labels-idx1-ubyte")), &labels).unwrap();
        }
    }
}

/// One field of every event of one kind.
fn numbers(events: &[Value], event: &str, field: &str) -> Vec<f64> {
    let matching = events.iter().filter(|line| line["event"] == event);
    matching.map(|line| line[field].as_f64().unwrap()).collect()
}
