//! `cargo xtask api`: each library's public items, against the lists in `docs/api`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use public_api::PublicApi;

use crate::process::{cargo_line, execute, target_dir, workspace_root};

pub const LIBRARIES: [&str; 8] = [
    "tl-mem",
    "tl-simd",
    "tl-par",
    "tl-kernels",
    "tl-tensor",
    "tl-data",
    "tl-nn",
    "tl-onnx",
];

/// Types that users name through a higher crate than the one that defines them.
const REEXPORTS: [(&str, &str); 3] = [
    ("tl_kernels::DType", "tl_tensor::DType"),
    ("tl_kernels::PadMode", "tl_tensor::PadMode"),
    ("tl_kernels::Reduction", "tl_nn::Reduction"),
];

/// Set when cargo runs this program in the place of rustdoc.
pub const AS_RUSTDOC: &str = "XTASK_AS_RUSTDOC";

#[derive(clap::Args)]
pub struct Options {
    /// Write the lists instead of comparing with them
    #[arg(long)]
    update: bool,
}

pub fn list_path(library: &str) -> PathBuf {
    workspace_root().join(format!("docs/api/{library}.txt"))
}

/// Runs rustdoc with this program's arguments, and allows it the unstable JSON output.
pub fn forward_to_rustdoc() -> Result<()> {
    let mut rustdoc = Command::new("rustdoc");
    rustdoc
        .args(env::args_os().skip(1))
        .env("RUSTC_BOOTSTRAP", "1");
    ensure!(rustdoc.status()?.success(), "rustdoc failed");
    Ok(())
}

pub fn run(options: &Options) -> Result<()> {
    let mut rustdoc = cargo_line(
        "doc --locked --no-deps --workspace --lib --features tl-nn/mpi,tl-nn/torch-save",
    );
    // Setting RUSTC_BOOTSTRAP for cargo as a whole would rebuild the dependencies.
    rustdoc
        .env(AS_RUSTDOC, "1")
        .env("RUSTDOC", env::current_exe()?);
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
        let list = list(&api, library);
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

fn list(api: &PublicApi, library: &str) -> String {
    let implements = |item: &str| item.starts_with("impl") && item.contains(" for ");
    let trait_impls = api.items().filter(|item| implements(&item.to_string()));
    let trait_impls: HashSet<_> = trait_impls.map(|item| item.id()).collect();
    let (mut list, mut seen) = (String::new(), HashSet::new());
    for item in api.items() {
        let mut line = without_modules(&item.to_string());
        for (defined, exported) in REEXPORTS.iter().filter(|_| library != "tl-kernels") {
            line = line.replace(defined, exported);
        }
        // The trait says which methods there are.
        let is_implied = !line.starts_with("pub type")
            && item
                .parent_id()
                .is_some_and(|parent| trait_impls.contains(&parent));
        let is_unstable = ["Freeze for", "UnsafeUnpin for", "StructuralPartialEq for"]
            .iter()
            .any(|marker| line.contains(marker));
        // The prelude repeats the members of what it exports.
        if !is_implied && !is_unstable && seen.insert(line.clone()) {
            list += &(line + "\n");
        }
    }
    list
}

/// Shortens `tl_tensor::error::Result` to `tl_tensor::Result`, so that private modules may move.
fn without_modules(item: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let shorten = |piece: &str| {
        let mut segments: Vec<_> = piece.split("::").collect();
        if let Some(at @ 2..) = segments
            .iter()
            .position(|name| name.starts_with(char::is_uppercase))
            && segments[1] != "prelude"
        {
            segments.drain(1..at);
        }
        segments.join("::")
    };
    item.split_inclusive(|c| !is_in_path(c))
        .map(shorten)
        .collect()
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
    fn only_private_modules_are_left_out() {
        let item = "fn a::prelude::B::c(x: &d::e::f::G<h::i::J>) -> Self::K";
        assert_eq!(
            super::without_modules(item),
            "fn a::prelude::B::c(x: &d::G<h::J>) -> Self::K"
        );
    }

    #[test]
    fn a_changed_signature_is_a_removal_and_an_addition() {
        let changes = super::changes("fn a()\nfn b()\n", "fn b()\nfn a(u8)\n");
        assert_eq!(changes, ["- fn a()", "+ fn a(u8)"]);
    }
}
