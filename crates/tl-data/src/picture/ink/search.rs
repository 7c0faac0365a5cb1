//! Choosing the mark that looks most like writing.
//!
//! Neither the ink's polarity, its strength nor the width of its strokes is known, so a few of each
//! are tried, and every mark that turns up is scored.

use super::judge::{MIN_REAL, Reading, Verdict};
use super::marks::{Mark, gather, marks};
use super::paper::Sheet;
use crate::picture::plane::Plane;
use crate::sort::sort_by;

/// The widest strokes that are looked for, as parts of the picture's longer side. The first suits a
/// bold character that fills the picture, and the second keeps narrow shadows apart from a pen's.
const WINDOWS: [usize; 2] = [3, 12];
/// The ratio of each threshold to the one before.
const DESCENT: f32 = 0.55;
/// Thresholds for the character, as shares of its contrast. High ones separate it from ruled lines.
const CUTS: [f32; 4] = [0.25, 0.35, 0.5, 0.65];
/// Top-hat windows for extracting it, in stroke widths. Junctions and filled loops need a wide one,
/// but a narrow one lets less of a shadow through.
const LIFTING_WINDOWS: [f32; 2] = [4.0, 2.0];
/// How many of the best marks are extracted and scored again.
const FINALISTS: usize = 4;

pub(super) struct Found {
    /// From 0 for paper to 1 for full ink.
    pub(super) ink: Plane,
    /// Whether it is dark ink that stays inside the picture, which is the usual thing.
    pub(super) is_plain: bool,
    score: f32,
}

pub(super) fn find(tones: &Plane) -> Option<Found> {
    let sheets = Sheet::both_ways(tones);
    let mut candidates = Vec::new();
    for sheet in &sheets {
        for parts in WINDOWS {
            let contrast = &sheet.contrast(tones.longer_side() / parts);
            let mut threshold = DESCENT * contrast.plane.peak();
            while threshold >= DESCENT * contrast.faintest() {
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
    sort_by(&mut candidates, |a, b| b.0.score.total_cmp(&a.0.score));
    let mut best: Option<Found> = None;
    for (verdict, mark, sheet) in candidates.iter().take(FINALISTS) {
        let to_beat = best.as_ref().map_or(0.0, |found| found.score);
        // A mark that keeps half of its score after extraction is accepted.
        if 2.0 * to_beat > verdict.score {
            break;
        }
        let lifted = lift(sheet, mark, *verdict);
        best = lifted.filter(|found| found.score > to_beat).or(best);
    }
    best
}

/// Extracts the whole character with a window that suits its strokes, and scores it again.
fn lift(sheet: &Sheet, mark: &Mark, verdict: Verdict) -> Option<Found> {
    let mut best: Option<Found> = None;
    for strokes in LIFTING_WINDOWS {
        let window = strokes * verdict.stroke.max(mark.bounds.extent() / 30.0);
        let contrast = &sheet.contrast((window as usize + 3).min(sheet.tones.longer_side()));
        let plane = &contrast.plane;
        let level = mark.level(plane).max(contrast.faintest());
        let strength = |at: &&[usize; 2]| plane.at(**at);
        let seed = (mark.pixels.iter()).max_by(|a, b| strength(a).total_cmp(&strength(b)))?;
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
            if score > best.as_ref().map_or(0.0, |found| found.score) {
                pieces.retain(|piece| {
                    piece.level(plane) >= 1.4 * reading.threshold
                        && piece.outline(plane, reading.threshold, &sheet.tones).real >= MIN_REAL
                });
                best = Some(Found {
                    is_plain: sheet.is_positive() && main.sides_touched(plane.size, 1) == 0,
                    ink: gather(main, pieces, plane, level),
                    score,
                });
            }
            if 2.0 * score > verdict.score {
                return best;
            }
        }
    }
    best
}
