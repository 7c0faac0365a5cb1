//! Background subtraction (a black top-hat), which removes the paper with its shading and shadows.

use crate::picture::plane::{Plane, quantile};

/// The faintest ink, as a contrast and in standard deviations of the noise.
const MIN_LEVEL: f32 = 0.06;
const MIN_LEVEL_OVER_NOISE: f32 = 5.0;
/// Pixel noise above this is smoothed first.
const GRAINY: f32 = 0.025;
/// In a picture smaller than this, smoothing would wipe out the strokes as well.
const MIN_SIDE_TO_SMOOTH: usize = 90;
/// Ink in a shadow is brightened to match the rest, but by no more than this.
const MAX_GAIN: f32 = 2.5;

/// How much darker each pixel is than the paper would be there.
pub(super) struct Contrast {
    pub(super) plane: Plane,
    /// The standard deviation on bare paper.
    pub(super) noise: f32,
}

impl Contrast {
    /// The least contrast that counts as ink.
    pub(super) fn faintest(&self) -> f32 {
        MIN_LEVEL.max(MIN_LEVEL_OVER_NOISE * self.noise)
    }
}

/// A picture in which the ink is taken to be dark.
pub(super) struct Sheet {
    pub(super) tones: Plane,
    /// Without single bright pixels, which would each be taken for the paper around them.
    despeckled: Plane,
    /// Whether the tones are the picture's own, in which light multiplies paper and ink alike.
    is_positive: bool,
}

impl Sheet {
    /// The picture as it is, for dark ink, and its negative, for light ink.
    pub(super) fn both_ways(tones: &Plane) -> [Self; 2] {
        let is_large = tones.longer_side() >= MIN_SIDE_TO_SMOOTH;
        let tones = match is_large && grain(tones) > GRAINY {
            true => filtered(tones, |a, b, c| (a + b + c) / 3.0),
            false => tones.clone(),
        };
        let despeckled = filtered(&tones, |a, b, c| a.max(b).min(a.min(b).max(c)));
        let negative = Self {
            tones: tones.inverted(),
            despeckled: despeckled.inverted(),
            is_positive: false,
        };
        let positive = Self {
            tones,
            despeckled,
            is_positive: true,
        };
        [positive, negative]
    }

    pub(super) fn is_positive(&self) -> bool {
        self.is_positive
    }

    /// The top-hat transform, which keeps strokes narrower than `window` pixels.
    pub(super) fn contrast(&self, window: usize) -> Contrast {
        let paper = closing(&self.despeckled, window.max(5));
        let brightest = paper.peak().max(f32::EPSILON);
        let plane = paper.zip(&self.tones, |paper, tone| match self.is_positive {
            true => (paper - tone) * (brightest / paper.max(f32::EPSILON)).min(MAX_GAIN),
            false => paper - tone,
        });
        // The closing follows the brightest grains, so bare paper comes out a little above zero.
        // Ink only raises values, which leaves the lower half to measure the noise by.
        let sample = plane.sample();
        let (low, median) = (quantile(sample.clone(), 0.16), quantile(sample, 0.5));
        Contrast {
            plane: plane.map(|value| value - median),
            noise: median - low,
        }
    }
}

/// The standard deviation of the noise, from the usual difference between neighbours.
fn grain(tones: &Plane) -> f32 {
    let pairs = tones.values.windows(2).step_by(7);
    quantile(pairs.map(|pair| (pair[0] - pair[1]).abs()).collect(), 0.5)
}

/// Combines each pixel with its two neighbours, first across and then down.
fn filtered(plane: &Plane, combine: impl Fn(f32, f32, f32) -> f32) -> Plane {
    let along = |plane: &Plane, axis: usize| {
        Plane::from_fn(plane.size, |at| {
            let (mut before, mut after) = (at, at);
            before[axis] = at[axis].saturating_sub(1);
            after[axis] = (at[axis] + 1).min(plane.size[axis] - 1);
            combine(plane.at(before), plane.at(at), plane.at(after))
        })
    };
    along(&along(plane, 0), 1)
}

/// A morphological closing, which fills in whatever is dark and narrower than `window`. Unlike a
/// blur, it keeps the edge of a shadow or of the sheet where it is.
fn closing(plane: &Plane, window: usize) -> Plane {
    let margin = window - 1;
    // The edge pixels continue outwards, so that a strip of desk along one isn't taken for a stroke.
    let mut padded = Plane::from_fn(plane.size.map(|side| side + 2 * margin), |at| {
        plane.at([0, 1].map(|axis| at[axis].saturating_sub(margin).min(plane.size[axis] - 1)))
    });
    // Each pass looks `margin` pixels ahead, so together they move the picture back to the corner,
    // and what wraps around from the next row stays in the padding.
    spread(&mut padded, window, |a, b| if a > b { a } else { b });
    spread(&mut padded, window, |a, b| if a < b { a } else { b });
    Plane::from_fn(plane.size, |at| padded.at(at))
}

/// A dilation or erosion by the square that starts at each pixel, doubling its side at every step.
fn spread(plane: &mut Plane, window: usize, extreme: impl Fn(f32, f32) -> f32) {
    let mut next = Vec::with_capacity(plane.values.len());
    for stride in [1, plane.size[0]] {
        let mut reach = 1;
        while reach < window {
            let step = reach.min(window - reach);
            let pairs = plane.values.iter().zip(&plane.values[step * stride..]);
            next.clear();
            next.extend(pairs.map(|(&a, &b)| extreme(a, b)));
            std::mem::swap(&mut plane.values, &mut next);
            reach += step;
        }
    }
}
