//! Building our programs and the peers, and their command lines.

use std::env::consts::{ARCH, EXE_SUFFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io, thread};

use anyhow::{Context, Result};

use super::program::Program;
use super::{Options, Section};
use crate::process::{cargo, execute, target_dir, workspace_root};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Torch,
    Jax,
    Candle,
    Burn,
    Onnxruntime,
    Openvino,
    Ncnn,
    Rten,
    Gemm,
}

impl Peer {
    pub fn label(self) -> &'static str {
        match self {
            Self::Torch => "PyTorch",
            Self::Jax => "JAX",
            Self::Candle => "candle",
            Self::Burn => "burn",
            Self::Onnxruntime => "ONNX Runtime",
            Self::Openvino => "OpenVINO",
            Self::Ncnn => "ncnn",
            Self::Rten => "rten",
            Self::Gemm => "gemm",
        }
    }
}

/// Where the programs are.
pub struct Programs {
    target: PathBuf,
}

impl Programs {
    /// Builds and installs what the chosen sections need.
    pub fn set_up(options: &Options) -> Result<Self> {
        let programs = Self {
            target: target_dir()?,
        };
        let mnist = options.runs(Section::Mnist) && options.data.is_some();
        let mut build = cargo();
        build.args(["build", "--release", "--package", "tl-benches"]);
        let inference = options.runs(Section::Inference);
        if inference {
            build.args(["--package", "tl-onnx", "--features", "cli"]);
        }
        if options.data_for_ranks().is_some() {
            build.args(["--package", "tl-mnist", "--features", "tl-mnist/mpi"]);
        } else if mnist {
            build.args(["--package", "tl-mnist"]);
        }
        execute(
            build
                .current_dir(workspace_root())
                .env("CARGO_TARGET_DIR", &programs.target),
        )?;

        let steps = options.runs(Section::Steps);
        let needs = [
            (
                Peer::Torch,
                "torch",
                steps
                    || mnist
                    || [
                        Section::Sweep,
                        Section::Ops,
                        Section::Shapes,
                        Section::Resnet,
                        Section::Python,
                    ]
                    .into_iter()
                    .any(|section| options.runs(section)),
            ),
            (Peer::Jax, "jax", steps),
            (Peer::Candle, "candle", steps),
            (Peer::Burn, "burn", steps),
            (Peer::Onnxruntime, "onnxruntime", inference),
            (Peer::Openvino, "openvino", inference),
            (Peer::Ncnn, "ncnn", inference),
            (Peer::Rten, "rten", inference),
            (Peer::Gemm, "gemm", options.runs(Section::Gemm)),
        ];
        for (peer, name, needed) in needs {
            if needed && options.uses(peer) && !options.no_setup {
                match peer {
                    Peer::Torch => programs.install(&[
                        "torch",
                        "torchvision",
                        "numpy",
                        "safetensors",
                        "huggingface_hub",
                    ]),
                    Peer::Jax => programs.install(&["jax", "optax"]),
                    Peer::Onnxruntime | Peer::Openvino => programs.install(&[name, "safetensors"]),
                    Peer::Ncnn => programs.install(&["ncnn", "pnnx", "safetensors"]),
                    Peer::Candle | Peer::Burn | Peer::Rten | Peer::Gemm => {
                        programs.build_peer(name)
                    }
                }
                .with_context(|| {
                    format!("cannot set up {name}; `--skip {name}` runs without it")
                })?;
            }
        }
        if inference && !options.no_setup {
            programs.install(&[
                "torch",
                "torchvision",
                "onnxscript",
                "safetensors",
                "huggingface_hub",
            ])?;
            let mut export = Command::new(programs.python());
            execute(
                export
                    .arg(peer_source("export_onnx.py"))
                    .arg(programs.onnx_folder())
                    .stdout(io::stderr()),
            )?;
        }
        // Our own package is built anew even with `--no-setup`, as our programs are.
        if options.runs(Section::Python) && options.uses(Peer::Torch) {
            let mut pip = Command::new(programs.python());
            pip.args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--force-reinstall",
                "--no-deps",
            ]);
            execute(pip.arg(workspace_root().join("crates/tl-py")))?;
        }
        Ok(programs)
    }

    pub fn step(&self, workload: &str, threads: usize) -> Program {
        self.ours("tl-step")
            .option("--workload", workload)
            .option("--threads", threads)
    }

    pub fn probe(&self, measurement: &str) -> Program {
        self.ours("tl-probe").arg(measurement)
    }

    pub fn peak(&self, dtype: &str) -> Program {
        self.probe("peak").option("--dtype", dtype)
    }

    pub fn ours(&self, name: &str) -> Program {
        Program::new(self.target.join(format!("release/{name}{EXE_SUFFIX}")))
    }

    pub fn rust_peer(&self, name: &str) -> Program {
        Program::new(
            self.peer_folder(name)
                .join(format!("release/peer-{name}{EXE_SUFFIX}")),
        )
    }

    pub fn python_peer(&self, script: &str) -> Program {
        Program::new(self.python()).arg(peer_source(script))
    }

    /// Where the inference workloads' files are.
    pub fn onnx_folder(&self) -> PathBuf {
        self.peer_folder("onnx")
    }

    fn peer_folder(&self, name: &str) -> PathBuf {
        self.target.join("peers").join(name)
    }

    fn python(&self) -> PathBuf {
        self.peer_folder("venv").join(if cfg!(windows) {
            "Scripts/python.exe"
        } else {
            "bin/python"
        })
    }

    fn install(&self, packages: &[&str]) -> Result<()> {
        if !self.python().exists() {
            let python = env::var_os("PYTHON").unwrap_or(OsString::from("python3"));
            execute(
                Command::new(python)
                    .args(["-m", "venv"])
                    .arg(self.peer_folder("venv")),
            )?;
        }
        eprintln!("checking the installation of {}", packages.join(", "));
        let mut pip = Command::new(self.python());
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--constraint",
        ]);
        execute(pip.arg(peer_source("versions.txt")).args(packages))
    }

    /// Builds from inside the peer's folder, whose cargo configuration tunes it for this CPU.
    fn build_peer(&self, name: &str) -> Result<()> {
        let mut build = cargo();
        build
            .args(["build", "--release", "--locked"])
            .current_dir(peer_source(name));
        // Either variable would override that configuration.
        build
            .env_remove("RUSTFLAGS")
            .env_remove("CARGO_ENCODED_RUSTFLAGS");
        execute(build.env("CARGO_TARGET_DIR", self.peer_folder(name)))
    }
}

fn peer_source(name: impl AsRef<Path>) -> PathBuf {
    workspace_root().join("benches/peers").join(name)
}

pub fn run_criterion() -> Result<()> {
    execute(
        cargo()
            .args(["bench", "--package", "tl-benches"])
            .current_dir(workspace_root()),
    )
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The value after `name:` in a file of Linux's `/proc`.
pub fn proc_field(path: &str, name: &str) -> Option<String> {
    let table = fs::read_to_string(path).ok()?;
    let mut rows = table.lines().filter_map(|line| line.split_once(':'));
    rows.find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim().to_owned())
}

pub fn machine() -> String {
    let model = proc_field("/proc/cpuinfo", "model name").unwrap_or(ARCH.to_owned());
    format!("{model}, {}", super::table::count(cores(), "core"))
}
