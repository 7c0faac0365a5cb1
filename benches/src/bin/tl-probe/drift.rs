//! Whether steps slow down once optimizer state has decayed towards subnormal numbers.

use std::time::Instant;

use serde_json::{Value, json};
use tl_benches::data::{BATCHES, Target, batches};
use tl_benches::timing::median;
use tl_benches::{sgd, trainer};
use tl_nn::prelude::*;

const INPUTS: usize = 256;
const SAMPLES: usize = 8;
/// Short enough that a new model's momentum is still far from subnormal at the end.
const TIMED_STEPS: usize = 200;

#[derive(clap::Args)]
pub struct Drift {
    #[arg(long)]
    optimizer: Kind,
    /// The run's length. Adam's second moment takes about 80,000 steps to become subnormal
    #[arg(long, default_value_t = 150_000)]
    steps: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Sgd,
    Adam,
}

impl Drift {
    pub fn measure(&self) -> anyhow::Result<Value> {
        set_num_threads(1);
        Ok(match self.optimizer {
            Kind::Sgd => compare(self.steps, sgd)?,
            Kind::Adam => compare(self.steps, || Adam::new(1e-3))?,
        })
    }
}

/// The old run takes turns with new ones, so that a change in the machine's speed affects both.
fn compare<O: Optimizer>(steps: usize, optimizer: impl Fn() -> O) -> Result<Value> {
    let mut old = start_run(optimizer())?;
    (0..steps).try_for_each(|step| old(step % BATCHES).map(drop))?;
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for _ in 0..25 {
        early.push(mean_micros(start_run(optimizer())?)?);
        late.push(mean_micros(&mut old)?);
    }
    Ok(json!({ "steps": steps, "early_us": median(&mut early), "late_us": median(&mut late) }))
}

/// One step sets all of the optimizer's state. In the others, seven inputs in eight are always zero.
fn start_run<O: Optimizer>(optimizer: O) -> Result<impl FnMut(usize) -> Result<f64>> {
    let rng = &mut Rng::new(0);
    let model = Sequential::new()
        .then(Linear::new(INPUTS, 32, rng)?)
        .then(Tanh)
        .then(Linear::new(32, 10, rng)?);
    let dense = batches(&[SAMPLES, INPUTS], Target::Classes(10), DType::F32)?;
    let mask: Vec<f32> = (0..INPUTS)
        .map(|input| f32::from(input < INPUTS / 8))
        .collect();
    let mask = Tensor::from_slice(&mask, [INPUTS])?;
    let mut data: Vec<_> = dense.iter().map(|(x, y)| (x * &mask, y.clone())).collect();
    data.push(dense[0].clone());
    let mut step = trainer(model, optimizer, cross_entropy, data);
    step(BATCHES)?;
    Ok(step)
}

fn mean_micros(mut step: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    let start = Instant::now();
    (0..TIMED_STEPS).try_for_each(|index| step(index % BATCHES).map(drop))?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / TIMED_STEPS as f64)
}
