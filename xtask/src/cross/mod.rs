//! Builds with another target or other compiler flags than the usual ones.

pub mod aarch64;
pub mod draw;
mod registers;
pub mod sanitize;
pub mod wasm;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{capture, cargo_line, execute, is_installed, target_dir};

/// Tells cargo where the standard library's source is.
const SOURCE_VARIABLE: &str = "__CARGO_TESTS_ONLY_SRC_ROOT";

/// Every test that runs a kernel against a reference.
const KERNEL_TESTS: &str =
    "-p tl-simd -p tl-kernels -p tl-nn --lib --test kernels --test plans --test pytorch";

struct Build {
    target: String,
    /// A target folder of its own, so that the usual build stays as it is.
    folder: PathBuf,
    flags: String,
    /// Settings of the profile `cross`.
    settings: Vec<String>,
    /// The standard library's source and which of its crates to build, if it has to be built.
    std: Option<(PathBuf, &'static str)>,
}

impl Build {
    fn new(name: &str, target: &str, flags: &str) -> Result<Self> {
        Ok(Self {
            target: target.to_owned(),
            folder: target_dir()?.join("cross").join(name),
            flags: flags.to_owned(),
            settings: Vec::new(),
            std: None,
        })
    }

    fn optimising(mut self, packages: &[&str], level: u8) -> Self {
        let setting = |package| format!("profile.cross.package.{package}.opt-level={level}");
        self.settings.extend(packages.iter().map(setting));
        self
    }

    fn building_std(mut self, crates: &'static str) -> Result<Self> {
        self.std = Some((std_source()?, crates));
        Ok(self)
    }

    fn building_std_if_missing(self, crates: &'static str) -> Result<Self> {
        match self.require_std() {
            Ok(()) => Ok(self),
            Err(missing) => self.building_std(crates).context(missing),
        }
    }

    fn require_std(&self) -> Result<()> {
        let target = &self.target;
        let folder = rustc(&["--print", "target-libdir", "--target", target])?;
        ensure!(
            Path::new(&folder).is_dir(),
            "{target} isn't installed; `rustup target add {target}` adds it"
        );
        Ok(())
    }

    fn cargo(&self, line: &str) -> Command {
        let mut command = cargo_line(line);
        command.args(["--locked", "--profile", "cross", "--target", &self.target]);
        command.arg("--target-dir").arg(&self.folder);
        for setting in &self.settings {
            command.args(["--config", setting]);
        }
        if let Some((source, crates)) = &self.std {
            command.arg(format!("-Zbuild-std={crates}"));
            command.env(SOURCE_VARIABLE, source);
        }
        if self.std.is_some() || self.flags.contains("-Z") {
            command.env("RUSTC_BOOTSTRAP", "1");
        }
        // Some tests ask for more memory than there is, and expect an error.
        for variable in ["ASAN_OPTIONS", "TSAN_OPTIONS"] {
            command.env(variable, "allocator_may_return_null=1:halt_on_error=1");
        }
        command.env("RUSTFLAGS", &self.flags);
        command.env_remove("CARGO_ENCODED_RUSTFLAGS");
        command
    }

    fn test(&self, which: &str) -> Result<()> {
        let mut command = self.cargo(&format!("test {which}"));
        // The long runs show nothing here that they don't in the usual build.
        execute(command.args(["--", "--quiet", "--skip", "endurance"]))
    }

    fn output(&self) -> PathBuf {
        self.folder.join(&self.target).join("cross")
    }
}

fn rustc(arguments: &[&str]) -> Result<String> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    Ok(capture(Command::new(rustc).args(arguments))?.trim().into())
}

/// Finds the standard library's source, or has micromamba fetch it.
fn std_source() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    if let Some(given) = env::var_os(SOURCE_VARIABLE) {
        return Ok(given.into());
    }
    let installed = Path::new(&rustc(&["--print", "sysroot"])?).join(LIBRARY);
    if installed.is_dir() {
        return Ok(installed);
    }
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("rustc has no version")?;
    let prefix = target_dir()?.join(format!("cross/rust-src-{version}"));
    if !prefix.join(LIBRARY).is_dir() {
        ensure!(
            is_installed("micromamba"),
            "the standard library's source is missing; run `rustup component add rust-src`, or \
             install micromamba, which can fetch it"
        );
        let mut fetch = Command::new("micromamba");
        fetch.args("create --quiet --yes --no-deps --channel conda-forge --prefix".split(' '));
        execute(fetch.arg(&prefix).arg(format!("rust-src={version}")))?;
    }
    Ok(prefix.join(LIBRARY))
}
