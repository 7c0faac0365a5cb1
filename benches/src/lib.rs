//! What the benchmark programs share. Networks are built and trained through the public API only.

#![forbid(unsafe_code)]

pub mod data;
pub mod handwritten;
pub mod nets;
pub mod sweep;
pub mod timing;
pub mod workloads;

use tl_nn::prelude::*;

// Runs the examples of the README and the docs with the tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/inference.md")]
#[doc = include_str!("../../docs/onnx.md")]
#[doc = include_str!("../../docs/python.md")]
struct Docs;

/// A loss function of the output and the target.
pub type Loss = fn(&Tensor, &Tensor) -> Result<Tensor>;

/// A training step on the batch of the given index, which returns the loss.
pub fn trainer(
    mut model: impl Layer,
    mut optimizer: impl Optimizer,
    loss: Loss,
    batches: Vec<(Tensor, Tensor)>,
) -> impl FnMut(usize) -> Result<f64> {
    let mut rng = Rng::new(0);
    move |index| {
        let (x, y) = &batches[index];
        let loss = loss(&model.forward(x, &mut Mode::train(&mut rng))?, y)?;
        optimizer.step(&mut model, &loss.backward()?)?;
        match loss.dtype() {
            DType::F64 => loss.item(),
            _ => loss.item::<f32>().map(f64::from),
        }
    }
}

/// The optimizer of every classification workload.
pub fn sgd() -> Sgd {
    Sgd::new(0.01).momentum(0.9)
}
