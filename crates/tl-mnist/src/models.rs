//! The networks. All but `fast` match `benches/peers/models.py`, parameter names included.

use clap::ValueEnum;
use tl_nn::prelude::*;

/// The channels, height and width that every model takes.
pub const IMAGE_SHAPE: [usize; 3] = [1, 28, 28];
pub const CLASSES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Model {
    /// A small convolutional net, tuned to reach 99% soonest
    Fast,
    /// One hidden layer of 128 units
    Mlp,
    /// Two hidden layers of 1,024 units
    Wide,
    /// LeNet-5, with ReLU and max pooling
    Lenet,
    /// PyTorch's MNIST example, without dropout
    Cnn,
}

impl Model {
    /// Draws the initial weights from `rng`, in PyTorch's order.
    pub fn build(self, dtype: DType, rng: &mut Rng) -> Result<Sequential> {
        let linear = |inputs, outputs| Linear::builder(inputs, outputs).dtype(dtype);
        let conv =
            |inputs, outputs, kernel: usize| Conv2d::builder(inputs, outputs, kernel).dtype(dtype);
        Ok(match self {
            Self::Fast => Sequential::new()
                .named("conv1", conv(1, 8, 5).build(rng)?)
                .then(Relu)
                .then(MaxPool2d::new(2))
                .named("conv2", conv(8, 24, 3).build(rng)?)
                .then(Relu)
                .then(MaxPool2d::new(2))
                .then(Flatten::new())
                .named("fc1", linear(600, 128).build(rng)?)
                .then(Relu)
                .named("fc2", linear(128, CLASSES).build(rng)?),
            Self::Mlp => Sequential::new()
                .then(Flatten::new())
                .named("fc1", linear(784, 128).build(rng)?)
                .then(Relu)
                .named("fc2", linear(128, CLASSES).build(rng)?),
            Self::Wide => Sequential::new()
                .then(Flatten::new())
                .named("fc1", linear(784, 1024).build(rng)?)
                .then(Relu)
                .named("fc2", linear(1024, 1024).build(rng)?)
                .then(Relu)
                .named("fc3", linear(1024, CLASSES).build(rng)?),
            Self::Lenet => Sequential::new()
                .named("conv1", conv(1, 6, 5).padding(2).build(rng)?)
                .then(Relu)
                .then(MaxPool2d::new(2))
                .named("conv2", conv(6, 16, 5).build(rng)?)
                .then(Relu)
                .then(MaxPool2d::new(2))
                .then(Flatten::new())
                .named("fc1", linear(400, 120).build(rng)?)
                .then(Relu)
                .named("fc2", linear(120, 84).build(rng)?)
                .then(Relu)
                .named("fc3", linear(84, CLASSES).build(rng)?),
            Self::Cnn => Sequential::new()
                .named("conv1", conv(1, 32, 3).build(rng)?)
                .then(Relu)
                .named("conv2", conv(32, 64, 3).build(rng)?)
                .then(Relu)
                .then(MaxPool2d::new(2))
                .then(Flatten::new())
                .named("fc1", linear(9216, 128).build(rng)?)
                .then(Relu)
                .named("fc2", linear(128, CLASSES).build(rng)?),
        })
    }
}
