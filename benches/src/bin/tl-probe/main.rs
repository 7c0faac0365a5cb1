//! The measurements of `cargo xtask bench` other than the reference workloads.

#![forbid(unsafe_code)]

mod drift;
mod ops;
#[path = "../../../../crates/tl-nn/examples/resnet/model.rs"]
mod resnet;
mod shapes;
#[cfg(unix)]
mod usage;

use std::hint::black_box;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use serde_json::Value;
use tl_benches::timing::Timing;
use tl_benches::{sgd, sweep, trainer};
use tl_nn::prelude::{
    DType, Layer, Module, Rng, StateDict, Tensor, cross_entropy, set_num_threads,
};
use tl_simd::internal::multiply_add_burst;

/// Takes one measurement, and prints one JSON line
#[derive(Parser)]
enum Probe {
    /// Time a training step of one of the nets in benches/nets.json
    Sweep {
        #[arg(long)]
        net: String,
        /// Call the layers one at a time instead of through `Sequential`
        #[arg(long)]
        unfused: bool,
        #[command(flatten)]
        timing: Timing,
    },
    /// Time the product of two square matrices
    Gemm {
        #[arg(long)]
        size: usize,
        #[arg(long, default_value = "f32")]
        dtype: Float,
        #[command(flatten)]
        timing: Timing,
    },
    /// Time one core's multiply-adds in registers, which nothing can beat
    Peak {
        #[arg(long, default_value = "f32")]
        dtype: Float,
        #[command(flatten)]
        timing: Timing,
    },
    /// Time single ops of the table that is tested against PyTorch, at a small and a large size
    Ops(ops::Ops),
    /// Time single ops on the shapes that arrive on standard input, with a line for each
    Shapes,
    /// Time ResNet-18 on one image
    Resnet {
        /// The safetensors file of timm/resnet18.a1_in1k
        weights: PathBuf,
        #[command(flatten)]
        timing: Timing,
    },
    /// Compare the step time late in a run, where most gradients are zero, with that at its start
    Drift(drift::Drift),
    /// Measure the CPU time that the process uses after its last step
    #[cfg(unix)]
    Idle(Timing),
    /// Run a command and measure its peak resident memory
    #[cfg(unix)]
    Resident {
        #[arg(required = true, last = true)]
        command: Vec<std::ffi::OsString>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Float {
    F32,
    F64,
}

fn main() -> Result<()> {
    let line = match Probe::parse() {
        Probe::Sweep {
            net,
            unfused,
            timing,
        } => time_net(&net, unfused, &timing),
        Probe::Gemm {
            size,
            dtype,
            timing,
        } => time_gemm(size, dtype, &timing),
        Probe::Peak { dtype, timing } => time_peak(dtype, &timing),
        Probe::Ops(ops) => ops.measure(),
        Probe::Shapes => return shapes::serve(),
        Probe::Resnet { weights, timing } => time_resnet(&weights, &timing),
        Probe::Drift(drift) => drift.measure(),
        #[cfg(unix)]
        Probe::Idle(timing) => usage::idle(&timing),
        #[cfg(unix)]
        Probe::Resident { command } => usage::resident(&command),
    }?;
    println!("{line}");
    Ok(())
}

fn time_resnet(weights: &Path, timing: &Timing) -> Result<Value> {
    set_num_threads(timing.threads.get());
    let mut rng = Rng::torch(0);
    let image = Tensor::randn([1, 3, 224, 224], DType::F32, &mut rng)?;
    let mut model = resnet::ResNet18::new(1000, &mut rng)?;
    model.load_state_dict(&StateDict::load(weights)?)?;
    timing.measure("resnet", |_| {
        Ok(model.predict(&image)?.get::<f32>([0, 0])?.into())
    })
}

fn time_net(name: &str, unfused: bool, timing: &Timing) -> Result<Value> {
    set_num_threads(timing.threads.get());
    let nets = sweep::nets();
    let net = nets.iter().find(|net| net.name == name).with_context(|| {
        let names: Vec<&str> = nets.iter().map(|net| net.name.as_str()).collect();
        format!(
            "there is no net {name}; expected one of {}",
            names.join(", ")
        )
    })?;
    let models = net.build(&mut Rng::new(0))?;
    let batches = net.batches(&models)?;
    let parameters: usize = models
        .sequential
        .state_dict()
        .iter()
        .map(|(_, tensor)| tensor.numel())
        .sum();
    let mut line = if unfused {
        timing.measure(name, trainer(models.unfused, sgd(), cross_entropy, batches))?
    } else {
        timing.measure(
            name,
            trainer(models.sequential, sgd(), cross_entropy, batches),
        )?
    };
    line["parameters"] = parameters.into();
    Ok(line)
}

fn time_gemm(size: usize, dtype: Float, timing: &Timing) -> Result<Value> {
    set_num_threads(timing.threads.get());
    let dtype = match dtype {
        Float::F32 => DType::F32,
        Float::F64 => DType::F64,
    };
    let mut rng = Rng::new(0);
    let a = Tensor::rand([size, size], dtype, &mut rng)?;
    let b = Tensor::rand([size, size], dtype, &mut rng)?;
    timing.measure("gemm", |_| black_box(a.matmul(&b)).map(|_| 0.0))
}

fn time_peak(dtype: Float, timing: &Timing) -> Result<Value> {
    const ROUNDS: usize = 100_000;
    let burst = match dtype {
        Float::F32 => multiply_add_burst::<f32>,
        Float::F64 => multiply_add_burst::<f64>,
    };
    let mut flops = 0;
    let mut line = timing.measure("peak", |_| {
        flops = burst(black_box(ROUNDS));
        Ok(0.0)
    })?;
    line["flops"] = flops.into();
    Ok(line)
}
