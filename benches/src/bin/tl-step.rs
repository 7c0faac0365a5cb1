//! Times one step of a reference workload, by the protocol of the peers.

#![forbid(unsafe_code)]

use std::hint::black_box;
use std::num::NonZero;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use serde_json::json;
use tl_benches::data::{BATCHES, Target, batches};
use tl_benches::nets::NETS;
use tl_benches::timing::Timing;
use tl_benches::{handwritten, sgd, trainer, workloads};
use tl_nn::prelude::*;

/// The workloads of `peers/models.py`. Those of `peers/nets.py` are in `NETS`.
const MODELS: [&str; 8] = [
    "tiny",
    "mlp",
    "mlp-f64",
    "wide",
    "lenet",
    "cnn",
    "mlp-infer",
    "lenet-infer",
];

/// Times one step of a reference workload, and prints one JSON line
#[derive(Parser)]
struct Args {
    #[arg(long, value_parser = PossibleValuesParser::new(MODELS.into_iter().chain(NETS.iter().map(|net| net.0))))]
    workload: String,
    /// How the model is written, for the workloads up to lenet-infer
    #[arg(long, default_value = "sequential")]
    style: Style,
    /// Multiplies the batch size of those workloads
    #[arg(long, default_value = "1")]
    batch_scale: NonZero<u16>,
    /// Seeds the weights, and for the later workloads the batches too, as `torch.manual_seed` does
    #[arg(long, default_value = "0")]
    seed: u64,
    /// Prints this many first losses, and times nothing
    #[arg(long)]
    losses: Option<usize>,
    #[command(flatten)]
    timing: Timing,
}

#[derive(Clone, Copy, ValueEnum)]
enum Style {
    Sequential,
    Handwritten,
}

/// Takes a batch's index, and returns the loss.
type Step = Box<dyn FnMut(usize) -> Result<f64>>;

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    set_num_threads(args.timing.threads.get());
    let mut step: Step = match NETS.iter().find(|(name, _)| *name == args.workload) {
        Some((_, net)) => Box::new(net.trainer(args.seed)?),
        None => args.step_of(args.model()?)?,
    };
    let line = match args.losses {
        Some(count) => json!(
            (0..count)
                .map(|i| step(i % BATCHES))
                .collect::<Result<Vec<_>>>()?
        ),
        None => args.timing.measure(&args.workload, step)?,
    };
    println!("{line}");
    Ok(())
}

impl Args {
    fn dtype(&self) -> DType {
        match &*self.workload {
            "mlp-f64" => DType::F64,
            _ => DType::F32,
        }
    }

    fn model(&self) -> Result<Box<dyn Layer>> {
        use Style::*;
        let (rng, dtype) = (&mut Rng::new(self.seed), self.dtype());
        Ok(match (&*self.workload, self.style) {
            ("tiny", Sequential) => Box::new(workloads::tiny(rng)?),
            ("tiny", Handwritten) => Box::new(handwritten::tiny(rng)?),
            ("wide", Sequential) => Box::new(workloads::wide(rng)?),
            ("wide", Handwritten) => Box::new(handwritten::wide(rng)?),
            ("lenet" | "lenet-infer", Sequential) => Box::new(workloads::lenet(rng)?),
            ("lenet" | "lenet-infer", Handwritten) => Box::new(handwritten::lenet(rng)?),
            ("cnn", Sequential) => Box::new(workloads::cnn(rng)?),
            ("cnn", Handwritten) => Box::new(handwritten::cnn(rng)?),
            (_, Sequential) => Box::new(workloads::mlp(dtype, rng)?),
            (_, Handwritten) => Box::new(handwritten::mlp(dtype, rng)?),
        })
    }

    fn step_of(&self, model: Box<dyn Layer>) -> Result<Step> {
        let scale = usize::from(self.batch_scale.get());
        let digits = |batch| {
            batches(
                &[batch * scale, 1, 28, 28],
                Target::Classes(10),
                self.dtype(),
            )
        };
        Ok(match &*self.workload {
            "tiny" => {
                let data = batches(&[32 * scale, 8], Target::Values(4), self.dtype())?;
                Box::new(trainer(model, Adam::new(1e-3), mse_loss, data))
            }
            "mlp-infer" | "lenet-infer" => {
                let data = digits(1)?;
                Box::new(move |index| black_box(model.predict(&data[index].0)).map(|_| 0.0))
            }
            "wide" => Box::new(trainer(model, sgd(), cross_entropy, digits(256)?)),
            _ => Box::new(trainer(model, sgd(), cross_entropy, digits(64)?)),
        })
    }
}
