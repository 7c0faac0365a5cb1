//! Times the lines of the table of ops, as `peers/op_torch.py` does in PyTorch.

#[allow(dead_code)]
#[path = "../../../../crates/tl-nn/tests/pytorch/inputs.rs"]
mod inputs;
#[path = "../../../../crates/tl-nn/tests/pytorch/table.rs"]
mod table;

use anyhow::{Context, Result};
use inputs::{Cases, UPSTREAM, reals};
use serde_json::{Map, Value};
use tl_benches::timing::{Timing, median_micros};
use tl_nn::prelude::{DType, Mode, Rng, Tensor, set_num_threads};

#[derive(clap::Args)]
pub struct Ops {
    /// A name in the table
    #[arg(long = "op", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    timing: Timing,
}

impl Ops {
    pub fn measure(&self) -> Result<Value> {
        set_num_threads(self.timing.threads.get());
        let (cases, mut rng, mut times) = (Cases::committed(), Rng::new(0), Map::new());
        let mode = &mut Mode::train(&mut rng);
        for name in &self.names {
            let mut ops = cases.ops.iter().zip(table::OPS);
            let (op, &(_, run)) = ops
                .find(|(op, _)| op.name == *name)
                .with_context(|| format!("no op is called {name:?}"))?;
            for sizes in &cases.timed {
                let inputs = op.inputs(sizes, DType::F32)?;
                let plain: Vec<Tensor> = inputs.iter().map(Tensor::detach).collect();
                let forward = median_micros(self.timing.seconds, || run(&plain, mode))?;
                times.insert(format!("{name}/{}/forward", sizes.name), forward.into());
                let output = run(&inputs, mode)?;
                if output.tracks_grad() {
                    let upstream =
                        reals(UPSTREAM, output.shape(), false)?.to_dtype(output.dtype())?;
                    let both = median_micros(self.timing.seconds, || {
                        run(&inputs, mode)?.backward_with(&upstream)
                    })?;
                    times.insert(format!("{name}/{}/both", sizes.name), both.into());
                }
            }
        }
        Ok(times.into())
    }
}
