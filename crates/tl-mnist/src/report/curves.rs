//! The loss and accuracy curves.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

use super::html::{BLUE, ORANGE, grouped};
use crate::history::{History, Test};

/// Twice the size on the page, since plotters rounds to whole units.
const SIZE: (u32, u32) = (1040, 540);
const MAX_POINTS: usize = 160;
/// With more test scores than this, their dots would hide the line.
const MAX_DOTS: usize = 40;

type Points = Vec<(f64, f64)>;

/// `smoothed` says that the training loss includes label smoothing, which keeps it above the test's.
pub fn curves(history: &History, steps_per_epoch: usize, smoothed: bool) -> Result<Markup> {
    let window = history.losses.len().div_ceil(MAX_POINTS).max(1);
    let epochs = |step: usize| step as f64 / steps_per_epoch as f64;
    let train = |values: &[f32], scale: f64| -> Points {
        let point = |(index, chunk): (usize, &[f32])| {
            let sum: f64 = chunk.iter().copied().map(f64::from).sum();
            (
                epochs(index * window + chunk.len()),
                scale * sum / chunk.len() as f64,
            )
        };
        values.chunks(window).enumerate().map(point).collect()
    };
    let test = |value: fn(&Test) -> f64| -> Points {
        history
            .tests
            .iter()
            .map(|test| (epochs(test.step), value(test)))
            .collect()
    };
    let end = epochs(history.losses.len().max(1));
    let loss = chart(
        [train(&history.losses, 1.0), test(|test| test.loss)],
        end,
        false,
    )?;
    let accuracy = [
        train(&history.accuracies, 100.0),
        test(|test| 100.0 * test.accuracy),
    ];
    let accuracy = chart(accuracy, end, true)?;
    let mean = match window {
        1 => String::new(),
        _ => format!(", mean of {} steps", grouped(window)),
    };
    let smoothing = if smoothed {
        " with label smoothing"
    } else {
        ""
    };
    Ok(html! {
        div.pair {
            @for (title, detail, svg) in [("Loss", smoothing, loss), ("Accuracy", "", accuracy)] {
                section {
                    h2 { (title) }
                    p { span.key.blue { "training" (detail) (mean) } " " @if !history.tests.is_empty() { span.key.orange { "test" } } }
                    (PreEscaped(svg))
                }
            }
        }
    })
}

fn chart(mut series: [Points; 2], end: f64, percent: bool) -> Result<String> {
    for points in &mut series {
        points.retain(|(_, y)| y.abs() <= f32::MAX.into());
    }
    let values = || series.iter().flatten().map(|&(_, y)| y);
    let range = if percent {
        (values().fold(90.0, f64::min) / 10.0).floor() * 10.0..100.0
    } else {
        0.0..1.05 * values().fold(0.01, f64::max)
    };
    let unit = if percent { "%" } else { "" };
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(16)
            .margin_right(40)
            .x_label_area_size(70)
            .y_label_area_size(80)
            .build_cartesian_2d(0.0..end, range)?;
        let text = ("sans-serif", 28)
            .into_font()
            .color(&RGBColor(0x5b, 0x64, 0x72));
        chart
            .configure_mesh()
            .x_labels(if end >= 2.0 {
                (end as usize + 1).min(9)
            } else {
                7
            })
            .y_labels(7)
            .max_light_lines(0)
            .bold_line_style(RGBColor(0xe4, 0xe7, 0xec).stroke_width(2))
            .axis_style(RGBColor(0xb4, 0xba, 0xc4).stroke_width(2))
            .label_style(text)
            .x_desc("epochs")
            .x_label_formatter(&|&x| tick(x))
            .y_label_formatter(&|&y| tick(y) + unit)
            .draw()?;
        for (points, (is_test, [r, g, b])) in series.iter().zip([(false, BLUE), (true, ORANGE)]) {
            let colour = RGBColor(r, g, b);
            chart.draw_series([PathElement::new(points.as_slice(), colour.stroke_width(4))])?;
            if points.len() == 1 || is_test && points.len() <= MAX_DOTS {
                let dot = |&point| Circle::new(point, 7, colour.filled());
                chart.draw_series(points.iter().map(dot))?;
            }
        }
        area.present()?;
    }
    // HTML implies the namespace. Without it, the page contains no URL.
    Ok(svg.replace(r#" xmlns="http://www.w3.org/2000/svg""#, ""))
}

/// A round number, without the noise in its last bits.
fn tick(value: f64) -> String {
    if value >= 1e5 {
        return format!("{value:.1e}");
    }
    let digits = format!("{value:.7}");
    digits
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}
