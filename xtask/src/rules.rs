//! `cargo xtask rules`: those rules of `docs/architecture.md` that no lint can check.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::api;
use crate::process::{capture, cargo_line};

/// Each crate with the siblings that it may use, and the libraries that no other may.
const LAYERS: [(&str, &[&str]); 10] = [
    ("tl-mem", &["bumpalo"]),
    ("tl-par", &[]),
    ("tl-simd", &["pulp"]),
    ("tl-kernels", &["tl-mem", "tl-par", "tl-simd"]),
    (
        "tl-tensor",
        &[
            "tl-mem",
            "tl-par",
            "tl-simd",
            "tl-kernels",
            "rand_core",
            "rand_pcg",
        ],
    ),
    ("tl-nn", &["tl-mem", "tl-kernels", "tl-tensor", "mpi"]),
    ("tl-onnx", &["tl-kernels", "tl-tensor", "tl-nn", "prost"]),
    ("tl-data", &["tl-tensor"]),
    ("tl-mnist", &["tl-data", "tl-nn", "tl-onnx", "anyhow"]),
    (
        "tl-py",
        &["tl-par", "tl-kernels", "tl-tensor", "tl-nn", "pyo3"],
    ),
];

/// The most crates that `tl-nn` may bring a program to, the program's own included.
const CRATE_BUDGET: usize = 60;

/// The only crates of others whose types may be in a public signature.
const PUBLIC_CRATES: [&str; 5] = ["core", "alloc", "std", "half", "bytemuck"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: std::path::PathBuf,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    req: String,
    /// `dev`, `build` or none.
    kind: Option<String>,
}

pub fn run() -> Result<()> {
    let metadata = capture(&mut cargo_line("metadata --no-deps --format-version 1"))?;
    let Metadata { mut packages } = serde_json::from_str(&metadata)?;
    packages.retain(|package| {
        package
            .manifest_path
            .ancestors()
            .nth(2)
            .is_some_and(|folder| folder.ends_with("crates"))
    });
    let mut faults = tree_faults()?;
    for Package {
        name, dependencies, ..
    } in &packages
    {
        faults.extend(
            dependencies
                .iter()
                .filter_map(|dependency| dependency_fault(name, dependency)),
        );
    }
    for library in api::LIBRARIES {
        faults.extend(
            fs::read_to_string(api::list_path(library))?
                .lines()
                .filter_map(item_fault),
        );
    }
    ensure!(
        faults.is_empty(),
        "against docs/architecture.md:\n  {}",
        faults.join("\n  ")
    );
    println!("All {} crates keep the rules.", packages.len());
    Ok(())
}

fn tree_faults() -> Result<Vec<String>> {
    let tree = capture(&mut cargo_line(
        "tree --locked -p tl-nn --edges normal,build --prefix none",
    ))?;
    let tree: BTreeSet<Vec<_>> = tree
        .lines()
        .map(|line| line.split(' ').take(2).collect())
        .collect();
    let (size, mut faults) = (tree.len() + 1, Vec::new());
    if size > CRATE_BUDGET {
        faults.push(format!(
            "tl-nn brings a program to {size} crates, and the limit is {CRATE_BUDGET}"
        ));
    }
    if tree.iter().any(|name| name[0] == "cc") {
        faults.push("tl-nn needs a C compiler".into());
    }
    Ok(faults)
}

fn dependency_fault(user: &str, Dependency { name, req, kind }: &Dependency) -> Option<String> {
    let Some((_, allowed)) = LAYERS.iter().find(|(layer, _)| *layer == user) else {
        return Some(format!("{user} has no layer"));
    };
    let is_sibling = name.starts_with("tl-");
    let is_reserved = is_sibling || LAYERS.iter().any(|(_, uses)| uses.contains(&&**name));
    match kind.as_deref() {
        Some("dev") => None,
        _ if is_reserved && !allowed.contains(&&**name) => {
            Some(format!("{user} may not depend on {name}"))
        }
        _ => (is_sibling && !req.starts_with('='))
            .then(|| format!("{user} doesn't pin the exact version of {name}")),
    }
}

/// What is wrong with a line of `docs/api`.
fn item_fault(item: &str) -> Option<String> {
    if item.starts_with("pub enum") {
        return Some(format!("`{item}` isn't #[non_exhaustive]"));
    }
    let paths = item.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    let mut roots = paths.filter_map(|path| Some(path.split_once("::")?.0));
    let foreign = roots.find(|root| {
        root.starts_with(char::is_lowercase)
            && !root.starts_with("tl_")
            && !PUBLIC_CRATES.contains(root)
            && !is_primitive(root)
    })?;
    Some(format!("`{item}` shows a type of {foreign}"))
}

fn is_primitive(name: &str) -> bool {
    let bits = name.strip_prefix(['f', 'i', 'u']);
    ["bool", "str", "char"].contains(&name)
        || bits.is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_can_be_broken() {
        let depend = |user, name: &str, req: &str| {
            dependency_fault(
                user,
                &Dependency {
                    name: name.into(),
                    req: req.into(),
                    kind: None,
                },
            )
        };
        assert_eq!(
            depend("tl-nn", "tl-tensor", "=1").or(depend("tl-nn", "half", "^2")),
            None
        );
        assert_eq!(
            item_fault("pub fn f64::add(self, x: &tl_nn::Param, y: half::f16) -> Self::Output"),
            None
        );
        for (found, expected) in [
            (depend("tl-new", "half", "^2"), "no layer"),
            (depend("tl-simd", "tl-nn", "=1"), "may not depend"),
            (depend("tl-nn", "pulp", "^1"), "may not depend"),
            (depend("tl-nn", "tl-tensor", "^1"), "exact version"),
            (
                item_fault("pub fn tl_simd::f() -> pulp::Arch"),
                "a type of pulp",
            ),
            (item_fault("pub enum tl_simd::Isa"), "non_exhaustive"),
        ] {
            assert!(found.unwrap().contains(expected), "{expected}");
        }
    }
}
