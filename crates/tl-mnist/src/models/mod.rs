//! The networks. On MNIST, `mlp`, `wide`, `lenet` and `cnn` match `benches/peers/models.py`, parameter names included.

mod layers;

use clap::ValueEnum;

use crate::text::spelling;

/// MNIST's channels, height and width.
pub const MNIST_SHAPE: [usize; 3] = [1, 28, 28];
pub const MNIST_CLASSES: usize = 10;

pub const MAX_PIXELS: usize = 512 * 512;
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Model {
    /// A small convolutional net, tuned to reach 99% soonest
    Fast,
    /// What `fast` is for small or few images, and was for all before weights had version 3.
    #[value(skip)]
    FastUnstrided,
    /// A convolutional net with batch norm and augmentation, for the highest accuracy
    Best,
    /// Two hidden layers with dropout, for a table of features
    Tabular,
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
    /// The choice of `--model` that it goes by.
    pub fn choice(self) -> Self {
        match self {
            Self::FastUnstrided => Self::Fast,
            other => other,
        }
    }

    pub fn name(self) -> String {
        spelling(&self.choice())
    }

    /// Whether it trains with AdamW, on a schedule that spans the whole run.
    pub fn has_schedule(self) -> bool {
        matches!(self.choice(), Self::Fast | Self::Best | Self::Tabular)
    }

    /// Whether its recipe smooths the labels. It then standardises and calibrates by default, too.
    pub fn smooths_labels(self) -> bool {
        matches!(self.choice(), Self::Fast | Self::Best)
    }

    pub fn has_batch_norm(self) -> bool {
        self == Self::Best
    }

    pub fn has_dropout(self) -> bool {
        matches!(self, Self::Best | Self::Tabular)
    }

    /// Whether weights of version 2 don't know it.
    pub fn needs_version_3(self) -> bool {
        matches!(self, Self::Fast | Self::Best | Self::Tabular)
    }
}
