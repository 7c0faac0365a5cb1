//! Rough treatment of the pool and the threads. `cargo xtask sanitize` runs these too.

#[path = "../allocations/counting.rs"]
mod counting;
mod endurance;
mod failures;
mod sharing;

use std::sync::{Mutex, MutexGuard, PoisonError};

use tl_nn::prelude::*;

const BATCH: usize = 12;

/// Has work cut for four cores, whatever the machine. The setting is global, so tests take turns.
fn with_threads() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    tl_par::internal::assume_cores(4);
    set_num_threads(4);
    turn
}

/// Just large enough that its kernels share out their work.
fn model() -> Result<Sequential> {
    let rng = &mut Rng::new(0);
    Ok(Sequential::new()
        .then(Conv2d::new(2, 8, 3, rng)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten::new())
        .then(Linear::new(8 * 7 * 7, 72, rng)?)
        .then(LayerNorm::new([72])?)
        .then(Tanh)
        .then(Linear::new(72, 5, rng)?))
}

fn batch(seed: u64) -> Result<(Tensor, Tensor)> {
    let images = Tensor::rand([BATCH, 2, 16, 16], DType::F32, &mut Rng::new(seed))?;
    let labels: [u8; BATCH] = std::array::from_fn(|row| row as u8 % 5);
    Ok((images, Tensor::from_slice(&labels, [BATCH])?))
}

fn gradients(model: &Sequential, (images, labels): &(Tensor, Tensor)) -> Result<Gradients> {
    cross_entropy(&model.forward(images, &mut Mode::eval())?, labels)?.backward()
}

/// Every bit of the weights and of the optimizer's state.
fn bits(model: &Sequential, optimizer: &Adam) -> Result<[Vec<u8>; 2]> {
    Ok([
        model.state_dict().to_bytes()?,
        optimizer.state_dict(model)?.to_bytes()?,
    ])
}
