//! Random changes to training images that keep their class.

use tl_tensor::internal::{Real, data_mut, uninit};

use crate::{DType, Error, ErrorKind, Result, Rng, Tensor};

/// Random shifts, rotations, zooms and mirrorings, drawn anew for each image of a batch.
///
/// The result depends only on the images and the generator. Pixels that come from outside an image
/// repeat its edge, so any background will do.
///
/// ```
/// use tl_data::{Augmentation, DType, ImageDataset, Rng, Split};
///
/// let digits = ImageDataset::mnist_sample(Split::Train);
/// let augmentation = Augmentation::new().shift(0.07).rotate(10.0).zoom(0.1);
/// let (images, labels) = digits.batch(&[0, 1, 2], DType::F32)?;
/// let images = augmentation.apply(&images, &mut Rng::new(0))?;
/// assert_eq!(images.shape(), [3, 1, 28, 28]);
/// # Ok::<(), tl_data::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Augmentation {
    shift: f64,
    degrees: f64,
    zoom: f64,
    flip: bool,
}

/// Where a pixel of the result lies in the source: `origin + x * across + y * down`, each as `[x, y]`.
struct Warp {
    origin: [f32; 2],
    across: [f32; 2],
    down: [f32; 2],
}

impl Augmentation {
    /// One that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves an image along each axis by up to this share of its side, from 0 to 1. Without a
    /// rotation or a zoom it moves by whole pixels, and so stays sharp.
    pub fn shift(mut self, share: f64) -> Self {
        self.shift = share;
        self
    }

    /// Turns an image about its centre by up to so many degrees either way, from 0 to 180.
    pub fn rotate(mut self, degrees: f64) -> Self {
        self.degrees = degrees;
        self
    }

    /// Scales an image by a factor from `1 - share` to `1 + share`. `share` is from 0 to 0.9.
    pub fn zoom(mut self, share: f64) -> Self {
        self.zoom = share;
        self
    }

    /// Swaps left and right in half of the images.
    pub fn flip(mut self, flip: bool) -> Self {
        self.flip = flip;
        self
    }

    /// Changes each of `images`, a `[batch, channels, height, width]` tensor of `f32` or `f64`.
    ///
    /// The result comes from the current memory pool, and has no gradient. A setting outside its
    /// range is an error.
    pub fn apply(&self, images: &Tensor, rng: &mut Rng) -> Result<Tensor> {
        self.check()?;
        let &[_, channels, height, width] = images.shape() else {
            let shape = images.shape();
            let message = format_args!(
                "Augmentation::apply: expected [batch, channels, height, width], got {shape:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        };
        let (images, shape) = (images.detach().contiguous()?, [channels, height, width]);
        match images.dtype() {
            DType::F32 => self.warp_each::<f32>(&images, shape, rng),
            DType::F64 => self.warp_each::<f64>(&images, shape, rng),
            dtype => {
                let message =
                    format_args!("Augmentation::apply: expected dtype f32 or f64, got {dtype}");
                Err(Error::new(ErrorKind::DType, message))
            }
        }
    }

    fn check(&self) -> Result<()> {
        let settings = [
            ("shift", self.shift, 1.0),
            ("rotate", self.degrees, 180.0),
            ("zoom", self.zoom, 0.9),
        ];
        for (name, value, most) in settings {
            if !(0.0..=most).contains(&value) {
                let message =
                    format_args!("Augmentation::{name}: expected 0 to {most}, got {value}");
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
        }
        Ok(())
    }

    fn warp_each<T: Real + From<f32>>(
        &self,
        images: &Tensor,
        [channels, height, width]: [usize; 3],
        rng: &mut Rng,
    ) -> Result<Tensor> {
        let mut result = uninit(images.shape(), images.dtype())?;
        if images.numel() == 0 {
            return Ok(result);
        }
        let area = height * width;
        let sources = images.as_slice::<T>()?.chunks_exact(channels * area);
        let targets = data_mut::<T>(&mut result)?.chunks_exact_mut(channels * area);
        for (source, target) in sources.zip(targets) {
            let warp = self.draw([width, height], rng);
            for (source, target) in source.chunks_exact(area).zip(target.chunks_exact_mut(area)) {
                warp.resample(source, target, [width, height]);
            }
        }
        Ok(result)
    }

    fn draw(&self, size: [usize; 2], rng: &mut Rng) -> Warp {
        let mut up_to = |most: f64| most * (2.0 * rng.rand() - 1.0);
        let keeps_grid = self.degrees == 0.0 && self.zoom == 0.0;
        let shift = size.map(|side| match self.shift * side as f64 {
            // The half makes the largest shift as likely as the others.
            most if keeps_grid => up_to(most.round() + 0.5).round_ties_even(),
            most => up_to(most),
        });
        let (sin, cos) = up_to(self.degrees).to_radians().sin_cos();
        let scale = 1.0 / (1.0 + up_to(self.zoom));
        let mirror = if up_to(1.0) < 0.0 && self.flip {
            -scale
        } else {
            scale
        };
        let (across, down) = ([mirror * cos, mirror * sin], [-scale * sin, scale * cos]);
        let centre = size.map(|side| (side - 1) as f64 / 2.0);
        let origin = [0, 1].map(|axis| {
            centre[axis] + shift[axis] - centre[0] * across[axis] - centre[1] * down[axis]
        });
        let [origin, across, down] = [origin, across, down].map(|pair| pair.map(|x| x as f32));
        Warp {
            origin,
            across,
            down,
        }
    }
}

impl Warp {
    /// Interpolates one channel bilinearly.
    fn resample<T: Real + From<f32>>(&self, source: &[T], target: &mut [T], size: [usize; 2]) {
        let width = size[0];
        // The two pixels around a coordinate, and how far it is towards the second.
        let neighbours = |at: f32, side: usize| {
            let at = at.clamp(0.0, (side - 1) as f32);
            let low = (at as u32 as usize).min(side - 1);
            (low, (low + 1).min(side - 1), T::from(at - low as f32))
        };
        let blend = |from: T, to: T, part: T| from + (to - from) * part;
        for (y, line) in target.chunks_exact_mut(width).enumerate() {
            let start = [0, 1].map(|axis| self.origin[axis] + y as f32 * self.down[axis]);
            for (x, pixel) in line.iter_mut().enumerate() {
                let (left, right, dx) = neighbours(start[0] + x as f32 * self.across[0], width);
                let (top, bottom, dy) = neighbours(start[1] + x as f32 * self.across[1], size[1]);
                let row = |y: usize| blend(source[y * width + left], source[y * width + right], dx);
                *pixel = blend(row(top), row(bottom), dy);
            }
        }
    }
}
