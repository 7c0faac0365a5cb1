//! Standardising the input of a network.

use std::fmt;

use serde::{Deserialize, Serialize};
use tl_data::ImageDataset;
use tl_nn::prelude::*;

/// The root mean square of MNIST's pixels, from 0 to 1. The recipes were tuned at this scale.
const TARGET_RMS: f64 = 1.0 / 3.0;
/// Enough for strokes one level of 255 off their background. Nearly blank images get no more.
const MAX_GAIN: f64 = 256.0;
/// At most this many images are measured, spread evenly over the set.
const SAMPLES: usize = 2000;

/// A network's first layer, which turns a byte into `(pixel - background) / 255 * gain`.
///
/// The background is the median and not the mean, so that it becomes exactly 0, which the kernels
/// skip. The gain is a power of two, so data that is close to MNIST's scale isn't changed at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    /// One for each channel.
    background: Vec<u8>,
    /// Negative for dark strokes on a light background.
    gain: f64,
}

impl Scaling {
    pub fn identity(channels: usize) -> Self {
        Self {
            background: vec![0; channels],
            gain: 1.0,
        }
    }

    pub fn measure(set: &ImageDataset) -> Self {
        let mut background = Vec::new();
        let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for channel in 0..set.image_shape()[0] {
            let histogram = histogram(set, channel);
            let median = median(&histogram);
            for (level, pixels) in (0..=u8::MAX).zip(histogram) {
                let offset = (f64::from(level) - f64::from(median)) / 255.0;
                count += pixels as f64;
                sum += pixels as f64 * offset;
                squares += pixels as f64 * offset * offset;
            }
            background.push(median);
        }
        let mut gain = 1.0;
        if squares > 0.0 {
            let exact = TARGET_RMS / (squares / count).sqrt();
            gain = exact.log2().round().exp2().min(MAX_GAIN).copysign(sum);
        }
        Self { background, gain }
    }

    pub fn channels(&self) -> usize {
        self.background.len()
    }

    pub fn is_identity(&self) -> bool {
        *self == Self::identity(self.channels())
    }
}

impl_module!(Scaling {} skip { background, gain });

impl Layer for Scaling {
    /// Takes pixels that are already divided by 255.
    fn forward(&self, images: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        let background = Tensor::from_slice(&self.background, [self.channels(), 1, 1])?;
        let background = background.to_dtype(DType::F64)?.try_div(255.0)?;
        let mut scaled = images.try_sub(background.to_dtype(images.dtype())?)?;
        scaled.mul_(self.gain)?;
        Ok(scaled)
    }
}

impl fmt::Display for Scaling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.background[..] {
            [grey] => write!(f, "(pixel - {grey})")?,
            colour => write!(f, "(pixel - {colour:?})")?,
        }
        write!(f, " / 255 * {}", self.gain)
    }
}

fn histogram(set: &ImageDataset, channel: usize) -> [usize; 256] {
    let [_, height, width] = set.image_shape();
    let area = height * width;
    let rows = (0..set.len()).step_by(set.len().div_ceil(SAMPLES).max(1));
    let mut counts = [0; 256];
    for image in rows.filter_map(|row| set.image(row)) {
        for &pixel in &image[channel * area..][..area] {
            counts[usize::from(pixel)] += 1;
        }
    }
    counts
}

fn median(histogram: &[usize; 256]) -> u8 {
    let total: usize = histogram.iter().sum();
    let mut seen = 0;
    let reaches_half = |&level: &u8| {
        seen += histogram[usize::from(level)];
        2 * seen >= total
    };
    (0..=u8::MAX).find(reaches_half).unwrap_or(0)
}
