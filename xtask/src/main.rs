//! Repository tasks, run as `cargo xtask`.

#![forbid(unsafe_code)]

mod bench;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;

/// Repository tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Download the full data set; takes the options of `tl-mnist fetch`
    #[command(disable_help_flag = true)]
    FetchMnist {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        options: Vec<OsString>,
    },
    /// Time torch-lite against its peers, print the tables and draw the chart
    Bench(bench::Options),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::FetchMnist { options } => fetch_mnist(&options),
        Task::Bench(options) => bench::run(options).map(|()| ExitCode::SUCCESS),
    }
}

fn workspace_root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask lies inside the workspace")
}

/// The cargo that started this program.
fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Stays in the caller's folder, so that a relative `--dir` means what it says.
fn fetch_mnist(options: &[OsString]) -> Result<ExitCode> {
    let status = cargo()
        .args(["run", "--package", "tl-mnist", "--manifest-path"])
        .arg(workspace_root().join("Cargo.toml"))
        .args(["--", "fetch"])
        .args(options)
        .status()
        .context("cannot start cargo")?;
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}
