//! `cargo xtask api`: each library's public items, against the lists in `docs/api`.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::process::{cargo_line, execute, target_dir, workspace_root};

pub const LIBRARIES: [&str; 6] = [
    "tl-mem",
    "tl-simd",
    "tl-par",
    "tl-tensor",
    "tl-data",
    "tl-nn",
];

#[derive(clap::Args)]
pub struct Options {
    /// Write the lists instead of comparing with them
    #[arg(long)]
    update: bool,
}

pub fn list_path(library: &str) -> PathBuf {
    workspace_root().join(format!("docs/api/{library}.txt"))
}

pub fn run(options: &Options) -> Result<()> {
    let mut rustdoc = cargo_line("doc --locked --no-deps --lib --all-features");
    rustdoc.args(LIBRARIES.iter().flat_map(|library| ["-p", library]));
    // Only JSON output is unstable; the code is compiled as always.
    rustdoc.env("RUSTC_BOOTSTRAP", "1");
    rustdoc.env("RUSTDOCFLAGS", "-Zunstable-options --output-format json");
    let docs = target_dir()?.join("doc");
    execute(&mut rustdoc)?;

    let mut unchanged = true;
    for library in LIBRARIES {
        let json = docs.join(library.replace('-', "_")).with_extension("json");
        let api = public_api::Builder::from_rustdoc_json(json)
            .omit_blanket_impls(true)
            .include_function_parameter_names(true)
            .build()
            .context("cannot read rustdoc's output; `public-api` has to match the compiler, which is Rust 1.95 for these lists")?;
        let list = condense(api.items().map(ToString::to_string));
        let path = list_path(library);
        let changes = changes(&fs::read_to_string(&path).unwrap_or_default(), &list);
        changes.iter().for_each(|change| println!("{change}"));
        unchanged &= changes.is_empty();
        if options.update {
            let temporary = path.with_extension("tmp");
            fs::write(&temporary, list)?;
            fs::rename(temporary, path)?;
        }
    }
    ensure!(
        unchanged || options.update,
        "the public API has changed. A line with `-` breaks users' programs, so keep a deprecated \
         alias. If users need each line with `+`, run `cargo xtask api --update`"
    );
    Ok(())
}

/// Lists each line once, since the prelude repeats the members of what it exports.
fn condense(items: impl Iterator<Item = String>) -> String {
    let mut seen = HashSet::new();
    let is_noise = |item: &str| {
        [
            "marker::Freeze ",
            "marker::UnsafeUnpin ",
            "marker::StructuralPartialEq ",
        ]
        .iter()
        .any(|unstable| item.contains(unstable))
    };
    let kept = items.filter(|item| !is_noise(item) && seen.insert(item.clone()));
    kept.map(|item| item + "\n").collect()
}

fn changes(old: &str, new: &str) -> Vec<String> {
    let missing = |sign: char, from: &str, within: &str| -> Vec<String> {
        let within: HashSet<_> = within.lines().collect();
        let lines = from.lines().filter(|line| !within.contains(line));
        lines.map(|line| format!("{sign} {line}")).collect()
    };
    [missing('-', old, new), missing('+', new, old)].concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_changed_signature_is_a_removal_and_an_addition() {
        let changes = super::changes("fn a()\nfn b()\n", "fn b()\nfn a(u8)\n");
        assert_eq!(changes, ["- fn a()", "+ fn a(u8)"]);
    }
}
