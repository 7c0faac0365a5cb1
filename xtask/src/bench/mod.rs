//! `cargo xtask bench`: Markdown tables go to standard output, and progress to standard error.

mod chart;
mod contention;
mod gemm;
mod mnist;
mod ops;
mod program;
mod python;
mod ranks;
mod resnet;
mod scaling;
mod setup;
mod shapes;
mod steps;
mod sweep;
mod table;
mod warm;
mod workloads;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::process::is_installed;
use setup::{Peer, Programs};

#[derive(clap::Args)]
pub struct Options {
    /// Sections to run [default: all; `mnist` and `ranks` only with --data]
    #[arg(long = "section", value_name = "SECTION", value_delimiter = ',')]
    sections: Vec<Section>,
    /// Reference workloads to run [default: all]
    #[arg(long = "workload", value_name = "NAME", value_delimiter = ',', value_parser = workloads::all())]
    workloads: Vec<String>,
    /// Nets of benches/nets.json to run in the sweep [default: all]
    #[arg(long = "net", value_name = "NAME", value_delimiter = ',')]
    nets: Vec<String>,
    /// Time only the ops whose names start with this [default: all]
    #[arg(long = "op", value_name = "NAME", value_delimiter = ',')]
    ops: Vec<String>,
    /// Chooses the random shapes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Peers to neither set up nor run (burn takes the longest to build)
    #[arg(long, value_name = "PEER", value_delimiter = ',')]
    skip: Vec<Peer>,
    /// Thread counts for the steps, inference, the sweep and the ops
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,2")]
    threads: Vec<NonZero<usize>>,
    /// How often each program runs, in turn with the others; its best round counts
    #[arg(long, default_value = "3")]
    rounds: NonZero<usize>,
    /// How long each run measures
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// A folder with the four gzipped files of full MNIST
    #[arg(long, value_name = "DIR", required_if_eq_any([("sections", "mnist"), ("sections", "ranks")]))]
    data: Option<PathBuf>,
    /// Where to draw the chart [default: docs/speed.svg, if no workload or peer is left out]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Use the peers in target/peers as they are, without installing or building them
    #[arg(long)]
    no_setup: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Training steps against every peer
    Steps,
    /// ONNX files against every peer; downloads two models from Hugging Face
    Inference,
    /// Varied nets against tuned PyTorch
    Sweep,
    /// Single ops against PyTorch's
    Ops,
    /// Single ops on random shapes, against PyTorch's
    Shapes,
    /// Eager ResNet-18 against PyTorch; downloads its weights from Hugging Face
    Resnet,
    /// `torch_lite.accelerate` against plain PyTorch
    Python,
    /// Square products against the peak and the `gemm` crate
    Gemm,
    /// A hand-written `forward`, ten times the batch, and long runs
    Scaling,
    /// A second thread on a quiet, busy or one-core machine, and idle workers
    Contention,
    /// Time to 99% and resident memory
    Mnist,
    /// Two MPI ranks against one process; needs Open MPI
    Ranks,
    /// The criterion benchmarks
    Kernels,
}

impl Options {
    fn runs(&self, section: Section) -> bool {
        self.sections.is_empty() || self.sections.contains(&section)
    }

    fn data_for_ranks(&self) -> Option<&Path> {
        (self.data.as_deref()).filter(|_| self.runs(Section::Ranks) && is_installed("mpirun"))
    }

    fn uses(&self, peer: Peer) -> bool {
        !self.skip.contains(&peer)
    }

    fn has_workload(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|other| other == name)
    }

    /// The chosen workloads of `models.py`.
    fn workloads(&self) -> impl Iterator<Item = &'static str> {
        workloads::MODELS
            .into_iter()
            .filter(|name| self.has_workload(name))
    }

    fn threads(&self) -> impl Iterator<Item = usize> {
        self.threads.iter().map(|threads| threads.get())
    }

    /// A peer may use fewer threads than it is allowed, if that suits it better.
    fn threads_up_to(&self, limit: usize) -> impl Iterator<Item = usize> {
        std::iter::once(1).chain(
            self.threads()
                .filter(move |threads| (2..=limit).contains(threads)),
        )
    }
}

pub fn run(options: Options) -> Result<()> {
    // Mistakes should show before the long builds.
    ensure!(
        (0.0..=3600.0).contains(&options.seconds),
        "--seconds must be from 0 to 3600"
    );
    let nets = sweep::chosen_nets(&options)?;
    let ops = ops::chosen_ops(&options)?;
    if let Some(data) = &options.data {
        ensure!(data.is_dir(), "--data {} is not a folder", data.display());
    }
    let programs = Programs::set_up(&options)?;

    println!(
        "Measured on {}. Each program's best of {} interleaved rounds of {} s counts.",
        setup::machine(),
        options.rounds,
        options.seconds
    );
    if options.runs(Section::Steps) || options.runs(Section::Inference) {
        steps::run(&options, &programs)?;
    }
    if options.runs(Section::Sweep) {
        sweep::run(&options, &programs, &nets)?;
    }
    if options.runs(Section::Ops) {
        ops::run(&options, &programs, &ops)?;
    }
    if options.runs(Section::Shapes) {
        shapes::run(&options, &programs)?;
    }
    if options.runs(Section::Resnet) {
        resnet::run(&options, &programs)?;
    }
    if options.runs(Section::Python) {
        python::run(&options, &programs)?;
    }
    if options.runs(Section::Gemm) {
        gemm::run(&options, &programs)?;
    }
    if options.runs(Section::Scaling) {
        scaling::run(&options, &programs)?;
    }
    if options.runs(Section::Contention) {
        contention::run(&options, &programs)?;
    }
    if options.runs(Section::Mnist) {
        match &options.data {
            Some(data) => mnist::run(&options, &programs, data)?,
            None => {
                println!("\nTime to 99% and resident memory were not measured: they need `--data`.")
            }
        }
    }
    if let Some(data) = options.data_for_ranks() {
        ranks::run(&options, &programs, data)?;
    } else if options.runs(Section::Ranks) {
        println!("\nTwo ranks were not measured: they need `--data` and Open MPI.");
    }
    if options.runs(Section::Kernels) {
        setup::run_criterion()?;
    }
    Ok(())
}
