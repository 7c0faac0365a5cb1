//! The program, run as a user runs it.

mod answers;
mod best;
mod classes;
mod data;
mod export;
mod fetch;
mod formats;
mod learning;
mod memory;
mod messages;
mod mpi;
mod outputs;
mod predict;
mod preparation;
mod report;
mod resume;
mod signals;
mod tables;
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

    /// A shell script that has the program as `$0`.
    #[cfg(unix)]
    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script, env!("CARGO_BIN_EXE_tl-mnist")]);
        command.current_dir(&self.0).env("TL_DATA_DIR", "cache");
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

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in the working folder, sorted.
    fn names(&self) -> Vec<String> {
        let name = |entry: std::io::Result<fs::DirEntry>| {
            entry.unwrap().file_name().into_string().unwrap()
        };
        let mut names: Vec<_> = fs::read_dir(&self.0).unwrap().map(name).collect();
        names.sort();
        names
    }

    /// Writes a table of noisy 6×6 images, each with one bright pixel that gives away its class.
    fn write_table(&self, name: &str, classes: &[&str], rows: usize) {
        let header = (0..36).map(|pixel| format!(",pixel{pixel}"));
        let mut text = format!("label{}\n", header.collect::<String>());
        for (row, class) in classes.iter().cycle().take(rows).enumerate() {
            let bright = class.bytes().map(usize::from).sum::<usize>() % 36;
            let value = |pixel| {
                if pixel == bright {
                    255
                } else {
                    (row * 31 + pixel * pixel * 7) % 53
                }
            };
            text += &format!("\"{}\"", class.replace('"', "\"\""));
            text.extend((0..36).map(|pixel| format!(",{}", value(pixel))));
            text.push('\n');
        }
        fs::write(self.path(name), text).unwrap();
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
