//! The mistakes and the first layer, as pictures.

use std::path::Path;

use anyhow::{Context, Result};
use maud::{Markup, html};
use tl_data::ImageDataset;
use tl_nn::prelude::{DType, Module, Sequential, Tensor};

use super::html::{BLUE, ORANGE, grouped, image, tint};
use crate::data::Samples;
use crate::eval::{self, Outcome};
use crate::text::percent;

const MAX_MISTAKES: usize = 18;
const MAX_FILTERS: usize = 128;
const MAX_SIDE: usize = 96;

pub fn mistakes(
    outcomes: &[Outcome],
    test: &Samples,
    images: &ImageDataset,
    names: &[String],
) -> Result<Markup> {
    let mistakes = eval::mistakes(outcomes);
    let caption = match mistakes.len() {
        0 => "There are none: every test image is classified correctly.".to_owned(),
        count => format!(
            "{} of {}, each with its true class → the predicted one.",
            count.min(MAX_MISTAKES),
            grouped(count)
        ),
    };
    Ok(html! {
        section {
            h2 { "Most confident mistakes" }
            p { (caption) }
            div.mistakes {
                @for outcome in mistakes.iter().take(MAX_MISTAKES) {
                    @let alt = test.origin(outcome.row);
                    figure title=(alt) {
                        (test_image(images, outcome.row, &alt)?)
                        figcaption {
                            bdi { (names[outcome.label]) } " → " bdi.wrong { (names[outcome.guess]) }
                            " " small { (percent(outcome.probability)) }
                            small.origin { (Path::new(&alt).file_name().unwrap_or_default().to_string_lossy()) }
                        }
                    }
                }
            }
        }
    })
}

fn test_image(test: &ImageDataset, row: usize, alt: &str) -> Result<Markup> {
    let [channels, height, width] = test.image_shape();
    let pixels = test.image(row).expect("there is one outcome per image");
    image([height, width], MAX_SIDE, alt, |y, x| {
        let at = |channel| pixels[(channel * height + y) * width + x];
        // A second or fourth channel is transparency.
        if channels >= 3 {
            [0, 1, 2].map(at)
        } else {
            [at(0); 3]
        }
    })
}

pub fn filters(net: &Sequential, image_shape: [usize; 3]) -> Result<Markup> {
    let state = net.state_dict();
    let weight = state.get("conv1.weight").or(state.get("fc1.weight"));
    let weight = weight.context("the model has no first layer")?;
    let (what, [channels, height, width]) = match *weight.shape() {
        [_, channels, height, width] => ("filters of conv1", [channels, height, width]),
        _ => ("units of fc1", image_shape),
    };
    let count = weight.shape()[0];
    let shown = count.min(MAX_FILTERS);
    let which = if shown < count {
        format!("first {shown} of the {}", grouped(count))
    } else {
        count.to_string()
    };
    let colours = match channels {
        1 => "Blue weights are positive, and orange ones negative.",
        3 => "Grey is a weight of zero.",
        _ => "Summed over the channels, blue weights are positive, and orange ones negative.",
    };
    Ok(html! {
        section {
            h2 { "First-layer filters" }
            p {
                "The " (which) " " (what) ", " (height) "×" (width)
                ", each scaled to its largest weight. " (colours)
            }
            div.filters {
                @for index in 0..shown { (filter_image(weight, index, [channels, height, width])?) }
            }
        }
    })
}

fn filter_image(
    weight: &Tensor,
    index: usize,
    [channels, height, width]: [usize; 3],
) -> Result<Markup> {
    let area = height * width;
    let mut values = weight
        .narrow(0, index, 1)?
        .to_dtype(DType::F64)?
        .to_vec::<f64>()?;
    if channels != 3 {
        values = (0..area)
            .map(|at| values[at..].iter().step_by(area).sum())
            .collect();
    }
    let largest = values
        .iter()
        .fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let colour = |y: usize, x: usize| {
        let at = |channel: usize| -> f64 { values[channel * area + y * width + x] / largest };
        match channels {
            3 => [0, 1, 2].map(|channel| (127.5 * (1.0 + at(channel))).round() as u8),
            _ => tint(if at(0) > 0.0 { BLUE } else { ORANGE }, at(0).abs()),
        }
    };
    image(
        [height, width],
        MAX_SIDE / 2,
        &format!("Filter {index}"),
        colour,
    )
}
