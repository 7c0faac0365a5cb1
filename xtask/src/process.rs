//! Running cargo and other programs.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn workspace_root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask lies inside the workspace")
}

pub fn target_dir() -> Result<PathBuf> {
    let target =
        env::var_os("CARGO_TARGET_DIR").map_or(workspace_root().join("target"), PathBuf::from);
    Ok(std::path::absolute(target)?)
}

/// The cargo that started this program, in the caller's folder.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` sets these for this package. ring's build script watches them, so it and all that
    // depends on it would be built again, here and in the user's next command.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Cargo with these arguments, in the workspace.
pub fn cargo_line(line: &str) -> Command {
    let mut command = cargo();
    command.args(line.split_whitespace());
    command.current_dir(workspace_root());
    command
}

/// Keeps the command's output off standard output, which is for results.
pub fn execute(command: &mut Command) -> Result<()> {
    capture(command.stdout(io::stderr())).map(drop)
}

/// The standard output of a command that succeeds.
pub fn capture(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output =
        output.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let status = output.status;
    ensure!(status.success(), "{command:?} failed with {status}");
    Ok(String::from_utf8(output.stdout)?)
}

pub fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}

/// Fails before any long build if `program` is missing.
pub fn require(program: &str, debian_packages: &str) -> Result<()> {
    ensure!(
        is_installed(program),
        "{program} isn't installed; on Debian: apt install {debian_packages}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn cargo_is_not_told_of_this_package() {
        let command = super::cargo();
        for name in ["CARGO_PKG_NAME", "CARGO_MANIFEST_DIR"] {
            assert!(command.get_envs().any(|own| own == (name.as_ref(), None)));
        }
    }
}
