//! The varied nets of `nets.json`, which `peers/sweep_torch.py` builds too.

use std::fmt::Debug;

use serde::Deserialize;
use tl_nn::prelude::*;

use crate::data::{self, Target};

/// A classifier and the input that it is trained on.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Net {
    /// What the command line calls it.
    pub name: String,
    batch: usize,
    /// The shape of one sample.
    input: Vec<usize>,
    layers: Vec<Op>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase", deny_unknown_fields)]
enum Op {
    Conv {
        out: usize,
        kernel: Size,
        stride: Option<Size>,
        padding: Option<Size>,
        dilation: Option<Size>,
        groups: Option<usize>,
    },
    Pool {
        kernel: Size,
        stride: Option<Size>,
        padding: Option<Size>,
    },
    Linear {
        out: usize,
    },
    Relu,
    Tanh,
    Flatten,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Size {
    Square(usize),
    Rectangle([usize; 2]),
}

impl Size {
    fn get(self) -> [usize; 2] {
        match self {
            Self::Square(side) => [side; 2],
            Self::Rectangle(sides) => sides,
        }
    }
}

/// Every net of the sweep.
pub fn nets() -> Vec<Net> {
    serde_json::from_str(include_str!("../nets.json")).expect("nets.json is checked by a test")
}

/// Calls its layers one at a time, as a hand-written `forward` does.
pub struct Unfused {
    layers: Vec<Box<dyn Layer>>,
}

impl_module!(Unfused { layers });

impl Layer for Unfused {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        self.layers
            .iter()
            .try_fold(x.clone(), |x, layer| layer.forward(&x, mode))
    }
}

/// A net in both styles, with the same weights.
pub struct Models {
    /// The layers as a `Sequential`, which may fuse them.
    pub sequential: Sequential,
    /// The layers one at a time.
    pub unfused: Unfused,
    /// One sample after the layers so far. Its shape sizes the next layer.
    sample: Tensor,
}

impl Models {
    fn then(mut self, layer: impl Layer + Clone + Debug + 'static) -> Result<Self> {
        self.sample = layer.predict(&self.sample)?;
        self.unfused.layers.push(Box::new(layer.clone()));
        self.sequential = self.sequential.then(layer);
        Ok(self)
    }

    fn width(&self) -> usize {
        self.sample.shape()[1]
    }

    fn then_op(self, op: Op, rng: &mut Rng) -> Result<Self> {
        let width = self.width();
        match op {
            Op::Conv {
                out,
                kernel,
                stride,
                padding,
                dilation,
                groups,
            } => self.then(
                Conv2d::builder(width, out, kernel.get())
                    .stride(stride.map_or([1; 2], Size::get))
                    .padding(padding.map_or([0; 2], Size::get))
                    .dilation(dilation.map_or([1; 2], Size::get))
                    .groups(groups.unwrap_or(1))
                    .build(rng)?,
            ),
            Op::Pool {
                kernel,
                stride,
                padding,
            } => self.then(
                MaxPool2d::new(kernel.get())
                    .stride(stride.unwrap_or(kernel).get())
                    .padding(padding.map_or([0; 2], Size::get)),
            ),
            Op::Linear { out } => self.then(Linear::new(width, out, rng)?),
            Op::Relu => self.then(Relu),
            Op::Tanh => self.then(Tanh),
            Op::Flatten => self.then(Flatten::new()),
        }
    }
}

impl Net {
    /// Builds the net with fresh weights.
    pub fn build(&self, rng: &mut Rng) -> Result<Models> {
        let empty = Models {
            sequential: Sequential::new(),
            unfused: Unfused { layers: Vec::new() },
            sample: Tensor::zeros(self.shape(1), DType::F32)?,
        };
        self.layers
            .iter()
            .try_fold(empty, |models, &op| models.then_op(op, rng))
    }

    /// Random inputs and labels for `models`.
    pub fn batches(&self, models: &Models) -> Result<Vec<(Tensor, Tensor)>> {
        data::batches(
            &self.shape(self.batch),
            Target::Classes(models.width()),
            DType::F32,
        )
    }

    fn shape(&self, batch: usize) -> Vec<usize> {
        [&[batch], &self.input[..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{sgd, trainer};

    #[test]
    fn every_net_trains_alike_in_both_styles() -> Result<()> {
        for mut net in nets() {
            net.batch = net.batch.min(3);
            let models = net.build(&mut Rng::new(0))?;
            let batches = net.batches(&models)?;
            let mut sequential = trainer(models.sequential, sgd(), cross_entropy, batches.clone());
            let mut unfused = trainer(models.unfused, sgd(), cross_entropy, batches);
            let first = sequential(0)?;
            let second = sequential(0)?;
            assert!(second != first, "{} doesn't train", net.name);
            for expected in [first, second] {
                assert!((unfused(0)? - expected).abs() < 1e-4, "{}", net.name);
            }
        }
        Ok(())
    }
}
