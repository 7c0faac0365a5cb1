//! `cargo xtask package`: packs the crates, and uses them from outside the checkout as users do.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::api::LIBRARIES;
use crate::process::{capture, cargo, cargo_line, execute, workspace_root};

const PROGRAM: &str = "tl-mnist";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Only pack the crates and check their contents, without building them
    #[arg(long)]
    quick: bool,
}

pub fn run(options: &Options) -> Result<()> {
    // In a used target folder, cargo would take stale siblings of the same version.
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let crates = || LIBRARIES.into_iter().chain([PROGRAM]);
    let mut pack = cargo_line("package --locked --allow-dirty");
    pack.args(crates().flat_map(|name| ["-p", name]));
    pack.args(options.quick.then_some("--no-verify"));
    execute(pack.arg("--target-dir").arg(scratch.join("target")))?;
    for name in crates() {
        let mut unpack = Command::new("tar");
        unpack.args(["-xzf", &format!("target/package/{name}-{VERSION}.crate")]);
        execute(unpack.current_dir(scratch))?;
        check_contents(&unpacked(scratch, name)).with_context(|| format!("the package {name}"))?;
    }
    println!("{} packages are complete.", crates().count());
    if options.quick {
        return Ok(());
    }

    let from_packages = |line: &str| {
        let mut command = outside(scratch, line);
        for name in LIBRARIES {
            let path = json!(unpacked(scratch, name));
            command.args(["--config", &format!("patch.crates-io.{name}.path={path}")]);
        }
        command
    };
    for name in LIBRARIES {
        let mut doc = from_packages("doc --quiet --no-deps");
        doc.env("RUSTDOCFLAGS", "--deny warnings");
        execute(doc.current_dir(unpacked(scratch, name)))?;
    }
    install_and_train(
        scratch,
        from_packages("install")
            .arg("--path")
            .arg(unpacked(scratch, PROGRAM)),
        "the packages",
    )?;

    // These two see only what is committed.
    let url = format!("file://{}", workspace_root().display());
    install_and_train(
        scratch,
        outside(scratch, "install --locked --git").args([&url, PROGRAM]),
        "git",
    )?;
    run_quickstart(scratch, &url)
}

fn unpacked(scratch: &Path, name: &str) -> PathBuf {
    scratch.join(format!("{name}-{VERSION}"))
}

/// Cargo in a folder that the checkout's settings don't reach.
fn outside(scratch: &Path, line: &str) -> Command {
    let mut command = cargo();
    command.args(line.split(' ')).current_dir(scratch);
    command.env("CARGO_TARGET_DIR", scratch.join("target"));
    command.env("CARGO_INSTALL_ROOT", scratch);
    command
}

fn check_contents(folder: &Path) -> Result<()> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml"))?;
    for key in [
        "description",
        "license",
        "rust-version",
        "readme",
        "documentation",
        "keywords",
        "categories",
    ] {
        ensure!(manifest.contains(&format!("\n{key} = ")), "has no {key}");
    }
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        let packed = fs::read(folder.join(licence)).ok();
        ensure!(
            packed == Some(fs::read(workspace_root().join(licence))?),
            "lacks {licence}"
        );
    }
    // A registry shows the README without the repository around it.
    let readme = fs::read_to_string(folder.join("README.md"))?;
    for link in readme.split("](").skip(1) {
        let link = link.split([')', '#']).next().unwrap_or(link);
        ensure!(
            link.is_empty() || link.starts_with("https://"),
            "has a README that links to {link}"
        );
    }
    Ok(())
}

fn install_and_train(scratch: &Path, install: &mut Command, source: &str) -> Result<()> {
    execute(install.arg("--force"))?;
    let mut train = Command::new(scratch.join(format!("bin/{PROGRAM}{EXE_SUFFIX}")));
    train
        .arg("--json")
        .env("TL_DATA_DIR", scratch.join("no data"));
    let events = capture(train.current_dir(scratch))?;
    let last: Value = serde_json::from_str(events.lines().last().unwrap_or_default())?;
    let accuracy = last["test_accuracy"].as_f64().unwrap_or_default();
    println!(
        "Installed from {source}, {PROGRAM} reaches {:.1}% on its sample.",
        100.0 * accuracy
    );
    ensure!(accuracy > 0.96, "that is too low");
    Ok(())
}

fn run_quickstart(scratch: &Path, url: &str) -> Result<()> {
    execute(&mut outside(scratch, "new --quiet --vcs none user"))?;
    let user = scratch.join("user");
    fs::copy(
        workspace_root().join("crates/tl-nn/examples/quickstart.rs"),
        user.join("src/main.rs"),
    )?;
    execute(
        outside(scratch, "add --quiet tl-nn --git")
            .arg(url)
            .current_dir(&user),
    )?;
    execute(outside(scratch, "run --quiet").current_dir(&user))
}
