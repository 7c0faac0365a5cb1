//! `cargo xtask draw`: one web page on which to draw a digit, with its model and its WebAssembly inside.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::wasm;
use crate::process::{cargo_line, execute, require, target_dir, workspace_root};

const PLAYWRIGHT: &str = "playwright-core@1.64.1";

#[derive(clap::Args)]
pub struct Options {
    /// A model of images from `tl-mnist export` [default: train one on the default data]
    #[arg(long, value_name = "FILE.onnx")]
    model: Option<PathBuf>,
    /// Where the page goes [default: draw/index.html in the target folder]
    #[arg(long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Draw digits on the page in Chromium, and check its answers; needs Node and npm
    #[arg(long)]
    test: bool,
    /// Don't optimise the WebAssembly, which builds sooner and makes a larger, slower page
    #[arg(long)]
    quick: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.test {
        require("node", "nodejs")?;
    }
    let (sources, folder) = (
        workspace_root().join("xtask/draw"),
        target_dir()?.join("draw"),
    );
    fs::create_dir_all(&folder)?;
    let model = match &options.model {
        Some(path) => read_model(path)?,
        None => read_model(&train(&folder)?)?,
    };
    let module = build_module(options.quick)?;
    let page = fs::read_to_string(sources.join("page.html"))?
        .replace("{{script}}", &fs::read_to_string(sources.join("page.js"))?)
        .replace("{{model}}", &STANDARD.encode(model))
        .replace("{{module}}", &STANDARD.encode(module));
    let output = std::path::absolute(options.output.clone().unwrap_or(folder.join("index.html")))?;
    fs::write(&output, page).with_context(|| format!("cannot write {}", output.display()))?;
    println!("Open {} in a browser", output.display());
    if options.test {
        let mut install = Command::new("npm");
        install.args("install --silent --no-audit --no-fund --prefix .".split(' '));
        execute(install.arg(PLAYWRIGHT).current_dir(&folder))?;
        let mut test = Command::new("node");
        test.arg(sources.join("test.mjs"))
            .arg(output)
            .arg("screenshot.png");
        execute(test.current_dir(&folder))?;
    }
    Ok(())
}

/// Refuses a plainly wrong file before the long build. The page reports any other fault.
fn read_model(path: &Path) -> Result<Vec<u8>> {
    let file = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {file}"))?;
    let has = |key: &[u8]| bytes.windows(key.len()).any(|window| window == key);
    ensure!(
        has(b"probabilities") && has(b"preparation"),
        "{file} isn't a model of images from `tl-mnist export --load WEIGHTS --output FILE.onnx`"
    );
    Ok(bytes)
}

fn train(folder: &Path) -> Result<PathBuf> {
    let [weights, model] = ["digits.safetensors", "digits.onnx"].map(|name| folder.join(name));
    let tl_mnist = |line| cargo_line(&format!("run --package tl-mnist -- {line}"));
    // Augmentation makes up for part of the difference between a mouse and MNIST's pens.
    execute(tl_mnist("train --augment affine --epochs 10 --save").arg(&weights))?;
    execute(
        tl_mnist("export --load")
            .arg(&weights)
            .arg("--output")
            .arg(&model),
    )?;
    Ok(model)
}

fn build_module(quick: bool) -> Result<Vec<u8>> {
    // The quick one shares the folder, and any standard library, that `cargo xtask wasm` builds.
    let mut build = wasm::for_browser(if quick { "wasm" } else { "wasm-small" })?;
    if !quick {
        let settings = [
            "opt-level='s'",
            "debug-assertions=false",
            "overflow-checks=false",
            "strip=true",
        ];
        build
            .settings
            .extend(settings.map(|setting| format!("profile.cross.{setting}")));
    }
    execute(&mut build.cargo("build -p tl-draw"))?;
    Ok(fs::read(build.output().join("tl_draw.wasm"))?)
}
