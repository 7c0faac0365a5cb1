//! From colours and transparency to the one plane in which the ink shows best.

use crate::picture::plane::{Plane, quantile};
use crate::picture::raster::View;

/// An opaque backing (a card) fills this share of its bounding box, even if round; strokes fill less.
const CARD_FILL: f32 = 0.7;
/// The difference in tone that shows that something is written on a card.
const WRITTEN: f32 = 0.15;
/// Differences are taken over a few pixels, since JPEG blurs colours.
const LAG: usize = 2;

pub(super) fn tones(mut view: View) -> Plane {
    if let Some(alpha) = &view.alpha {
        match card_colour(&view, alpha) {
            Some(colour) => view = view.laid_on(colour),
            None => return alpha.inverted(),
        }
    }
    if view.colours.len() == 1 {
        return view.grey();
    }
    let weights = main_axis(&view.colours);
    // A colour with a negative weight counts down from its full value.
    let offset: f32 = weights.iter().map(|weight| (-weight).max(0.0)).sum();
    view.mixed(weights).map(|value| value + offset)
}

/// The colour of the visible part if it is a card with writing, and `None` if it is the ink itself.
fn card_colour(view: &View, alpha: &Plane) -> Option<[f32; 3]> {
    let solid = 0.5 * alpha.peak().max(f32::EPSILON);
    let [width, height] = alpha.bounds(solid)?.size();
    let visible = |colour: &Plane| -> Vec<f32> {
        let pairs = colour.values.iter().zip(&alpha.values);
        let pairs = pairs.filter(|&(_, &alpha)| alpha >= solid);
        pairs.map(|(value, alpha)| value / alpha).collect()
    };
    let colours: Vec<_> = view.colours.iter().map(visible).collect();
    let range = |values: &Vec<f32>| quantile(values.clone(), 1.0) - quantile(values.clone(), 0.0);
    let is_card = colours[0].len() as f32 >= CARD_FILL * (width * height) as f32
        && colours.iter().any(|values| range(values) > WRITTEN);
    let is_opaque = colours[0].len() == alpha.values.len();
    let median = |channel: usize| quantile(colours[channel % colours.len()].clone(), 0.5);
    (is_card || is_opaque).then(|| [0, 1, 2].map(median))
}

/// The mix of red, green and blue that changes most between nearby pixels, so that yellow on white
/// and red on green show as well as black does.
fn main_axis(colours: &[Plane]) -> [f32; 3] {
    let [width, height] = colours[0].size;
    let mut covariance = [[0.0; 3]; 3];
    for y in LAG..height {
        for x in LAG..width {
            for from in [[x - LAG, y], [x, y - LAG]] {
                let change = [0, 1, 2].map(|c| colours[c].at([x, y]) - colours[c].at(from));
                for (row, a) in covariance.iter_mut().zip(change) {
                    (row.iter_mut().zip(change)).for_each(|(sum, b)| *sum += a * b);
                }
            }
        }
    }
    // Power iteration. The start is uneven, so that opposite changes in two colours don't cancel.
    let mut axis: [f32; 3] = [0.31, 0.56, 0.13];
    for _ in 0..12 {
        let next = covariance.map(|row| row.iter().zip(axis).map(|(a, b)| a * b).sum::<f32>());
        let length: f32 = next.iter().map(|weight| weight.abs()).sum();
        if length > f32::EPSILON {
            axis = next.map(|weight| weight / length);
        }
    }
    axis
}
