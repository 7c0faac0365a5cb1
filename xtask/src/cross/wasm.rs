//! `cargo xtask wasm`: trains a small net as WebAssembly with SIMD, under Node.

use std::process::Command;

use anyhow::Result;

use super::{Build, KERNEL_TESTS};
use crate::process::{execute, require, workspace_root};

const FLAGS: &str = "-Ctarget-feature=+simd128";

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the kernel tests, which take minutes
    #[arg(long)]
    quick: bool,
}

pub(super) fn for_browser(folder: &str) -> Result<Build> {
    Build::new(folder, "wasm32-unknown-unknown", FLAGS)?.building_std_if_missing("std,panic_abort")
}

pub fn run(options: &Options) -> Result<()> {
    require("node", "nodejs")?;
    let scripts = workspace_root().join("xtask/wasm");

    let browser = for_browser("wasm")?;
    execute(&mut browser.cargo("build -p tl-wasm-demo"))?;
    let module = browser.output().join("tl_wasm_demo.wasm");
    execute(
        Command::new("node")
            .arg(scripts.join("run.mjs"))
            .arg(module),
    )?;
    if options.quick {
        return Ok(());
    }

    // The test harness needs a system to print through.
    let mut wasi = Build::new("wasm", "wasm32-wasip1", FLAGS)?
        .optimising(&["tl-simd", "tl-kernels", "tl-tensor", "tl-nn"], 2);
    wasi.require_std()?;
    // A panic aborts there, and would take a captured message with it.
    wasi.settings.push("env.RUST_TEST_NOCAPTURE='1'".into());
    // With fast calls, Node 20 crashes when a WASI program's memory grows.
    let runner = serde_json::json!([
        "node",
        "--no-warnings",
        "--no-turbo-fast-api-calls",
        scripts.join("wasi.mjs")
    ]);
    wasi.settings
        .push(format!("target.wasm32-wasip1.runner={runner}"));
    wasi.test(KERNEL_TESTS)
}
