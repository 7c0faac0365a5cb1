//! Repository tasks, run as `cargo xtask`.

#![forbid(unsafe_code)]

mod api;
mod bench;
mod cross;
mod package;
mod process;
mod rules;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use process::{cargo, workspace_root};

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
    Bench(Box<bench::Options>),
    /// Run the kernel tests on Arm's NEON, and check that its tiles stay in registers
    Aarch64(cross::aarch64::Options),
    /// Train a small net and run the kernel tests as WebAssembly with SIMD, under Node
    Wasm(cross::wasm::Options),
    /// Build a web page on which to draw a digit for a trained model
    Draw(cross::draw::Options),
    /// Run the tests of `unsafe` code under AddressSanitizer and ThreadSanitizer
    Sanitize(cross::sanitize::Options),
    /// Pack the crates, then install and run tl-mnist from the packages and from git
    Package(package::Options),
    /// Compare each library's public items with the lists in docs/api
    Api(api::Options),
    /// Check the layering and `unsafe` rules of docs/architecture.md
    Rules,
}

fn main() -> Result<ExitCode> {
    if std::env::var_os(api::AS_RUSTDOC).is_some() {
        return api::forward_to_rustdoc().map(|()| ExitCode::SUCCESS);
    }
    match Task::parse() {
        Task::FetchMnist { options } => return fetch_mnist(&options),
        Task::Bench(options) => bench::run(*options)?,
        Task::Aarch64(options) => cross::aarch64::run(&options)?,
        Task::Wasm(options) => cross::wasm::run(&options)?,
        Task::Draw(options) => cross::draw::run(&options)?,
        Task::Sanitize(options) => cross::sanitize::run(&options)?,
        Task::Package(options) => package::run(&options)?,
        Task::Api(options) => api::run(&options)?,
        Task::Rules => rules::run()?,
    }
    Ok(ExitCode::SUCCESS)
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
