//! A picture's samples as they were stored, and upright views of them at any size.

use super::orientation::Turn;
use super::plane::{Plane, Window};

/// The shares of red, green and blue in grey (ITU-R 601, as in Pillow and torchvision).
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// Anything lighter than this would vanish on white.
const PALE: f32 = 0.8;

#[derive(Clone)]
pub(super) struct Raster {
    /// Interleaved grey or red, green and blue, then alpha if any; one byte or two big-endian ones each.
    samples: Vec<u8>,
    stored_size: [usize; 2],
    channels: usize,
    /// The sample that stands for white.
    pub(super) white: f32,
    turn: Turn,
}

/// Part of a picture, upright.
pub(super) struct View {
    /// Grey, or red, green and blue, multiplied by `alpha`.
    pub(super) colours: Vec<Plane>,
    pub(super) alpha: Option<Plane>,
}

impl Raster {
    pub(super) fn new(samples: Vec<u8>, size: [usize; 2], channels: usize, turn: Turn) -> Self {
        let mut raster = Self {
            samples,
            stored_size: size,
            channels,
            white: 255.0,
            turn,
        };
        // Converting to 16 bits often leaves the values as they were, which would be all black.
        if raster.is_wide() && wide_samples(&raster.samples).any(|sample| sample > 255) {
            raster.white = 65_535.0;
        }
        raster
    }

    /// The upright width and height.
    pub(super) fn size(&self) -> [usize; 2] {
        self.turn.swap(self.stored_size)
    }

    /// Whether a sample has 16 bits.
    pub(super) fn is_wide(&self) -> bool {
        self.samples.len() > self.stored_size[0] * self.stored_size[1] * self.channels
    }

    /// Whether any pixel that can be seen isn't grey.
    pub(super) fn has_colour(&self) -> bool {
        let sample_len = 1 + usize::from(self.is_wide());
        let is_coloured = |pixel: &[u8]| {
            let (colours, alpha) = pixel.split_at(3 * sample_len);
            let is_visible = alpha.is_empty() || alpha.iter().any(|&byte| byte > 0);
            is_visible && colours[sample_len..] != colours[..2 * sample_len]
        };
        let mut pixels = self.samples.chunks_exact(self.channels * sample_len);
        self.channels >= 3 && pixels.any(is_coloured)
    }

    fn has_alpha(&self) -> bool {
        self.channels.is_multiple_of(2)
    }

    /// The upright pixels under `window`, resampled to `size`. It reads a row at a time, so a large
    /// photo is never copied.
    pub(super) fn view(&self, window: Window, size: [usize; 2]) -> View {
        let [width, height] = self.stored_size;
        let size = self.turn.swap(size);
        let mut window = Window {
            origin: self.turn.swap(window.origin),
            size: self.turn.swap(window.size),
        };
        for axis in (0..2).filter(|&axis| self.turn.flips[axis]) {
            let end = window.origin[axis] + window.size[axis];
            window.origin[axis] = self.stored_size[axis] as f32 - end;
        }
        let flipped = |axis: usize, index: usize| match self.turn.flips[axis] {
            true => size[axis] - 1 - index,
            false => index,
        };

        let mut planes = vec![Plane::from_fn(size, |_| 0.0); self.channels];
        let mut row = vec![0.0; width * self.channels];
        let mut blend = row.clone();
        for y in 0..size[1] {
            blend.fill(0.0);
            for (source, weight) in window.taps(1, height, flipped(1, y), size[1]) {
                self.read_row(source, &mut row);
                (blend.iter_mut().zip(&row)).for_each(|(sum, value)| *sum += weight * value);
            }
            for x in 0..size[0] {
                for (source, weight) in window.taps(0, width, flipped(0, x), size[0]) {
                    for (plane, value) in planes.iter_mut().zip(&blend[source * self.channels..]) {
                        plane.values[y * size[0] + x] += weight * value;
                    }
                }
            }
        }
        if self.turn.swaps_axes {
            planes = planes.iter().map(Plane::transposed).collect();
        }
        View {
            alpha: planes.pop_if(|_| self.has_alpha()),
            colours: planes,
        }
    }

    /// The whole picture stretched to `size`, with nothing transparent left.
    pub(super) fn resized(&self, size: [usize; 2]) -> View {
        self.view(Window::whole(self.size()), size).flattened()
    }

    fn read_row(&self, y: usize, row: &mut [f32]) {
        let len = self.samples.len() / self.stored_size[1];
        let (bytes, scale) = (&self.samples[y * len..][..len], 1.0 / self.white);
        if self.is_wide() {
            let pairs = row.iter_mut().zip(wide_samples(bytes));
            pairs.for_each(|(value, sample)| *value = f32::from(sample) * scale);
        } else {
            let pairs = row.iter_mut().zip(bytes);
            pairs.for_each(|(value, &sample)| *value = f32::from(sample) * scale);
        }
        if self.has_alpha() {
            for pixel in row.chunks_exact_mut(self.channels) {
                let (colours, alpha) = pixel.split_at_mut(self.channels - 1);
                colours.iter_mut().for_each(|colour| *colour *= alpha[0]);
            }
        }
    }
}

fn wide_samples(bytes: &[u8]) -> impl Iterator<Item = u16> {
    (bytes.as_chunks().0.iter()).map(|&pair| u16::from_be_bytes(pair))
}

impl View {
    pub(super) fn grey(&self) -> Plane {
        match &self.colours[..] {
            [grey] => grey.clone(),
            _ => self.mixed(LUMA),
        }
    }

    /// A weighted sum of the colours.
    pub(super) fn mixed(&self, weights: [f32; 3]) -> Plane {
        let black = self.colours[0].map(|_| 0.0);
        let terms = self.colours.iter().zip(weights);
        terms.fold(black, |sum, (colour, weight)| {
            sum.zip(colour, |sum, value| sum + weight * value)
        })
    }

    /// Laid on white, or on black if what is visible is nearly white itself.
    fn flattened(self) -> Self {
        let Some(alpha) = &self.alpha else {
            return self;
        };
        let total = |plane: &Plane| plane.values.iter().sum::<f32>();
        let is_pale = total(&self.grey()) > PALE * total(alpha);
        self.laid_on([if is_pale { 0.0 } else { 1.0 }; 3])
    }

    pub(super) fn laid_on(mut self, backdrop: [f32; 3]) -> Self {
        if let Some(alpha) = self.alpha.take() {
            for (colour, behind) in self.colours.iter_mut().zip(backdrop) {
                *colour = colour.zip(&alpha, |value, alpha| value + behind * (1.0 - alpha));
            }
        }
        self
    }

    /// The bytes of an image with one channel or three.
    pub(super) fn image(&self, channels: usize) -> Vec<u8> {
        if channels == 1 {
            return self.grey().bytes().collect();
        }
        let planes = self.colours.iter().cycle().take(channels);
        planes.flat_map(Plane::bytes).collect()
    }
}
