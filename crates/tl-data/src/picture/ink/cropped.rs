//! Pictures whose character reaches their edge.
//!
//! With no paper around the strokes to compare them with, and perhaps more ink than paper, such a
//! picture is split into two tones, and the one whose shape is a character's is the ink.

use super::marks::{Mark, gather, marks};
use crate::picture::plane::{Plane, quantile};
use crate::picture::style::VISIBLE;

/// The least difference between ink and paper. In a scan it is a share of the paper's tone.
const MIN_SCANNED_LEVEL: f32 = 0.5;
const MIN_DRAWN_LEVEL: f32 = 0.15;
/// The share of the light that a shadow takes away, at most.
const DEEPEST_SHADOW: f32 = 0.55;
/// The spread of the paper's tones, relative to that difference, in a scan and in a drawing.
const EVEN: f32 = 0.2;
const FLAT: f32 = 0.02;
/// The widest strokes, relative to the character's size.
const MAX_STROKE_SHARE: f32 = 0.36;
/// The most of the square around it that a character covers. A sheet of paper covers more.
const MAX_FILL: f32 = 0.6;
/// Limits how much of an outline may lie on the picture's edges. A shadow across a corner has half.
const MIN_REAL: f32 = 0.58;
/// A mark with finer strokes than this, relative to its size, is writing and not the hole in a loop.
const FINE_STROKE_SHARE: f32 = 0.16;

pub(super) struct Crop {
    pub(super) ink: Plane,
    /// Whether the paper is flat or the ink black, so that this can't be a shadow or a desk.
    pub(super) is_sure: bool,
    likelihood: f32,
}

pub(super) fn find(tones: &Plane) -> Option<Crop> {
    let readings = [
        as_dark_ink(tones, true),
        as_dark_ink(&tones.inverted(), false),
    ];
    (readings.into_iter().flatten()).max_by(|a, b| a.likelihood.total_cmp(&b.likelihood))
}

/// The dark tone, if it makes a character at the edge.
fn as_dark_ink(tones: &Plane, is_positive: bool) -> Option<Crop> {
    let middle = (tones.peak() + 1.0 - tones.inverted().peak()) / 2.0;
    let (dark, light): (Vec<_>, Vec<_>) = tones.values.iter().partition(|&&tone| tone < middle);
    let [low, paper, high] = [0.35, 0.6, 0.85].map(|share| quantile(light.clone(), share));
    let level = paper - quantile(dark.clone(), 0.15);
    let unevenness = (high - low) / level;
    let is_drawing = unevenness < FLAT && level >= MIN_DRAWN_LEVEL;
    let is_scan = unevenness < EVEN && level >= MIN_SCANNED_LEVEL * paper.max(0.5);
    if dark.is_empty() || !(is_drawing || is_scan) {
        return None;
    }

    let contrast = tones.map(|tone| (paper - tone) / level);
    let main = marks(&contrast, 0.5).into_iter().next()?;
    let outline = main.outline(&contrast, 0.5, tones);
    let (extent, longer_side) = (main.bounds.extent(), tones.longer_side());
    let stroke_share = main.stroke(&outline) / extent;
    // A crop leaves the faint rim of the strokes in.
    let sides = main.sides_touched(tones.size, 1 + longer_side / 14);
    let in_place = match corners_covered(&contrast) {
        // Paper reaches all the corners, and a desk or a shadow keeps to the side.
        1..=3 => sides == 4 && reaches_centre(&main, tones.size),
        0 if is_drawing => sides >= 1,
        0 => sides >= 2 && 2.0 * extent >= longer_side as f32,
        _ => false,
    };
    let is_slender =
        stroke_share <= MAX_STROKE_SHARE && main.fill() <= MAX_FILL && outline.real >= MIN_REAL;
    let is_character = in_place
        && 12.0 * extent >= longer_side as f32
        && 5 * main.pixels.len() >= 2 * dark.len()
        && outline.length <= 10.0 * extent
        && (is_slender || is_bar(tones.size))
        && !holds_writing(&contrast, tones);
    let likelihood = sides as f32 - corners_covered(&contrast) as f32 / 2.0 - stroke_share;
    if !is_character {
        return None;
    }
    // Strokes have a narrow rim of half-tones, while a shadow is a wide area of them.
    let area = |threshold| contrast.values.iter().filter(|&&v| v >= threshold).count();
    let is_clean = is_drawing || 2 * area(0.7) > area(VISIBLE);
    let mut pieces = marks(&contrast, if is_clean { VISIBLE } else { 0.6 }).into_iter();
    Some(Crop {
        ink: gather(pieces.next()?, pieces.collect(), &contrast, 1.0),
        is_sure: is_drawing || (is_clean && is_positive && level > DEEPEST_SHADOW * paper),
        likelihood,
    })
}

fn corners_covered(contrast: &Plane) -> usize {
    let [right, bottom] = contrast.size.map(|side| side - 1);
    let corners = [[0, 0], [right, 0], [0, bottom], [right, bottom]].into_iter();
    corners.filter(|&at| contrast.at(at) >= 0.5).count()
}

fn reaches_centre(mark: &Mark, size: [usize; 2]) -> bool {
    let is_central = |at: &[usize; 2], axis: usize| {
        (size[axis] / 5..size[axis] - size[axis] / 5).contains(&at[axis])
    };
    (mark.pixels.iter()).any(|at| is_central(at, 0) && is_central(at, 1))
}

/// A plain 1 has most of its outline on the picture's edges, where it isn't measured.
fn is_bar([width, height]: [usize; 2]) -> bool {
    5 * width <= 2 * height
}

/// Whether the supposed ink is a sheet with a character of the other tone on it.
fn holds_writing(contrast: &Plane, tones: &Plane) -> bool {
    let holes = contrast.inverted();
    marks(&holes, 0.5).iter().any(|hole| {
        let extent = hole.bounds.extent();
        let stroke = hole.stroke(&hole.outline(&holes, 0.5, tones));
        hole.sides_touched(holes.size, 0) == 0
            && 8.0 * extent >= holes.longer_side() as f32
            && stroke < FINE_STROKE_SHARE * extent
    })
}
