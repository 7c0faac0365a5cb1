//! Standardising the input of a network.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tl_data::ImageDataset;
use tl_nn::prelude::*;

/// On black, data with such a root mean square is like MNIST, for which the recipes were tuned.
const MNIST_LIKE_RMS: Range<f64> = 0.25..0.5;
/// Enough for strokes one level of 255 off their background. Nearly blank images get no more.
const MAX_GAIN: f64 = 1024.0;
/// At most this many images are measured, spread evenly over the set.
const SAMPLES: usize = 2000;

/// A network's first layer, which turns a byte into `(pixel - background) / 255 * gain`.
///
/// The background is a median and not a mean, so that it becomes exactly 0, which the kernels
/// skip. The gain is a power of two, so that it rounds nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    /// One for each channel, or `None` for the median of each channel of each image.
    background: Option<Vec<u8>>,
    /// Negative for dark strokes on a light background.
    gain: f64,
}

impl Scaling {
    pub fn identity(channels: usize) -> Self {
        Self {
            background: Some(vec![0; channels]),
            gain: 1.0,
        }
    }

    /// The scaling that gives `set` a background of 0 and a root mean square of about 1.
    pub fn measure(set: &ImageDataset) -> Self {
        let [channels, height, width] = set.image_shape();
        let area = height * width;
        let (mut shared, mut own) = (Moments::default(), Moments::default());
        let mut background = Vec::new();
        let mut tells_class = false;
        for channel in 0..channels {
            let (mut all, mut medians) = (Histogram::of(&[]), Vec::new());
            for row in (0..set.len()).step_by(set.len().div_ceil(SAMPLES).max(1)) {
                let image = set.image(row).expect("the row is in the set");
                let histogram = Histogram::of(&image[channel * area..][..area]);
                medians.push((set.labels()[row], histogram.median()));
                own.add_around_median(&histogram);
                all.add(&histogram);
            }
            shared.add_around_median(&all);
            background.push(all.median());
            tells_class |= depends_on_class(&medians);
        }
        if background.iter().all(|&level| level == 0) && MNIST_LIKE_RMS.contains(&shared.rms()) {
            return Self::identity(channels);
        }
        // Paper that varies far more than the ink stands out from it would drown the ink.
        let (background, moments) = match 2.0 * own.rms() < shared.rms() && !tells_class {
            true => (None, own),
            false => (Some(background), shared),
        };
        let gain = match moments.rms() {
            0.0 => 1.0,
            rms => (-rms.log2())
                .round()
                .exp2()
                .min(MAX_GAIN)
                .copysign(moments.sum),
        };
        Self { background, gain }
    }

    /// What the layer computes, in ops that can be exported. Its medians take longer.
    pub fn traceable(&self, images: &Tensor) -> Result<Tensor> {
        let background = match &self.background {
            _ if self.is_identity() => return Ok(images.clone()),
            Some(levels) => unit(
                &Tensor::from_slice(levels, [levels.len(), 1, 1])?,
                images.dtype(),
            )?,
            None => {
                let planes = images.flatten(2)?;
                let half = planes.shape()[2].div_ceil(2);
                let (darkest, _) = planes.topk_with(half, 2, false)?;
                darkest.narrow(2, half - 1, 1)?.unsqueeze(3)?
            }
        };
        images.try_sub(background)?.try_mul(self.gain)
    }

    pub fn fits(&self, channels: usize) -> bool {
        (self.background.as_ref()).is_none_or(|levels| levels.len() == channels)
    }

    pub fn is_identity(&self) -> bool {
        *self == Self::identity(self.background.as_ref().map_or(0, Vec::len))
    }
}

impl_module!(Scaling {} skip { background, gain });

impl Layer for Scaling {
    /// Takes bytes that are already divided by 255.
    fn forward(&self, images: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        let background = match &self.background {
            Some(levels) => Tensor::from_slice(levels, [levels.len(), 1, 1])?,
            None => plane_medians(images)?,
        };
        let mut scaled = images.try_sub(unit(&background, images.dtype())?)?;
        scaled.mul_(self.gain)?;
        Ok(scaled)
    }
}

impl fmt::Display for Scaling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.background.as_deref() {
            Some([grey]) => write!(f, "(pixel - {grey})")?,
            Some(colour) => write!(f, "(pixel - {colour:?})")?,
            None => f.write_str("(pixel - its image's median)")?,
        }
        write!(f, " / 255 * {}", self.gain)
    }
}

fn unit(bytes: &Tensor, dtype: DType) -> Result<Tensor> {
    bytes.to_dtype(DType::F64)?.try_div(255.0)?.to_dtype(dtype)
}

/// The median byte of each channel of each image, as `[images, channels, 1, 1]`.
fn plane_medians(images: &Tensor) -> Result<Tensor> {
    let shape = images.shape();
    let bytes = images
        .mul_add(255.0, 0.5)?
        .to_dtype(DType::U8)?
        .contiguous()?;
    let planes = bytes.as_slice::<u8>()?.chunks(shape[2] * shape[3]);
    let medians = Vec::from_iter(planes.map(|plane| Histogram::of(plane).median()));
    Tensor::from_slice(&medians, [shape[0], shape[1], 1, 1])
}

/// Whether the classes explain clearly more of the variance of these levels than chance would.
fn depends_on_class(levels: &[(u32, u8)]) -> bool {
    let count = levels.len() as f64;
    let mean = levels
        .iter()
        .map(|&(_, level)| f64::from(level))
        .sum::<f64>()
        / count;
    let (mut total, mut classes) = (0.0, BTreeMap::new());
    for &(class, level) in levels {
        let offset = f64::from(level) - mean;
        total += offset * offset;
        let (members, sum) = classes.entry(class).or_insert((0.0, 0.0));
        *members += 1.0;
        *sum += offset;
    }
    let between: f64 = classes
        .values()
        .map(|(members, sum)| sum * sum / members)
        .sum();
    let by_chance = classes.len() as f64 / count;
    between > total * (3.0 * by_chance).clamp(0.05, 0.5)
}

struct Histogram([usize; 256]);

impl Histogram {
    fn of(pixels: &[u8]) -> Self {
        let mut counts = [0; 256];
        pixels
            .iter()
            .for_each(|&pixel| counts[usize::from(pixel)] += 1);
        Self(counts)
    }

    fn add(&mut self, other: &Self) {
        (self.0.iter_mut().zip(other.0)).for_each(|(count, more)| *count += more);
    }

    /// The lower of two middle values, as in PyTorch.
    fn median(&self) -> u8 {
        let (total, mut seen) = (self.0.iter().sum(), 0);
        let reaches_half = |&level: &u8| {
            seen += self.0[usize::from(level)];
            2 * seen >= total
        };
        (0..=u8::MAX).find(reaches_half).unwrap_or(0)
    }
}

/// Sums over the differences of pixels from their background, divided by 255.
#[derive(Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add_around_median(&mut self, histogram: &Histogram) {
        let median = f64::from(histogram.median());
        for (level, count) in (0..=u8::MAX).zip(histogram.0) {
            let (offset, count) = ((f64::from(level) - median) / 255.0, count as f64);
            self.count += count;
            self.sum += count * offset;
            self.squares += count * offset * offset;
        }
    }

    fn rms(&self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }
}
