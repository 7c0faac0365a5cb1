//! `cargo xtask aarch64`: the kernel tests on NEON, under QEMU on any other processor.

use std::env::consts::ARCH;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Build, KERNEL_TESTS, registers};
use crate::process::{capture, require};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const DISASSEMBLER: &str = "aarch64-linux-gnu-objdump";
const EMULATOR: &str = "qemu-aarch64";

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the tests of `tl-nn`, which take minutes
    #[arg(long)]
    quick: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let emulated = ARCH != "aarch64";
    require(LINKER, "gcc-aarch64-linux-gnu libc6-dev-arm64-cross")?;
    if emulated {
        require(EMULATOR, "qemu-user")?;
    }
    // The tiles' registers are counted in this build, so the kernels have no checks.
    let mut build = Build::new("aarch64", TARGET, "-Csymbol-mangling-version=v0")?
        .building_std_if_missing("std")?
        .optimising(&["tl-simd"], 3)
        .optimising(&["tl-tensor", "tl-nn"], 2);
    let unchecked = ["debug-assertions", "overflow-checks"];
    let unchecked = unchecked.map(|checks| format!("profile.cross.package.tl-simd.{checks}=false"));
    build.settings.extend(unchecked);
    build
        .settings
        .push(format!("target.{TARGET}.linker='{LINKER}'"));
    if emulated {
        // A plain Armv8 core is also the quickest to emulate.
        let runner = format!("{EMULATOR} -cpu cortex-a72 -L /usr/aarch64-linux-gnu");
        build
            .settings
            .push(format!("target.{TARGET}.runner='{runner}'"));
    }

    let tests = if options.quick {
        "-p tl-simd --tests"
    } else {
        KERNEL_TESTS
    };
    check_tiles(&build, tests)?;
    build.test(tests)
}

fn check_tiles(build: &Build, tests: &str) -> Result<()> {
    let built = capture(&mut build.cargo(&format!("test {tests} --no-run --message-format json")))?;
    let mut messages = serde_json::Deserializer::from_str(&built)
        .into_iter::<Value>()
        .flatten();
    let program = messages.find(|message| message["target"]["name"] == "kernels");
    let program = program
        .as_ref()
        .and_then(|program| program["executable"].as_str());
    let mut disassemble = Command::new(DISASSEMBLER);
    disassemble.args(["--disassemble", "--no-show-raw-insn"]);
    let listing = capture(disassemble.arg(program.context("cargo built no kernel tests")?))?;
    let tiles = registers::tiles(&listing);
    tiles.iter().for_each(|tile| println!("{tile}"));
    ensure!(
        tiles.iter().all(|tile| tile.spills == 0),
        "a tile doesn't fit NEON's 32 registers"
    );
    // Six rows of four vectors, the largest.
    for lanes in ["4s", "2d"] {
        ensure!(
            tiles
                .iter()
                .any(|tile| tile.lanes == lanes && tile.sums == 24),
            "no tile of 24 sums in .{lanes} vectors was found"
        );
    }
    Ok(())
}
