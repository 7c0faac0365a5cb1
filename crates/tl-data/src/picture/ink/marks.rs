//! Connected components of ink ("marks"), and which of them make up one character.

use std::f32::consts::FRAC_PI_4;

use crate::picture::plane::{Bounds, Plane, quantile};
use crate::sort::sort_by_key;

/// A piece this far from the character, relative to its size, can still belong to it...
const REACH: f32 = 0.4;
/// ...if it is at least this long. Specks are shorter.
const MIN_PIECE: f32 = 0.14;
/// A shorter piece belongs to it only within this distance, as where a pen has skipped.
const CRUMB_REACH: f32 = 0.06;
/// The part of a step in contrast that a step in tone has to explain, even in a deep shadow.
const REAL_STEP: f32 = 0.35;
/// More marks than this are not all ink.
const MAX_MARKS: usize = 60;

const DIRECTIONS: [[isize; 2]; 4] = [[1, 0], [-1, 0], [0, 1], [0, -1]];
const DIAGONALS: [[isize; 2]; 4] = [[1, 1], [-1, 1], [1, -1], [-1, -1]];

pub(super) struct Mark {
    pub(super) pixels: Vec<[usize; 2]>,
    pub(super) bounds: Bounds,
}

/// The edge of a mark.
pub(super) struct Outline {
    /// Without what lies on the picture's own edges.
    pub(super) length: f32,
    /// The mean step in tone across it, over three pixels.
    pub(super) step: f32,
    /// The share of it that shows in the picture. The tip of a shadow, or a corner of the sheet,
    /// ends on one side only where it gets too wide for a stroke, or where the picture does.
    pub(super) real: f32,
}

/// The components of `contrast` that reach `threshold`, largest first, without grain and frames.
pub(super) fn marks(contrast: &Plane, threshold: f32) -> Vec<Mark> {
    let size = contrast.size;
    let mut waiting: Vec<bool> = contrast.values.iter().map(|&v| v >= threshold).collect();
    let mut marks = Vec::new();
    for index in 0..waiting.len() {
        if !std::mem::take(&mut waiting[index]) {
            continue;
        }
        let start = [index % size[0], index / size[0]];
        let (mut pixels, mut bounds) = (vec![start], Bounds::of_pixel(start));
        let mut visited = 0;
        while let Some(&at) = pixels.get(visited) {
            visited += 1;
            bounds = bounds.join(&Bounds::of_pixel(at));
            for direction in DIRECTIONS.into_iter().chain(DIAGONALS) {
                let [x, y] = moved(at, direction, 1, size);
                if std::mem::take(&mut waiting[y * size[0] + x]) {
                    pixels.push([x, y]);
                }
            }
        }
        marks.push(Mark { pixels, bounds });
    }
    sort_by_key(&mut marks, |mark| std::cmp::Reverse(mark.pixels.len()));
    // Past that count, components are paper grain or sensor noise, as are others of their size.
    let grain = marks.get(MAX_MARKS).map_or(0, |mark| mark.pixels.len());
    marks.retain(|mark| mark.pixels.len() > 3 * grain && !mark.is_frame());
    marks
}

/// The pixel `steps` away, or the last one before the edge.
fn moved(at: [usize; 2], direction: [isize; 2], steps: isize, size: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|axis| {
        let to = at[axis].saturating_add_signed(direction[axis] * steps);
        to.min(size[axis] - 1)
    })
}

impl Mark {
    /// The contrast of its full ink.
    pub(super) fn level(&self, contrast: &Plane) -> f32 {
        quantile(self.values(contrast), 0.85)
    }

    pub(super) fn values(&self, plane: &Plane) -> Vec<f32> {
        self.pixels.iter().map(|&at| plane.at(at)).collect()
    }

    /// The outline of a mark that was found in `contrast` at `threshold`.
    pub(super) fn outline(&self, contrast: &Plane, threshold: f32, tones: &Plane) -> Outline {
        let (mut inner, mut outer, mut real, mut steps) = (0.0, 0.0, 0.0, 0.0);
        for &at in &self.pixels {
            for direction in DIRECTIONS {
                let along = |steps| moved(at, direction, steps, contrast.size);
                if along(1) == at {
                    outer += 1.0;
                } else if contrast.at(along(1)) < threshold {
                    let around = [-1, 0, 1, 2].map(along);
                    let [a, b, c, d] = around.map(|at| tones.at(at));
                    let step = c.max(d) - a.min(b);
                    let [a, b, c, d] = around.map(|at| contrast.at(at));
                    real += f32::from(step > REAL_STEP * (a.max(b) - c.min(d)));
                    inner += 1.0;
                    steps += step;
                }
            }
        }
        Outline {
            // The sides of pixels make a staircase, which is longer than the curve.
            length: inner * FRAC_PI_4,
            step: (steps / inner).max(0.0),
            real: real / (inner + outer),
        }
    }

    /// The mean width of its strokes.
    pub(super) fn stroke(&self, outline: &Outline) -> f32 {
        2.0 * self.pixels.len() as f32 / outline.length
    }

    /// Whether it is an upright rectangle, such as a box on a form or the axes of a plot.
    fn is_frame(&self) -> bool {
        let near = self.bounds.size().map(|side| side / 16);
        let edge = |at: &[usize; 2], axis: usize| {
            let range = &self.bounds.0[axis];
            let gaps = [at[axis] - range.start, range.end - 1 - at[axis]];
            gaps.into_iter().position(|gap| gap < near[axis])
        };
        let (mut corners, mut inside) = ([[false; 2]; 2], 0);
        for at in &self.pixels {
            match (edge(at, 0), edge(at, 1)) {
                (Some(x), Some(y)) => corners[x][y] = true,
                (None, None) => inside += 1,
                _ => {}
            }
        }
        corners == [[true; 2]; 2] && 10 * inside < self.pixels.len()
    }

    /// The share of the square around it that it covers.
    pub(super) fn fill(&self) -> f32 {
        self.pixels.len() as f32 / self.bounds.extent().powi(2)
    }

    /// How many of the picture's four sides it comes within `slack` pixels of.
    pub(super) fn sides_touched(&self, size: [usize; 2], slack: usize) -> usize {
        let ranges = self.bounds.0.iter().zip(size);
        let gaps = ranges.flat_map(|(range, side)| [range.start, side - range.end]);
        gaps.filter(|&gap| gap <= slack).count()
    }
}

/// The ink, from 0 to 1, of `character` and of those other `marks` that belong to it.
pub(super) fn gather(
    mut character: Mark,
    mut marks: Vec<Mark>,
    contrast: &Plane,
    level: f32,
) -> Plane {
    // What runs out of the picture is a ruled line or the edge of the sheet.
    let sides = character.sides_touched(contrast.size, 0);
    marks.retain(|mark| sides > 0 || mark.sides_touched(contrast.size, 0) == 0);
    while let Some(index) = marks.iter().position(|mark| belongs(mark, &character)) {
        let piece = marks.swap_remove(index);
        character.bounds = character.bounds.join(&piece.bounds);
        character.pixels.extend(piece.pixels);
    }
    let mut ink = contrast.map(|_| 0.0);
    for [x, y] in character.pixels {
        ink.values[y * contrast.size[0] + x] = (contrast.at([x, y]) / level).min(1.0);
    }
    ink
}

fn belongs(piece: &Mark, character: &Mark) -> bool {
    let extent = character.bounds.extent().max(piece.bounds.extent());
    let is_long = piece.bounds.extent() >= MIN_PIECE * extent;
    let reach = extent * if is_long { REACH } else { CRUMB_REACH } + 1.5;
    // A sample of the pixels is enough to measure a gap.
    let some = |mark: &'_ Mark| -> Vec<[usize; 2]> {
        let step = mark.pixels.len().div_ceil(300);
        mark.pixels.iter().copied().step_by(step).collect()
    };
    let is_near = |a: &[usize; 2], b: &[usize; 2]| {
        ((a[0].abs_diff(b[0]).pow(2) + a[1].abs_diff(b[1]).pow(2)) as f32) <= reach * reach
    };
    piece.bounds.gap(&character.bounds) <= reach && {
        let own = some(character);
        (some(piece).iter()).any(|a| own.iter().any(|b| is_near(a, b)))
    }
}
