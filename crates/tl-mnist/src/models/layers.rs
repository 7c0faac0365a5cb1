//! The layers of each network, fitted to the images.

use anyhow::{Result, ensure};
use tl_nn::prelude::*;

use super::{MAX_PIXELS, Model};

/// Along a shorter side than this, convolutions are padded so that they don't use the image up.
const MIN_UNPADDED_SIDE: usize = 16;
/// With a shorter side than this, a stride would lose too much of the image.
const MIN_STRIDED_SIDE: usize = 24;
/// On fewer images, the strided net learns less, and the time that it saves matters little.
const MIN_STRIDED_IMAGES: usize = 20_000;
/// The last pooling widens until no side is longer, which keeps the first linear layer small.
const MAX_POOLED_SIDE: usize = 16;
const DROPOUT: f64 = 0.25;
const MAX_PARAMETERS: usize = 100_000_000;

/// A convolution with its ReLU, as designed for MNIST.
struct Stage {
    filters: usize,
    kernel: usize,
    stride: usize,
    padding: usize,
    pooled: bool,
}

/// A [`Stage`] fitted to an image.
struct Fitted {
    channels: usize,
    filters: usize,
    kernel: usize,
    stride: usize,
    padding: [usize; 2],
    window: [usize; 2],
}

impl Model {
    /// The network that this choice stands for, in a new run on `count` such images.
    pub fn for_images(self, [_, height, width]: [usize; 3], count: usize) -> Self {
        match self {
            Self::Fast if height.min(width) < MIN_STRIDED_SIDE || count < MIN_STRIDED_IMAGES => {
                Self::FastUnstrided
            }
            other => other,
        }
    }

    /// The network that this choice stands for, in saved weights.
    pub fn for_tensors(self, tensors: &StateDict) -> Self {
        let kernel = tensors
            .get("conv1.weight")
            .and_then(|weight| weight.shape().last());
        match self {
            Self::Fast if kernel != Some(&self.design().0[0].kernel) => Self::FastUnstrided,
            other => other,
        }
    }

    pub fn has_convolutions(self) -> bool {
        !self.design().0.is_empty()
    }

    /// The convolutions, and the widths of the hidden linear layers.
    fn design(self) -> (Vec<Stage>, &'static [usize]) {
        let stage = |filters, kernel, padding, pooled| Stage {
            filters,
            kernel,
            stride: 1,
            padding,
            pooled,
        };
        match self {
            Self::Fast => {
                let first = Stage {
                    stride: 2,
                    ..stage(32, 6, 0, true)
                };
                (vec![first, stage(32, 3, 0, false)], &[128])
            }
            Self::FastUnstrided => (vec![stage(8, 5, 0, true), stage(24, 3, 0, true)], &[128]),
            Self::Best => (
                vec![
                    stage(32, 3, 1, true),
                    stage(64, 3, 1, true),
                    stage(64, 3, 1, false),
                ],
                &[128],
            ),
            Self::Tabular => (vec![], &[128, 64]),
            Self::Mlp => (vec![], &[128]),
            Self::Wide => (vec![], &[1024, 1024]),
            Self::Lenet => (
                vec![stage(6, 5, 2, true), stage(16, 5, 0, true)],
                &[120, 84],
            ),
            Self::Cnn => (vec![stage(32, 3, 0, false), stage(64, 3, 0, true)], &[128]),
        }
    }

    /// The convolutions for images of this shape, and how many values they leave.
    fn fit(self, [mut channels, height, width]: [usize; 3]) -> (Vec<Fitted>, usize) {
        let (stages, _) = self.design();
        let mut sides = [height, width];
        let mut fitted = Vec::new();
        for (index, stage) in stages.iter().enumerate() {
            let Stage {
                filters,
                kernel,
                stride,
                pooled,
                ..
            } = *stage;
            let padding = [height, width].map(|side| {
                if side < MIN_UNPADDED_SIDE {
                    kernel / 2
                } else {
                    stage.padding
                }
            });
            sides = [0, 1].map(|axis| (sides[axis] + 2 * padding[axis] - kernel) / stride + 1);
            let window = sides.map(|side| match side {
                _ if side == 1 => 1,
                _ if index + 1 < stages.len() => 1 + usize::from(pooled),
                // Its dense layer would outweigh the rest at the usual limit.
                _ if !pooled => side.div_ceil(MAX_POOLED_SIDE / 2),
                _ => side.div_ceil(MAX_POOLED_SIDE).max(2),
            });
            sides = [0, 1].map(|axis| sides[axis] / window[axis]);
            fitted.push(Fitted {
                channels,
                filters,
                kernel,
                stride,
                padding,
                window,
            });
            channels = filters;
        }
        (fitted, channels.saturating_mul(sides[0] * sides[1]))
    }

    /// The inputs of `fc1`, for images of at most [`MAX_PIXELS`].
    pub fn features(self, image_shape: [usize; 3]) -> usize {
        self.fit(image_shape).1
    }

    /// Whether a batch takes more memory than the weights do, roughly.
    pub fn is_outweighed_by_batch(self, image_shape: [usize; 3], batch_size: usize) -> bool {
        let ([channels, height, width], (stages, widths)) = (image_shape, self.design());
        let planes = channels
            + stages
                .first()
                .map_or(0, |stage| stage.filters / stage.stride.pow(2));
        let batch = batch_size.saturating_mul(planes * height * width);
        batch_size > 1 && batch > self.features(image_shape) * widths[0]
    }

    /// The name of the layer that has one output per class.
    pub fn last_layer(self) -> String {
        format!("fc{}", self.design().1.len() + 1)
    }

    pub fn last_inputs(self) -> usize {
        *self
            .design()
            .1
            .last()
            .expect("every model has a hidden layer")
    }

    /// Refuses images that would make the network unreasonably large.
    pub fn check(self, image_shape: [usize; 3]) -> Result<()> {
        let [channels, height, width] = image_shape;
        ensure!(
            height.saturating_mul(width) <= MAX_PIXELS,
            "{height}×{width} pixels are more than the 512×512 that the models take"
        );
        let parameters = self
            .features(image_shape)
            .saturating_mul(self.design().1[0]);
        ensure!(
            parameters <= MAX_PARAMETERS,
            "images of {channels}×{height}×{width} would give {} {parameters} weights in one layer, \
             and the limit is {MAX_PARAMETERS}",
            self.name()
        );
        Ok(())
    }

    /// Appends the layers to `net`, drawing their weights from `rng` in PyTorch's order.
    pub fn build_onto(
        self,
        mut net: Sequential,
        image_shape: [usize; 3],
        classes: usize,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Sequential> {
        self.check(image_shape)?;
        let (stages, mut inputs) = self.fit(image_shape);
        for (number, stage) in (1..).zip(stages) {
            let conv = Conv2d::builder(stage.channels, stage.filters, stage.kernel);
            let conv = conv
                .stride(stage.stride)
                .padding(stage.padding)
                .dtype(dtype)
                .build(rng)?;
            net = net.named(format!("conv{number}"), conv).then(Relu);
            if stage.window != [1, 1] {
                net = net.then(MaxPool2d::new(stage.window));
            }
            // After the pooling it has a quarter of the work, and the three layers before it are fused.
            if self.has_batch_norm() {
                let norm = BatchNorm2d::builder(stage.filters).dtype(dtype).build()?;
                net = net.named(format!("bn{number}"), norm);
            }
        }
        net = net.then(Flatten::new());
        if self == Self::Best {
            net = net.then(Dropout::new(DROPOUT));
        }
        let mut linear = |inputs, outputs| Linear::builder(inputs, outputs).dtype(dtype).build(rng);
        for (number, &width) in (1..).zip(self.design().1) {
            net = net
                .named(format!("fc{number}"), linear(inputs, width)?)
                .then(Relu);
            if self.has_batch_norm() {
                let norm = BatchNorm1d::builder(width).dtype(dtype).build()?;
                net = net.named(format!("fc{number}_bn"), norm);
            } else if self.has_dropout() {
                net = net.then(Dropout::new(DROPOUT));
            }
            inputs = width;
        }
        Ok(net.named(self.last_layer(), linear(inputs, classes)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_takes_any_shape() -> Result<()> {
        let sides = [1, 2, 3, 8, 15, 16, 17, 24, 35, 71];
        for model in [
            Model::Fast,
            Model::Best,
            Model::Mlp,
            Model::Lenet,
            Model::Cnn,
        ] {
            for (height, width) in sides.into_iter().zip(sides).chain([(1, 40), (150, 5)]) {
                let mut net = model.for_images([3, height, width], 60_000).build_onto(
                    Sequential::new(),
                    [3, height, width],
                    7,
                    DType::F32,
                    &mut Rng::new(0),
                )?;
                let images = Tensor::ones([2, 3, height, width], DType::F32)?;
                let logits = net.forward(&images, &mut Mode::train(&mut Rng::new(0)))?;
                assert_eq!(logits.shape(), [2, 7]);
                let loss = cross_entropy(&logits, &Tensor::from_slice(&[0i64, 6], [2])?)?;
                Sgd::new(0.1).step(&mut net, &loss.backward()?)?;
            }
        }
        Ok(())
    }

    #[test]
    fn large_images_are_pooled_down_or_refused() {
        assert_eq!(Model::Cnn.features([3, 32, 32]), 64 * 14 * 14);
        assert_eq!(Model::Cnn.features([3, 512, 512]), 64 * 15 * 15);
        assert_eq!(Model::Best.features([3, 512, 512]), 64 * 8 * 8);
        assert!(Model::Wide.check([3, 512, 512]).is_err());
        assert!(Model::Fast.check([1, usize::MAX, 2]).is_err());
    }
}
