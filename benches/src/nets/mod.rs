//! The nets of `peers/nets.py`. From one seed they draw PyTorch's weights and batches.

mod forecaster;
mod gpt;
mod pinn;
mod resnet;
mod unet;

use tl_nn::prelude::*;

use crate::data::BATCHES;

/// An input and its target.
type Batch = (Tensor, Tensor);

/// The loss of a model on an input and its target.
type Objective = fn(&dyn Layer, &Batch, &mut Mode<'_>) -> Result<Tensor>;

/// A model, how its batches are drawn, and what it is trained on.
pub struct Net {
    /// Draws the model's weights.
    pub model: fn(&mut Rng) -> Result<Box<dyn Layer>>,
    /// Draws an input and its target.
    pub batch: fn(&mut Rng) -> Result<Batch>,
    loss: Objective,
}

/// Each net under its name.
pub const NETS: &[(&str, Net)] = &[
    ("gpt", gpt::NET),
    ("lstm", forecaster::LSTM),
    ("gru", forecaster::GRU),
    ("resnet", resnet::NET),
    ("unet", unet::NET),
    ("pinn", pinn::NET),
];

impl Net {
    /// A step of AdamW on the batch of the given index, which returns the loss.
    pub fn trainer(&self, seed: u64) -> Result<impl FnMut(usize) -> Result<f64> + use<>> {
        let mut rng = Rng::torch(seed);
        let mut model = (self.model)(&mut rng)?;
        let batches = (0..BATCHES).map(|_| (self.batch)(&mut rng));
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let (mut optimizer, objective) = (AdamW::new(1e-3), self.loss);
        Ok(move |index: usize| {
            let loss = objective(&*model, &batches[index], &mut Mode::train(&mut rng))?;
            optimizer.step(&mut model, &loss.backward()?)?;
            loss.item::<f32>().map(f64::from)
        })
    }
}
