//! The choices of `--augment`.

use clap::ValueEnum;
use tl_data::{Augmentation, ImageDataset, Preparation};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Augment {
    /// Leave the images as they are
    None,
    /// Small shifts, which suit any image
    Shift,
    /// Small shifts, rotations and zooms, for handwriting
    Affine,
    /// Shifts and mirror images, for photos
    Flip,
}

impl Augment {
    pub fn suiting(set: &ImageDataset) -> Self {
        let preparation = Preparation::for_dataset(set, false);
        let has_characters = preparation.clone().without_redrawing() != preparation;
        match set.image_shape() {
            _ if has_characters => Self::Affine,
            [3, ..] => Self::Flip,
            _ => Self::Shift,
        }
    }

    pub fn augmentation(self) -> Option<Augmentation> {
        let plain = Augmentation::new();
        match self {
            Self::None => None,
            Self::Shift => Some(plain.shift(0.04)),
            Self::Affine => Some(plain.shift(0.07).rotate(10.0).zoom(0.1)),
            Self::Flip => Some(plain.shift(0.1).flip(true)),
        }
    }
}
