//! The models of `peers/models.py`, each as a `Sequential`.

use tl_nn::prelude::*;

/// 8 → 64 → 64 → 4 with tanh.
pub fn tiny(rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Linear::new(8, 64, rng)?)
        .then(Tanh)
        .then(Linear::new(64, 64, rng)?)
        .then(Tanh)
        .then(Linear::new(64, 4, rng)?))
}

/// 784 → 128 → 10.
pub fn mlp(dtype: DType, rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Flatten::new())
        .then(Linear::builder(784, 128).dtype(dtype).build(rng)?)
        .then(Relu)
        .then(Linear::builder(128, 10).dtype(dtype).build(rng)?))
}

/// 784 → 1024 → 1024 → 10.
pub fn wide(rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Flatten::new())
        .then(Linear::new(784, 1024, rng)?)
        .then(Relu)
        .then(Linear::new(1024, 1024, rng)?)
        .then(Relu)
        .then(Linear::new(1024, 10, rng)?))
}

/// Two pooled 5×5 convolutions and three linear layers.
pub fn lenet(rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Conv2d::builder(1, 6, 5).padding(2).build(rng)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(6, 16, 5, rng)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten::new())
        .then(Linear::new(400, 120, rng)?)
        .then(Relu)
        .then(Linear::new(120, 84, rng)?)
        .then(Relu)
        .then(Linear::new(84, 10, rng)?))
}

/// Two 3×3 convolutions, one pooling and two linear layers.
pub fn cnn(rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Conv2d::new(1, 32, 3, rng)?)
        .then(Relu)
        .then(Conv2d::new(32, 64, 3, rng)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten::new())
        .then(Linear::new(9216, 128, rng)?)
        .then(Relu)
        .then(Linear::new(128, 10, rng)?))
}
