//! How a data set such as MNIST draws its characters: their size, weight and place.

use super::plane::{Bounds, Plane, quantile};
use crate::Images;

/// Fainter pixels don't count towards a character's size.
pub(super) const VISIBLE: f32 = 0.25;
/// The images that are looked at, spread evenly over the set.
const SAMPLES: usize = 500;
/// The share of them that have to fit a style for it to be the set's.
const AGREEMENT: f32 = 0.9;
/// Any wider stroke, relative to its size, is a filled shape. MNIST's strokes are 0.12.
const MAX_STROKE_SHARE: f32 = 0.22;
/// Finding the ink works at about this size, so larger images gain nothing from it.
pub(crate) const MAX_SIDE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Style {
    /// The side of the square that a character just fits, in pixels.
    pub box_side: usize,
    /// The usual width of a stroke, in tenths of a pixel.
    pub stroke_tenths: usize,
    pub centre: Centre,
}

/// The point of a character that lies in the middle of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Centre {
    /// Its centre of mass, as in MNIST.
    Mass,
    /// The centre of the box around it, as in EMNIST.
    Box,
}

impl Style {
    pub(crate) const MNIST: Self = Self {
        box_side: 20,
        stroke_tenths: 24,
        centre: Centre::Mass,
    };

    /// The style of a set of light strokes on black, of one size, centred and with a margin.
    pub(crate) fn of(set: &Images) -> Option<Self> {
        let [channels, height, width] = set.image_shape();
        if channels != 1 || width.max(height) > MAX_SIDE {
            return None;
        }
        let median = |measure: &dyn Fn(&Plane) -> Option<f32>| {
            quantile(
                sample(set).filter_map(|image| measure(&image)).collect(),
                0.5,
            )
        };
        let extent = median(&|image| Some(image.bounds(VISIBLE)?.extent()));
        let stroke = median(&|image| Some(stroke_width(image)));
        let has_margin = extent + 2.0 <= width.min(height) as f32;
        if extent == 0.0 || !has_margin || stroke > MAX_STROKE_SHARE * extent {
            return None;
        }
        let styles = [Centre::Box, Centre::Mass].map(|centre| Self {
            box_side: extent as usize,
            stroke_tenths: (stroke * 10.0).round() as usize,
            centre,
        });
        let best = styles.into_iter().max_by_key(|style| style.fitting(set));
        best.filter(|style| style.suits(set))
    }

    /// Whether nearly all of the grey images in `set` are in this style.
    pub(crate) fn suits(&self, set: &Images) -> bool {
        self.fitting(set) as f32 >= AGREEMENT * sample(set).len() as f32
    }

    fn fitting(&self, set: &Images) -> usize {
        sample(set).filter(|image| self.fits(image)).count()
    }

    /// Whether `image` could be one of the set's own.
    pub(super) fn fits(&self, image: &Plane) -> bool {
        let Some(bounds) = image.bounds(VISIBLE) else {
            return false;
        };
        let side = self.box_side as f32;
        // One pixel at MNIST's size. Its own digits are centred to within half of that.
        let slack = (side / 20.0).max(1.0);
        let (centre, middle) = (self.centre_of(image), self.middle(image.size));
        // Not quite zero, so that a digit saved as JPEG still counts.
        quantile(image.frame(&Bounds(image.size.map(|side| 0..side))), 0.6) < 0.04
            && image.peak() > 0.75
            && (0.7 * side..=side + 2.0 * slack).contains(&bounds.extent())
            && (0..2).all(|axis| (centre[axis] - middle[axis]).abs() <= slack)
    }

    /// Where the centre of a character belongs. MNIST's is half a pixel past the true middle.
    pub(super) fn middle(&self, size: [usize; 2]) -> [f32; 2] {
        match self.centre {
            Centre::Mass => size.map(|side| side as f32 / 2.0 + self.box_side as f32 / 40.0),
            Centre::Box => size.map(|side| side as f32 / 2.0),
        }
    }

    pub(super) fn centre_of(&self, ink: &Plane) -> [f32; 2] {
        if let (Centre::Box, Some(bounds)) = (self.centre, ink.bounds(VISIBLE)) {
            return bounds.centre();
        }
        let mass: f32 = ink.values.iter().sum();
        [0, 1].map(|axis| {
            let moments = ink.pixels().map(|(at, value)| at[axis] as f32 * value);
            moments.sum::<f32>() / mass + 0.5
        })
    }
}

fn sample(set: &Images) -> impl ExactSizeIterator<Item = Plane> {
    let [_, height, width] = set.image_shape();
    let images = set.pixels().chunks_exact(set.image_len());
    (images.step_by(set.len().div_ceil(SAMPLES).max(1)))
        .map(move |image| Plane::from_bytes([width, height], image))
}

/// The mean width of the strokes: twice their area over the length of their outline.
pub(super) fn stroke_width(ink: &Plane) -> f32 {
    let (mut area, mut outline) = (0.0, 0.0);
    for ([x, y], value) in ink.pixels() {
        let [left, above] = [[x.saturating_sub(1), y], [x, y.saturating_sub(1)]];
        area += value;
        outline += (value - ink.at(left)).hypot(value - ink.at(above));
    }
    2.0 * area / outline.max(f32::EPSILON)
}
