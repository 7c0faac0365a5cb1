//! Choosing the mark that looks most like writing.
//!
//! Neither the ink's polarity, its strength nor the width of its strokes is known, so a few of each
//! are tried, and every mark that turns up is scored.

use super::MIN_EXTENT;
use super::marks::{Mark, gather, marks};
use super::paper::{Contrast, Sheet};
use crate::picture::plane::{Plane, quantile};

/// The widest strokes that are looked for, as parts of the picture's longer side. The first suits a
/// bold character that fills the picture, and the second keeps narrow shadows apart from a pen's.
const WINDOWS: [usize; 2] = [3, 12];
/// The faintest ink, as a contrast and in standard deviations of the noise.
const MIN_LEVEL: f32 = 0.05;
const MIN_LEVEL_OVER_NOISE: f32 = 5.0;
/// The ratio of each threshold to the one before.
const DESCENT: f32 = 0.55;
/// The marks that are scored at each threshold.
const CONTENDERS: usize = 12;
/// A score falls away as the stroke passes this share of the mark's size.
const STOUT: f32 = 0.17;
/// Likewise as the mark covers more than this share of the square around it.
const FULL: f32 = 0.42;
/// A mark with less contrast than this passes for ink only if it is sharp.
const FAINT: f32 = 0.2;
/// The pixels within which a sharp edge fades.
const SHARP: f32 = 3.0;
/// An edge that takes more than this share of the mark's size to fade is a shadow's.
const MAX_BLUR: f32 = 0.2;
/// The least share of a stroke's outline that shows in the picture.
const MIN_REAL: f32 = 0.7;
/// Where the character ends, as shares of its full ink. The higher ones part it from ruled lines.
const CUTS: [f32; 4] = [0.25, 0.35, 0.5, 0.65];
/// The windows with which it is lifted, in strokes. Those are wider where they meet, and a filled
/// loop is wider still; but a narrow window lets less of a shadow through.
const LIFTING_WINDOWS: [f32; 2] = [4.0, 2.0];
/// The best marks that get a closer look.
const FINALISTS: usize = 4;

/// One way of seeing the picture.
struct Reading<'a> {
    sheet: &'a Sheet,
    contrast: &'a Contrast,
    threshold: f32,
}

/// How much a mark looks like writing.
#[derive(Clone, Copy)]
struct Verdict {
    score: f32,
    stroke: f32,
}

pub(super) fn find(tones: &Plane) -> Option<Plane> {
    let sheets = Sheet::both_ways(tones);
    let mut candidates = Vec::new();
    for sheet in &sheets {
        for parts in WINDOWS {
            let contrast = &sheet.contrast(tones.longer_side() / parts);
            let mut threshold = DESCENT * contrast.plane.peak();
            while threshold >= DESCENT * faintest(contrast) {
                let reading = Reading {
                    sheet,
                    contrast,
                    threshold,
                };
                let judged = |mark| Some((reading.judge(&mark)?, mark, sheet));
                candidates.extend(reading.contenders().filter_map(judged));
                threshold *= DESCENT;
            }
        }
    }
    candidates.sort_by(|a, b| b.0.score.total_cmp(&a.0.score));
    let mut best: Option<(f32, Plane)> = None;
    for (verdict, mark, sheet) in candidates.iter().take(FINALISTS) {
        let to_beat = best.as_ref().map_or(0.0, |(score, _)| *score);
        // A mark that keeps half of its score when it is lifted was what it seemed.
        if 2.0 * to_beat > verdict.score {
            break;
        }
        let lifted = lift(sheet, mark, *verdict);
        best = lifted.filter(|(score, _)| *score > to_beat).or(best);
    }
    best.map(|(_, ink)| ink)
}

fn faintest(contrast: &Contrast) -> f32 {
    MIN_LEVEL.max(MIN_LEVEL_OVER_NOISE * contrast.noise)
}

impl Reading<'_> {
    /// The largest marks, except those that are just one grain among many.
    fn contenders(&self) -> impl Iterator<Item = Mark> {
        let marks = marks(&self.contrast.plane, self.threshold);
        let grain = marks.get(CONTENDERS).map_or(0, |mark| mark.pixels.len());
        let large = self.contrast.plane.longer_side() as f32 / 12.0;
        marks.into_iter().take(CONTENDERS).filter(move |mark| {
            let extent = mark.bounds.extent();
            extent >= MIN_EXTENT && (extent >= large || mark.pixels.len() > 6 * grain)
        })
    }

    /// Writing is long, thin and sharp, lies clear of the picture's edges, and has paper around it.
    fn judge(&self, mark: &Mark) -> Option<Verdict> {
        let (plane, tones) = (&self.contrast.plane, &self.sheet.tones);
        let (extent, level) = (mark.bounds.extent(), mark.level(plane));
        let outline = mark.outline(plane, self.threshold, tones);
        let stroke = mark.stroke(&outline);
        let blur = 3.0 * (level / outline.step - 1.0);
        let isolation = isolation(mark, tones);
        let clearance = match mark.sides_touched(plane.size, 0) {
            0 => 1.0,
            // What runs out of the picture is a fold or a shadow, unless it is as strong as ink.
            1 if isolation > FAINT => 0.3,
            _ if isolation > 2.0 * FAINT && blur < SHARP => 0.1,
            _ => return None,
        };
        let is_writing = isolation >= faintest(self.contrast).max(0.3 * level)
            && blur
                <= SHARP
                    + if isolation > FAINT {
                        MAX_BLUR * extent
                    } else {
                        0.0
                    }
            && outline.real >= MIN_REAL;
        // No character's outline is longer than this; a texture's is.
        let length = outline.length.min(6.0 * extent);
        let thinness = (-(stroke / extent / STOUT).powi(2) - (mark.fill() / FULL).powi(4)).exp();
        // Most ink is dark.
        let prior = if self.sheet.is_positive() { 1.0 } else { 0.4 };
        // A dash is more often the edge of the sheet or the grain of a desk.
        let [width, height] = mark.bounds.size();
        let prior = if width > 4 * height {
            0.1 * prior
        } else {
            prior
        };
        let sharpness = outline.step.powf(1.5) * outline.real.powi(6);
        let score = sharpness * length * thinness * clearance * prior;
        is_writing.then_some(Verdict { score, stroke })
    }
}

/// How much darker a mark is than a frame around it. In the wrong polarity the inside of a loop
/// looks like ink, but it has the very tone of the paper outside.
fn isolation(mark: &Mark, tones: &Plane) -> f32 {
    let margin = 2 + mark.bounds.extent() as usize / 4;
    let frame = tones.frame(&mark.bounds.grown(margin, tones.size));
    quantile(frame, 0.6) - quantile(mark.values(tones), 0.15)
}

/// Lifts the whole character off the paper, now that its strokes are known, and scores it again.
fn lift(sheet: &Sheet, found: &Mark, verdict: Verdict) -> Option<(f32, Plane)> {
    let mut best: Option<(f32, Plane)> = None;
    for strokes in LIFTING_WINDOWS {
        let window = strokes * verdict.stroke.max(found.bounds.extent() / 30.0);
        let contrast = &sheet.contrast((window as usize + 3).min(sheet.tones.longer_side()));
        let plane = &contrast.plane;
        let level = found.level(plane).max(MIN_LEVEL);
        let strength = |at: &&[usize; 2]| plane.at(**at);
        let seed = (found.pixels.iter()).max_by(|a, b| strength(a).total_cmp(&strength(b)))?;
        for cut in CUTS {
            let reading = Reading {
                sheet,
                contrast,
                threshold: (cut * level).max(3.0 * contrast.noise),
            };
            let mut pieces = marks(plane, reading.threshold);
            let main = pieces.iter().position(|piece| piece.pixels.contains(seed));
            let Some(main) = main.map(|index| pieces.swap_remove(index)) else {
                break;
            };
            let score = reading.judge(&main).map_or(0.0, |verdict| verdict.score);
            if score > best.as_ref().map_or(0.0, |(score, _)| *score) {
                pieces.retain(|piece| {
                    piece.level(plane) >= 1.4 * reading.threshold
                        && piece.outline(plane, reading.threshold, &sheet.tones).real >= MIN_REAL
                });
                best = Some((score, gather(main, pieces, plane, level)));
            }
            if 2.0 * score > verdict.score {
                return best;
            }
        }
    }
    best
}
