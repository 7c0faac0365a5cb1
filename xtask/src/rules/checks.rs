//! The rules for one crate.

use std::path::Path;

use super::Package;
use super::table::Row;

/// The only crates of others whose types may be in a public signature.
const PUBLIC_CRATES: [&str; 5] = ["core", "alloc", "std", "half", "bytemuck"];
/// What `tl-simd`, which never allocates or spawns, can't name.
const HEAP_AND_THREADS: [&str; 8] = [
    "Vec", "vec", "to_vec", "Box", "String", "collect", "format", "spawn",
];

pub fn faults(package: &Package, table: &[Row]) -> Vec<String> {
    let Some(layer) = table.iter().position(|row| row.name == package.name) else {
        return vec!["isn't in the table of crates".into()];
    };
    let mut faults = dependencies(package, table, layer);
    if !package.manifest.contains("[lints]\nworkspace = true") {
        faults.push("doesn't take the workspace's lints, which ask for SAFETY comments".into());
    }
    for (path, text) in &package.sources {
        let found = source(&table[layer], path, text);
        faults.extend(
            found
                .iter()
                .map(|fault| format!("{} {fault}", path.display())),
        );
    }
    faults.extend(package.api.lines().filter_map(public_item));
    faults
}

fn dependencies(package: &Package, table: &[Row], layer: usize) -> Vec<String> {
    let mut faults = Vec::new();
    for dependency in &package.dependencies {
        let name = &dependency.name;
        let sibling = table.iter().position(|row| row.name == *name);
        if sibling.is_some_and(|sibling| sibling > layer) {
            faults.push(format!("depends on {name}, which is in a higher layer"));
        }
        if dependency.kind.as_deref() == Some("dev") {
            continue;
        }
        let is_reserved = sibling.is_some() || table.iter().any(|row| row.uses.contains(name));
        if is_reserved && !table[layer].uses.contains(name) {
            faults.push(format!(
                "depends on {name}, which its line of the table doesn't name"
            ));
        }
        if sibling.is_some() && !dependency.req.starts_with('=') {
            faults.push(format!("doesn't pin the exact version of {name}"));
        }
    }
    faults
}

fn source(row: &Row, path: &Path, text: &str) -> Vec<String> {
    let mut faults = Vec::new();
    let is_root = path.parent() == Some(Path::new("src/bin"))
        || ["src/lib.rs", "src/main.rs"].map(Path::new).contains(&path);
    if row.forbids_unsafe && is_root && !text.lines().any(|line| line == "#![forbid(unsafe_code)]")
    {
        faults.push("lacks #![forbid(unsafe_code)]".into());
    }
    let mut banned = vec!["undocumented_unsafe_blocks", "unsafe_op_in_unsafe_fn"];
    match &*row.name {
        "tl-simd" if !path.ends_with("tests.rs") => banned.extend(HEAP_AND_THREADS),
        "tl-mnist" => banned.push("internal"),
        _ => {}
    }
    let product = text
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap_or(text);
    let code = product
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    let words: Vec<_> = code
        .flat_map(|line| line.split(|c| !is_in_name(c)))
        .collect();
    banned.retain(|word| words.contains(word));
    faults.extend(banned.iter().map(|word| format!("names `{word}`")));
    faults
}

fn public_item(item: &str) -> Option<String> {
    if item.starts_with("pub enum") {
        return Some(format!("`{item}` isn't #[non_exhaustive]"));
    }
    let paths = item.split(|c| !is_in_name(c) && c != ':');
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

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::super::{Dependency, table};
    use super::*;

    const TABLE: &str = "\
| Crate | Its job | Uses | `unsafe` |
| --- | --- | --- | --- |
| `tl-simd` | Vectors | `pulp` | yes |
| `tl-nn` | Nets | `tl-simd` | forbidden |
| `tl-mnist` | The program | `tl-nn` | forbidden |";
    const FORBID: &str = "#![forbid(unsafe_code)]\n";

    fn check(name: &str, needs: &[(&str, &str)], source: &str, api: &str) -> String {
        let dependency = |&(name, req): &(&str, &str)| Dependency {
            name: name.into(),
            req: req.into(),
            kind: None,
        };
        let package = Package {
            name: name.into(),
            dependencies: needs.iter().map(dependency).collect(),
            manifest: "[lints]\nworkspace = true".into(),
            sources: vec![("src/lib.rs".into(), source.into())],
            api: api.into(),
            ..Package::default()
        };
        faults(&package, &table::parse(TABLE)).join("\n")
    }

    #[test]
    fn each_rule_can_be_broken() {
        let fine = "pub fn f64::add(self, x: &tl_nn::Param, y: half::f16) -> Self::Output";
        assert_eq!(
            check("tl-nn", &[("tl-simd", "=1"), ("half", "^2")], FORBID, fine),
            ""
        );
        for (found, expected) in [
            (check("tl-new", &[], "", ""), "isn't in the table"),
            (check("tl-simd", &[("tl-nn", "=1")], "", ""), "higher layer"),
            (
                check("tl-nn", &[("pulp", "^1")], FORBID, ""),
                "doesn't name",
            ),
            (
                check("tl-mnist", &[("tl-simd", "=1")], FORBID, ""),
                "doesn't name",
            ),
            (
                check("tl-nn", &[("tl-simd", "^1")], FORBID, ""),
                "exact version",
            ),
            (
                check("tl-nn", &[], &format!("// {FORBID}"), ""),
                "lacks #![forbid",
            ),
            (check("tl-simd", &[], "let v = vec![1];", ""), "names `vec`"),
            (
                check(
                    "tl-simd",
                    &[],
                    "#[allow(clippy::undocumented_unsafe_blocks)]",
                    "",
                ),
                "names `undoc",
            ),
            (
                check(
                    "tl-mnist",
                    &[],
                    &format!("{FORBID}use tl_nn::internal;"),
                    "",
                ),
                "names `internal`",
            ),
            (
                check("tl-simd", &[], "", "pub fn tl_simd::f() -> pulp::Arch"),
                "a type of pulp",
            ),
            (
                check("tl-simd", &[], "", "pub enum tl_simd::Isa"),
                "non_exhaustive",
            ),
        ] {
            assert!(found.contains(expected), "{expected}: {found}");
        }
    }
}
