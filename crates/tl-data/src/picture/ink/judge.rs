//! How much a mark looks like writing, as opposed to a shadow, a speck or a piece of the sheet.

use super::MIN_EXTENT;
use super::marks::{Mark, marks};
use super::paper::{Contrast, Sheet};
use crate::picture::plane::quantile;

/// How many marks are scored for each polarity, window and threshold.
const CONTENDERS: usize = 12;
/// Shadows and folds have less contrast than this. Ink as faint must have a plausible shape.
const STRONG: f32 = 0.45;
/// The least product of contrast and plausibility with which a weaker mark passes.
const CONVINCING: f32 = 0.02;
/// A score falls away as the stroke passes this share of the mark's size...
const STOUT: f32 = 0.2;
/// ...and as the mark covers more than this share of the square around it.
const FULL: f32 = 0.46;
/// The pixels within which a sharp edge fades.
const SHARP: f32 = 3.0;
/// The least share of a stroke's outline that shows in the picture.
pub(super) const MIN_REAL: f32 = 0.7;

/// The picture at one polarity, window and threshold.
pub(super) struct Reading<'a> {
    pub(super) sheet: &'a Sheet,
    pub(super) contrast: &'a Contrast,
    pub(super) threshold: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Verdict {
    pub(super) score: f32,
    /// The mean width of the strokes.
    pub(super) stroke: f32,
}

impl Reading<'_> {
    /// The largest marks, except those that are part of a texture.
    pub(super) fn contenders(&self) -> impl Iterator<Item = Mark> {
        let marks = marks(&self.contrast.plane, self.threshold);
        let grain = marks.get(CONTENDERS).map_or(0, |mark| mark.pixels.len());
        let large = self.contrast.plane.longer_side() as f32 / 6.0;
        marks.into_iter().take(CONTENDERS).filter(move |mark| {
            let extent = mark.bounds.extent();
            extent >= MIN_EXTENT && (extent >= large || mark.pixels.len() > 6 * grain)
        })
    }

    /// Writing is long, thin and sharp, lies clear of the picture's edges, and has paper around it.
    pub(super) fn judge(&self, mark: &Mark) -> Option<Verdict> {
        let plane = &self.contrast.plane;
        let extent = mark.bounds.extent();
        let outline = mark.outline(plane, self.threshold, &self.sheet.tones);
        let stroke = mark.stroke(&outline);
        let strength = mark.level(plane).min(self.isolation(mark));
        // The step is measured over three pixels.
        let blur = 3.0 * (strength / outline.step - 1.0);

        let thinness = (-(stroke / extent / STOUT).powi(2) - (mark.fill() / FULL).powi(4)).exp();
        let place = self.place(mark, strength > STRONG || blur < 1.0);
        let plausibility = outline.real.powi(10) * place;
        let is_writing = strength >= self.contrast.faintest()
            && outline.real >= MIN_REAL
            // Enlarging a small picture blurs its strokes by about their width.
            && blur <= SHARP + (1.5 * stroke).min(0.15 * extent)
            && (strength > STRONG || strength * plausibility * thinness.sqrt() >= CONVINCING);
        // An outline over six times the mark's size belongs to a texture, not a character.
        let intricacy = (outline.length / extent).min(6.0);
        // Most ink is dark.
        let polarity = if self.sheet.is_positive() { 1.0 } else { 0.3 };
        let shape = thinness * intricacy * extent.powf(0.7);
        let score = plausibility * polarity * shape * outline.step * strength.sqrt();
        is_writing.then_some(Verdict { score, stroke })
    }

    /// How likely writing is to have the mark's proportions and place.
    fn place(&self, mark: &Mark, is_like_ink: bool) -> f32 {
        let size = self.contrast.plane.size;
        // A shadow that runs out of the picture fades from the contrast a little before the edge.
        let slack = if is_like_ink {
            0
        } else {
            size[0].min(size[1]) / 14
        };
        let is_long = mark.bounds.extent() > 0.7 * size[0].min(size[1]) as f32;
        let clearance = match (mark.sides_touched(size, slack), is_like_ink) {
            (0, _) => 1.0,
            // Ruled lines run from side to side, and take in the character that they cross.
            _ if mark.bounds.size()[0] == size[0] => 0.03,
            (2.., false) if is_long => 0.03,
            _ => 0.3,
        };
        // A dash is more often the edge of the sheet or the grain of a desk.
        let [width, height] = mark.bounds.size();
        clearance * if width > 4 * height { 0.1 } else { 1.0 }
    }

    /// How much darker a mark is than a frame around it. In the wrong polarity the inside of a loop
    /// looks like ink, but it has the very tone of the paper further out.
    fn isolation(&self, mark: &Mark) -> f32 {
        let tones = &self.sheet.tones;
        let ink = quantile(mark.values(tones), 0.15);
        let [near, far] = [20, 4].map(|parts| {
            let margin = 2 + mark.bounds.extent() as usize / parts;
            quantile(tones.frame(&mark.bounds.grown(margin, tones.size)), 0.6) - ink
        });
        // The sheet may end before the far frame.
        far.max(0.4 * near)
    }
}
