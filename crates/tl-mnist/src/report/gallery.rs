//! The mistakes and the first layer, as pictures.

use std::fmt::Write;

use anyhow::{Context, Result};
use tl_data::ImageDataset;
use tl_nn::prelude::{DType, Module, Sequential};

use super::Outcome;
use super::html::{BLUE, ORANGE, Text, grouped, image, tint};

const MAX_MISTAKES: usize = 18;
const MAX_FILTERS: usize = 128;
const MAX_SIDE: usize = 96;

pub fn write_mistakes(
    page: &mut String,
    outcomes: &[Outcome],
    test: &ImageDataset,
    names: &[String],
) -> Result<()> {
    let mut mistakes: Vec<_> = outcomes.iter().enumerate().collect();
    mistakes.retain(|(_, outcome)| outcome.guess != outcome.label);
    mistakes.sort_by(|(_, a), (_, b)| b.probability.total_cmp(&a.probability));
    let caption = match mistakes.len() {
        0 => "There are none: every test image is classified correctly.".to_owned(),
        count => format!(
            "{} of {}, each with its true class → the predicted one.",
            count.min(MAX_MISTAKES),
            grouped(count)
        ),
    };
    write!(
        page,
        r#"<section><h2>Most confident mistakes</h2><p>{caption}</p><div class="mistakes">"#
    )?;
    let [channels, height, width] = test.image_shape();
    for &(row, outcome) in mistakes.iter().take(MAX_MISTAKES) {
        let pixels = test.image(row).expect("there is one outcome per image");
        let alt = format!("Test image {row}, counting from 0");
        let picture = image([height, width], MAX_SIDE, &alt, |y, x| {
            let at = |channel| pixels[(channel * height + y) * width + x];
            // A second or fourth channel is transparency.
            if channels >= 3 {
                [0, 1, 2].map(at)
            } else {
                [at(0); 3]
            }
        })?;
        writeln!(
            page,
            r#"<figure title="{alt}">{picture}<figcaption><bdi>{}</bdi> → <bdi class="wrong">{}</bdi>
<small>{:.1}%</small></figcaption></figure>"#,
            Text(&names[outcome.label]),
            Text(&names[outcome.guess]),
            100.0 * outcome.probability
        )?;
    }
    Ok(writeln!(page, "</div></section>")?)
}

pub fn write_filters(page: &mut String, net: &Sequential, image_shape: [usize; 3]) -> Result<()> {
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
    write!(
        page,
        r#"<section><h2>First-layer filters</h2><p>The {which} {what}, {height}×{width}, each scaled to its
largest weight. {colours}</p><div class="filters">"#
    )?;
    let area = height * width;
    for index in 0..shown {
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
        page.push_str(&image(
            [height, width],
            MAX_SIDE / 2,
            &format!("Filter {index}"),
            |y, x| {
                let at = |channel: usize| values[channel * area + y * width + x] / largest;
                match channels {
                    3 => [0, 1, 2].map(|channel| (127.5 * (1.0 + at(channel))).round() as u8),
                    _ => tint(if at(0) > 0.0 { BLUE } else { ORANGE }, at(0).abs()),
                }
            },
        )?);
    }
    Ok(writeln!(page, "</div></section>")?)
}
