//! Putting numbers and pictures into the page.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, html};

/// A whole number with its thousands separated.
pub fn grouped(number: usize) -> String {
    match (number / 1000, number % 1000) {
        (0, units) => units.to_string(),
        (thousands, units) => format!("{},{units:03}", grouped(thousands)),
    }
}

/// An `<img>` that holds a PNG of `colour(y, x)`, averaged down to at most `max_side` a side.
pub fn image(
    [height, width]: [usize; 2],
    max_side: usize,
    alt: &str,
    colour: impl Fn(usize, usize) -> [u8; 3],
) -> Result<Markup> {
    let cell = height.max(width).div_ceil(max_side);
    let spans = |side: usize| {
        (0..side)
            .step_by(cell)
            .map(move |at| at..side.min(at + cell))
    };
    let mut pixels = Vec::new();
    for ys in spans(height) {
        for xs in spans(width) {
            let mut sums = [0; 3];
            for rgb in ys
                .clone()
                .flat_map(|y| xs.clone().map(move |x| (y, x)))
                .map(|(y, x)| colour(y, x))
            {
                sums = [0, 1, 2].map(|channel| sums[channel] + usize::from(rgb[channel]));
            }
            pixels.extend(sums.map(|sum| (sum / (ys.len() * xs.len())) as u8));
        }
    }
    let mut file = Vec::new();
    let [rows, columns] = [height, width].map(|side| side.div_ceil(cell) as u32);
    let mut encoder = png::Encoder::new(&mut file, columns, rows);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(html! { img alt=(alt) src={ "data:image/png;base64," (STANDARD.encode(file)) }; })
}

pub const BLUE: [u8; 3] = [0x25, 0x63, 0xb8];
pub const ORANGE: [u8; 3] = [0xd9, 0x5f, 0x18];

/// White at a `strength` of 0, and `colour` at 1.
pub fn tint(colour: [u8; 3], strength: f64) -> [u8; 3] {
    colour.map(|full| (255.0 - f64::from(255 - full) * strength.clamp(0.0, 1.0)).round() as u8)
}
