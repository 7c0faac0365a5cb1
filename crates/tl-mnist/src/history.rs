//! What happened during a run, which a checkpoint keeps and a report draws.

use anyhow::{Context, Result, ensure};
use tl_nn::prelude::{StateDict, Tensor};

#[derive(Default)]
pub struct History {
    /// The loss of each step's batch.
    pub losses: Vec<f32>,
    /// Whether those include any label smoothing, as in a run that began before version 3.
    /// Otherwise they are the plain cross-entropy, as the test's is.
    pub includes_smoothing: bool,
    /// The share of each step's batch that was classified correctly.
    pub accuracies: Vec<f32>,
    pub tests: Vec<Test>,
    /// The time spent training, without file loading and evaluation.
    pub seconds: f64,
}

/// The score on the test images after `step` steps.
pub struct Test {
    pub step: usize,
    pub accuracy: f64,
    pub loss: f64,
}

fn loss_name(includes_smoothing: bool) -> &'static str {
    if includes_smoothing {
        "loss"
    } else {
        "cross_entropy"
    }
}

impl History {
    pub fn state_dict(&self) -> Result<StateDict> {
        let row = |test: &Test| [test.step as f64, test.accuracy, test.loss];
        let tests: Vec<f64> = self.tests.iter().flat_map(row).collect();
        let series = |values: &[f32]| Tensor::from_slice(values, [values.len()]);
        Ok(StateDict::from_iter([
            (loss_name(self.includes_smoothing), series(&self.losses)?),
            ("accuracy", series(&self.accuracies)?),
            ("test", Tensor::from_slice(&tests, [self.tests.len(), 3])?),
            ("seconds", Tensor::from_slice(&[self.seconds], [])?),
        ]))
    }

    pub fn from_state_dict(state: &StateDict, steps: usize) -> Result<Self> {
        let get = |name| {
            state
                .get(name)
                .with_context(|| format!("it has no history.{name}"))
        };
        let tests = get("test")?.to_vec::<f64>()?;
        let test = |&[step, accuracy, loss]: &[f64; 3]| Test {
            step: step as usize,
            accuracy,
            loss,
        };
        let includes_smoothing = state.get(loss_name(true)).is_some();
        let history = Self {
            losses: get(loss_name(includes_smoothing))?.to_vec()?,
            includes_smoothing,
            accuracies: get("accuracy")?.to_vec()?,
            tests: tests.as_chunks().0.iter().map(test).collect(),
            seconds: get("seconds")?.item()?,
        };
        ensure!(
            [history.losses.len(), history.accuracies.len()] == [steps; 2],
            "its history doesn't have one entry for each of {steps} steps"
        );
        Ok(history)
    }
}
