//! ResNet-18. The fields have the names that timm and torchvision give them, so their weights load
//! as published.

use tl_nn::prelude::*;

pub struct ResNet18 {
    conv1: Conv2d,
    bn1: BatchNorm2d,
    layer1: Sequential,
    layer2: Sequential,
    layer3: Sequential,
    layer4: Sequential,
    fc: Linear,
}
impl_module!(ResNet18 {
    conv1,
    bn1,
    layer1,
    layer2,
    layer3,
    layer4,
    fc
});

impl ResNet18 {
    pub fn new(classes: usize, rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            conv1: conv(3, 64, 7, 2, rng)?,
            bn1: BatchNorm2d::new(64)?,
            layer1: stage(64, 64, 1, rng)?,
            layer2: stage(64, 128, 2, rng)?,
            layer3: stage(128, 256, 2, rng)?,
            layer4: stage(256, 512, 2, rng)?,
            fc: Linear::new(512, classes, rng)?,
        })
    }
}

impl Layer for ResNet18 {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let x = self
            .bn1
            .forward(&self.conv1.forward(x, mode)?, mode)?
            .relu()?;
        let mut x = max_pool2d(&x, MaxPool2dOptions::new(3).stride(2).padding(1))?;
        for stage in [&self.layer1, &self.layer2, &self.layer3, &self.layer4] {
            x = stage.forward(&x, mode)?;
        }
        self.fc
            .forward(&adaptive_avg_pool2d(&x, 1)?.flatten(1)?, mode)
    }
}

fn conv(
    inputs: usize,
    outputs: usize,
    size: usize,
    stride: usize,
    rng: &mut Rng,
) -> Result<Conv2d> {
    Conv2d::builder(inputs, outputs, size)
        .stride(stride)
        .padding(size / 2)
        .bias(false)
        .build(rng)
}

fn stage(inputs: usize, outputs: usize, stride: usize, rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Block::new(inputs, outputs, stride, rng)?)
        .then(Block::new(outputs, outputs, 1, rng)?))
}

/// Two convolutions, whose result is added to their input.
#[derive(Clone, Debug)]
struct Block {
    conv1: Conv2d,
    bn1: BatchNorm2d,
    conv2: Conv2d,
    bn2: BatchNorm2d,
    /// Gives the input the result's shape. It is empty if the two agree already.
    downsample: Sequential,
}
impl_module!(Block {
    conv1,
    bn1,
    conv2,
    bn2,
    downsample
});

impl Block {
    fn new(inputs: usize, outputs: usize, stride: usize, rng: &mut Rng) -> Result<Self> {
        let mut downsample = Sequential::new();
        if stride != 1 || inputs != outputs {
            downsample = downsample
                .then(conv(inputs, outputs, 1, stride, rng)?)
                .then(BatchNorm2d::new(outputs)?);
        }
        Ok(Self {
            conv1: conv(inputs, outputs, 3, stride, rng)?,
            bn1: BatchNorm2d::new(outputs)?,
            conv2: conv(outputs, outputs, 3, 1, rng)?,
            bn2: BatchNorm2d::new(outputs)?,
            downsample,
        })
    }
}

impl Layer for Block {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let y = self
            .bn1
            .forward(&self.conv1.forward(x, mode)?, mode)?
            .relu()?;
        let y = self.bn2.forward(&self.conv2.forward(&y, mode)?, mode)?;
        (y + self.downsample.forward(x, mode)?).relu()
    }
}
