//! Finding a written character in a picture, and redrawing it in a data set's style.
//!
//! The picture becomes one plane of tones (`tone`). Taking the paper away leaves what stands out
//! from it (`paper`), which falls into connected marks (`marks`). The mark that looks most like
//! writing (`judge`) is chosen, and joined by its neighbours (`search`), unless the picture has been cropped
//! to the character already (`cropped`). Last, it is given its size, weight and place (`draw`).

mod cropped;
mod draw;
mod judge;
mod marks;
mod paper;
mod search;
mod tone;

use super::plane::{Plane, Window};
use super::raster::Raster;
use super::style::{Style, VISIBLE, stroke_width};

/// The longer side to which a picture is shrunk for searching.
const WORKING_SIDE: f32 = 400.0;
/// A character that comes out smaller than this, in pixels, gets a closer look.
const AMPLE_EXTENT: f32 = 80.0;
/// Anything smaller, in pixels, is a speck.
const MIN_EXTENT: f32 = 5.0;
/// A dot's stroke is half of its size, and the boldest digits' a quarter.
const MAX_STROKE_SHARE: f32 = 0.4;

/// The image of `size` that shows the picture's character in `style`; `None` for a blank.
pub(super) fn prepare(raster: &Raster, style: &Style, size: [usize; 2]) -> Option<Plane> {
    if raster.size() == size {
        let grey = raster.resized(size).grey();
        let mut ready = [grey.inverted(), grey].into_iter();
        if let Some(image) = ready.rfind(|image| style.fits(image)) {
            return Some(image);
        }
    }
    let ink = find_ink(raster)?;
    let extent = ink.bounds(VISIBLE)?.extent();
    let is_writing = stroke_width(&ink) <= MAX_STROKE_SHARE * extent;
    draw::draw(&ink, style, size).filter(|_| is_writing)
}

/// The character alone, from 0 for paper to 1 for full ink.
fn find_ink(raster: &Raster) -> Option<Plane> {
    let whole = Window::whole(raster.size());
    let tones = look(raster, whole);
    let ink = match cropped::find(&tones) {
        Some(crop) if crop.is_sure => crop.ink,
        // In a photo, a deep shadow can pass for a character at the edge.
        Some(crop) => (search::find(&tones).filter(|found| found.is_plain))
            .map_or(crop.ink, |found| found.ink),
        None => search::find(&tones)?.ink,
    };
    let bounds = ink.bounds(VISIBLE)?;
    let scale = whole.size[0] / ink.size[0] as f32;
    // A drawing program's canvas has no specks, so there only the picture's own pixels count.
    let plain = tones
        .pixels()
        .filter(|&(_, tone)| (tone - tones.at([0, 0])).abs() < 1e-3)
        .count();
    let is_spotless = 1000 * plain >= 995 * tones.size[0] * tones.size[1];
    if bounds.extent()
        * if is_spotless {
            scale.max(2.0) / 2.0
        } else {
            1.0
        }
        < MIN_EXTENT
    {
        return None;
    }
    if bounds.extent() >= AMPLE_EXTENT || scale < 1.5 {
        return Some(ink);
    }
    let around = bounds.grown(bounds.extent().max(MIN_EXTENT) as usize, ink.size);
    let scales = [0, 1].map(|axis| whole.size[axis] / ink.size[axis] as f32);
    let closer = Window {
        origin: [0, 1].map(|axis| around.0[axis].start as f32 * scales[axis]),
        size: [0, 1].map(|axis| around.0[axis].len() as f32 * scales[axis]),
    };
    Some(search::find(&look(raster, closer)).map_or(ink, |found| found.ink))
}

fn look(raster: &Raster, window: Window) -> Plane {
    let scale = (window.size[0].max(window.size[1]) / WORKING_SIDE).max(1.0);
    let size = window.size.map(|side| (side / scale).ceil() as usize);
    let tones = tone::tones(raster.view(window, size));
    // Sensors of 10 or 12 bits fill only the bottom of the 16.
    let peak = tones.peak();
    if raster.is_wide() && peak > 0.0 {
        return tones.map(|value| value / peak);
    }
    tones
}
