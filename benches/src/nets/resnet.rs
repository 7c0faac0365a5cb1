//! A residual net for 32×32 colour pictures, with batch norm.

use tl_nn::prelude::*;

use super::Net;

pub const NET: Net = Net {
    model: |rng| Ok(Box::new(Resnet::new(rng)?)),
    batch: |rng| {
        Ok((
            Tensor::rand([32, 3, 32, 32], DType::F32, rng)?,
            Tensor::randint([32], 0, 10, DType::I64, rng)?,
        ))
    },
    loss: |model, (x, labels), mode| cross_entropy(&model.forward(x, mode)?, labels),
};

fn conv(inputs: usize, outputs: usize, stride: usize, rng: &mut Rng) -> Result<Conv2d> {
    Conv2d::builder(inputs, outputs, 3)
        .stride(stride)
        .padding(1)
        .bias(false)
        .build(rng)
}

#[derive(Clone, Debug)]
struct Residual {
    conv1: Conv2d,
    bn1: BatchNorm2d,
    conv2: Conv2d,
    bn2: BatchNorm2d,
    skip: Option<Conv2d>,
}
impl_module!(Residual {
    conv1,
    bn1,
    conv2,
    bn2,
    skip
});

impl Residual {
    fn new(inputs: usize, outputs: usize, rng: &mut Rng) -> Result<Self> {
        let stride = outputs / inputs;
        Ok(Self {
            conv1: conv(inputs, outputs, stride, rng)?,
            bn1: BatchNorm2d::new(outputs)?,
            conv2: conv(outputs, outputs, 1, rng)?,
            bn2: BatchNorm2d::new(outputs)?,
            skip: (stride > 1)
                .then(|| {
                    Conv2d::builder(inputs, outputs, 1)
                        .stride(stride)
                        .build(rng)
                })
                .transpose()?,
        })
    }
}

impl Layer for Residual {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let y = self
            .bn1
            .forward(&self.conv1.forward(x, mode)?, mode)?
            .relu()?;
        let y = self.bn2.forward(&self.conv2.forward(&y, mode)?, mode)?;
        match &self.skip {
            Some(skip) => (y + skip.forward(x, mode)?).relu(),
            None => (y + x).relu(),
        }
    }
}

struct Resnet {
    stem: Conv2d,
    bn: BatchNorm2d,
    blocks: Sequential,
    head: Linear,
}
impl_module!(Resnet {
    stem,
    bn,
    blocks,
    head
});

impl Resnet {
    fn new(rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            stem: conv(3, 32, 1, rng)?,
            bn: BatchNorm2d::new(32)?,
            blocks: Sequential::new()
                .then(Residual::new(32, 32, rng)?)
                .then(Residual::new(32, 64, rng)?)
                .then(Residual::new(64, 128, rng)?),
            head: Linear::new(128, 10, rng)?,
        })
    }
}

impl Layer for Resnet {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let x = self
            .bn
            .forward(&self.stem.forward(x, mode)?, mode)?
            .relu()?;
        self.head
            .forward(&self.blocks.forward(&x, mode)?.mean([2, 3])?, mode)
    }
}
