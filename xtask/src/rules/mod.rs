//! `cargo xtask rules`: the layering and `unsafe` rules of `docs/architecture.md`.

mod checks;
mod table;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::api;
use crate::process::{capture, cargo_line, workspace_root};

const CRATE_BUDGET: usize = 60;

/// A crate under `crates`, as `cargo metadata` describes it, with its text.
#[derive(Default, Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
    #[serde(skip)]
    manifest: String,
    /// The path from the crate's folder, and the text, of each file in `src`.
    #[serde(skip)]
    sources: Vec<(PathBuf, String)>,
    /// Its list in `docs/api`.
    #[serde(skip)]
    api: String,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    req: String,
    /// `dev`, `build` or none.
    kind: Option<String>,
}

pub fn run() -> Result<()> {
    let table = table::parse(&fs::read_to_string(
        workspace_root().join("docs/architecture.md"),
    )?);
    let packages = packages()?;
    let mut faults = Vec::new();
    for package in &packages {
        let found = checks::faults(package, &table);
        faults.extend(
            found
                .iter()
                .map(|fault| format!("{}: {fault}", package.name)),
        );
    }

    let tree = capture(&mut cargo_line(
        "tree --locked -p tl-nn --edges normal,build --prefix none",
    ))?;
    let tree: BTreeSet<Vec<_>> = tree
        .lines()
        .map(|line| line.split(' ').take(2).collect())
        .collect();
    // The user's own crate counts too.
    let size = tree.len() + 1;
    if size > CRATE_BUDGET {
        faults.push(format!(
            "tl-nn: brings a program to {size} crates, and the limit is {CRATE_BUDGET}"
        ));
    }
    if tree.iter().any(|name| name[0] == "cc") {
        faults.push("tl-nn: needs a C compiler".into());
    }

    ensure!(
        faults.is_empty(),
        "against docs/architecture.md:\n  {}",
        faults.join("\n  ")
    );
    println!("All {} crates keep the rules.", packages.len());
    Ok(())
}

fn packages() -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }

    let metadata = capture(&mut cargo_line("metadata --no-deps --format-version 1"))?;
    let Metadata { mut packages } = serde_json::from_str(&metadata)?;
    packages.retain(|package| {
        package
            .manifest_path
            .starts_with(workspace_root().join("crates"))
    });
    for package in &mut packages {
        package.manifest = fs::read_to_string(&package.manifest_path)?;
        let folder = package.manifest_path.with_file_name("");
        read_sources(&folder, Path::new("src"), &mut package.sources)?;
        if api::LIBRARIES.contains(&&*package.name) {
            package.api = fs::read_to_string(api::list_path(&package.name))?;
        }
    }
    Ok(packages)
}

fn read_sources(root: &Path, folder: &Path, sources: &mut Vec<(PathBuf, String)>) -> Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let path = folder.join(entry?.file_name());
        if root.join(&path).is_dir() {
            read_sources(root, &path, sources)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.push((path.clone(), fs::read_to_string(root.join(path))?));
        }
    }
    Ok(())
}
