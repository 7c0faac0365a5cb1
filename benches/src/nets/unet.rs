//! A U-Net of two levels, with group norm.

use tl_nn::prelude::*;

use super::Net;

pub const NET: Net = Net {
    model: |rng| Ok(Box::new(Unet::new(rng)?)),
    batch: |rng| Ok((images(rng)?, images(rng)?)),
    loss: |model, (x, target), mode| mse_loss(&model.forward(x, mode)?, target),
};

fn images(rng: &mut Rng) -> Result<Tensor> {
    Tensor::rand([16, 1, 32, 32], DType::F32, rng)
}

fn stage(inputs: usize, outputs: usize, rng: &mut Rng) -> Result<Sequential> {
    let mut layers = Sequential::new();
    for inputs in [inputs, outputs] {
        layers = layers
            .then(Conv2d::builder(inputs, outputs, 3).padding(1).build(rng)?)
            .then(GroupNorm::new(8, outputs)?)
            .then(Silu);
    }
    Ok(layers)
}

struct Unet {
    down: Sequential,
    middle: Sequential,
    grow: ConvTranspose2d,
    up: Sequential,
    head: Conv2d,
}
impl_module!(Unet {
    down,
    middle,
    grow,
    up,
    head
});

impl Unet {
    fn new(rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            down: stage(1, 32, rng)?,
            middle: stage(32, 64, rng)?,
            grow: ConvTranspose2d::builder(64, 32, 4)
                .stride(2)
                .padding(1)
                .build(rng)?,
            up: stage(64, 32, rng)?,
            head: Conv2d::new(32, 1, 1, rng)?,
        })
    }
}

impl Layer for Unet {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let fine = self.down.forward(x, mode)?;
        let halved = max_pool2d(&fine, MaxPool2dOptions::new(2))?;
        let coarse = self
            .grow
            .forward(&self.middle.forward(&halved, mode)?, mode)?;
        self.head.forward(
            &self.up.forward(&Tensor::cat(&[fine, coarse], 1)?, mode)?,
            mode,
        )
    }
}
