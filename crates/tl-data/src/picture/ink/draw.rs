//! Giving ink the size, weight and place that a data set's characters have.

use crate::picture::plane::{Plane, Window};
use crate::picture::style::{Style, VISIBLE, stroke_width};

/// Small characters are enlarged to this many pixels first, so that strokes can grow smoothly.
const MIN_EXTENT: f32 = 80.0;
/// Strokes below this share of the usual width are thickened. A tenth of MNIST's are that thin.
const THIN: f32 = 0.75;
/// The threshold that binarises a stroke before it is dilated.
const SOLID: f32 = 0.3;

/// Draws `ink`, which runs from 0 to 1, as an image of `size`.
pub(super) fn draw(ink: &Plane, style: &Style, size: [usize; 2]) -> Option<Plane> {
    let bounds = ink.bounds(VISIBLE)?;
    // Room for the strokes to grow into.
    let mut ink = ink.cut_out(&bounds, 2 + bounds.extent() as usize / 6);
    let zoom = (MIN_EXTENT / bounds.extent()).ceil() as usize;
    if zoom > 1 {
        ink = ink.resampled(Window::whole(ink.size), ink.size.map(|side| side * zoom));
    }
    let ink = thickened(ink, style)?;

    let bounds = ink.bounds(VISIBLE)?;
    let scale = bounds.extent() / style.box_side as f32;
    let (centre, middle) = (style.centre_of(&ink), style.middle(size));
    let span = size.map(|side| side as f32 * scale);
    let origin = [0, 1].map(|axis| {
        // The shift that centres a character is limited, so that no stroke is cut off.
        let range = &bounds.0[axis];
        (centre[axis] - middle[axis] * scale)
            .min(range.start as f32)
            .max(range.end as f32 - span[axis])
    });
    let image = ink.resampled(Window { origin, size: span }, size);
    let peak = image.peak();
    Some(image.map(|value| value / peak))
}

fn thickened(ink: Plane, style: &Style) -> Option<Plane> {
    let extent = ink.bounds(VISIBLE)?.extent();
    let share = style.stroke_tenths as f32 / 10.0 / style.box_side as f32;
    if stroke_width(&ink) >= THIN * share * extent {
        return Some(ink);
    }
    let solid = ink.map(|value| f32::from(value >= SOLID));
    // Growing by `radius` on each side widens the character as well as the stroke.
    let radius = (share * extent - stroke_width(&solid)) / (2.0 * (1.0 - share));
    let distances = distances(&solid);
    Some(distances.map(|distance| (radius.max(0.0) + 1.0 - distance).clamp(0.0, 1.0)))
}

/// The chamfer distance from each pixel to the nearest one that isn't zero.
fn distances(mask: &Plane) -> Plane {
    let width = mask.size[0];
    let mut plane = mask.map(|value| if value > 0.0 { 0.0 } else { f32::INFINITY });
    // A forward pass, and then a backward one on the reversed plane.
    for _ in 0..2 {
        let values = &mut plane.values;
        for index in 0..values.len() {
            let (x, above) = (index % width, index.checked_sub(width));
            let neighbours = [
                (index.checked_sub(1).filter(|_| x > 0), 1.0),
                (above, 1.0),
                (above.filter(|_| x > 0).map(|at| at - 1), 1.4),
                (above.filter(|_| x + 1 < width).map(|at| at + 1), 1.4),
            ];
            for (neighbour, step) in neighbours {
                if let Some(at) = neighbour {
                    values[index] = values[index].min(values[at] + step);
                }
            }
        }
        values.reverse();
    }
    plane
}
