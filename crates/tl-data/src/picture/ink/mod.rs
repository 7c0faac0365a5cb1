//! Finding a written character in a picture, and redrawing it in a data set's style.

mod draw;

use super::plane::{Plane, quantile};
use super::raster::Raster;
use super::style::Style;

/// The image of `size` that shows the picture's character in `style`; `None` for a blank.
pub(super) fn prepare(raster: &Raster, style: &Style, size: [usize; 2]) -> Option<Plane> {
    let shrink = raster.size().into_iter().max()?.div_ceil(512);
    let grey = raster
        .resized(raster.size().map(|side| side.div_ceil(shrink)))
        .grey();
    if raster.size() == size && style.fits(&grey) {
        return Some(grey);
    }
    let paper = quantile(grey.border(), 0.5);
    let ink = grey.map(|value| (value - paper).abs());
    let peak = Some(ink.peak()).filter(|&peak| peak > 0.1)?;
    draw::draw(&ink.map(|value| value / peak), style, size)
}
