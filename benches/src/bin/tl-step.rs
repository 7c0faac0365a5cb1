//! Times one step of a reference workload, by the protocol of the peers.

#![forbid(unsafe_code)]

use std::hint::black_box;
use std::num::NonZero;

use clap::{Parser, ValueEnum};
use serde_json::Value;
use tl_benches::data::{Target, batches};
use tl_benches::timing::Timing;
use tl_benches::{handwritten, sgd, trainer, workloads};
use tl_nn::prelude::*;

/// Times one step of a reference workload, and prints one JSON line
#[derive(Parser)]
struct Args {
    #[arg(long)]
    workload: Workload,
    /// How the model is written
    #[arg(long, default_value = "sequential")]
    style: Style,
    /// Multiplies the workload's batch size
    #[arg(long, default_value = "1")]
    batch_scale: NonZero<u16>,
    #[command(flatten)]
    timing: Timing,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Tiny,
    Mlp,
    MlpF64,
    Wide,
    Lenet,
    Cnn,
    MlpInfer,
    LenetInfer,
}

#[derive(Clone, Copy, ValueEnum)]
enum Style {
    Sequential,
    Handwritten,
}

fn main() -> anyhow::Result<()> {
    use Workload::*;
    let args = Args::parse();
    set_num_threads(args.timing.threads.get());
    let (rng, dtype) = (&mut Rng::new(0), args.dtype());
    let line = match (args.workload, args.style) {
        (Tiny, Style::Sequential) => args.time(workloads::tiny(rng)?),
        (Tiny, Style::Handwritten) => args.time(handwritten::tiny(rng)?),
        (Mlp | MlpF64 | MlpInfer, Style::Sequential) => args.time(workloads::mlp(dtype, rng)?),
        (Mlp | MlpF64 | MlpInfer, Style::Handwritten) => args.time(handwritten::mlp(dtype, rng)?),
        (Wide, Style::Sequential) => args.time(workloads::wide(rng)?),
        (Wide, Style::Handwritten) => args.time(handwritten::wide(rng)?),
        (Lenet | LenetInfer, Style::Sequential) => args.time(workloads::lenet(rng)?),
        (Lenet | LenetInfer, Style::Handwritten) => args.time(handwritten::lenet(rng)?),
        (Cnn, Style::Sequential) => args.time(workloads::cnn(rng)?),
        (Cnn, Style::Handwritten) => args.time(handwritten::cnn(rng)?),
    }?;
    println!("{line}");
    Ok(())
}

impl Args {
    fn dtype(&self) -> DType {
        if self.workload == Workload::MlpF64 {
            DType::F64
        } else {
            DType::F32
        }
    }

    fn time(&self, model: impl Layer) -> anyhow::Result<Value> {
        let name = self
            .workload
            .to_possible_value()
            .expect("no workload is hidden");
        let (name, scale) = (name.get_name(), usize::from(self.batch_scale.get()));
        let digits = |batch| {
            batches(
                &[batch * scale, 1, 28, 28],
                Target::Classes(10),
                self.dtype(),
            )
        };
        match self.workload {
            Workload::Tiny => {
                let data = batches(&[32 * scale, 8], Target::Values(4), self.dtype())?;
                self.timing
                    .measure(name, trainer(model, Adam::new(1e-3), mse_loss, data))
            }
            Workload::MlpInfer | Workload::LenetInfer => {
                let data = digits(1)?;
                self.timing.measure(name, |index| {
                    black_box(model.predict(&data[index].0)).map(|_| 0.0)
                })
            }
            workload => {
                let data = digits(if workload == Workload::Wide { 256 } else { 64 })?;
                self.timing
                    .measure(name, trainer(model, sgd(), cross_entropy, data))
            }
        }
    }
}
