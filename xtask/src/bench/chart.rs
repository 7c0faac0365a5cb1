//! The headline chart: a bar for each workload and thread count.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{setup, table};

/// Our speed-up over the fastest peer.
pub struct Lead {
    pub workload: &'static str,
    pub threads: usize,
    pub speed_up: f64,
    pub over: &'static str,
}

/// In pixels. Workload names go to the left of a half's bars, and the longest bar's label to their right.
const HALF_WIDTH: i32 = 450;
const NAMES: i32 = 100;
const BARS: i32 = 210;
const TOP: i32 = 136;
const BAR: i32 = 15;
const GAP: i32 = 9;

const INK: RGBColor = RGBColor(36, 41, 47);
const GREY: RGBColor = RGBColor(87, 96, 106);
const SERIES: [RGBColor; 4] = [
    RGBColor(126, 178, 228),
    RGBColor(23, 92, 168),
    RGBColor(230, 159, 0),
    RGBColor(0, 138, 100),
];

/// A title, and the bars under it.
pub type Half<'a> = (&'a str, Vec<Lead>);

pub fn draw(path: &Path, halves: &[Half<'_>], peers: &[&str]) -> Result<()> {
    ensure!(!peers.is_empty(), "a chart needs at least one peer");
    let svg = render(halves, &distinct(peers.iter().copied()))?;
    let partial = path.with_extension("svg.partial");
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&partial, svg))
        .and_then(|()| fs::rename(&partial, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Each value's first occurrence, in order.
pub fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for value in values {
        if !seen.contains(&value) {
            seen.push(value);
        }
    }
    seen
}

fn render(halves: &[Half<'_>], peers: &[&str]) -> Result<String> {
    let leads = || halves.iter().flat_map(|(_, leads)| leads);
    let series = distinct(leads().map(|lead| lead.threads));
    let group_height = BAR * series.len() as i32 + GAP;
    let height_of = |leads: &[Lead]| group_height * (leads.len() / series.len()) as i32;
    let height = TOP
        + halves
            .iter()
            .map(|(_, leads)| height_of(leads))
            .max()
            .unwrap_or(0)
        + 34;
    let longest = leads().map(|lead| lead.speed_up).fold(1.0, f64::max);

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (2 * HALF_WIDTH as u32, height as u32))
        .into_drawing_area();
    let text = |content: &str, at, size: u32, color: &RGBColor, side| {
        let style = ("sans-serif", size)
            .into_font()
            .color(color)
            .pos(Pos::new(side, VPos::Center));
        area.draw_text(content, &style, at)
    };
    let color_of = |threads| {
        SERIES[series
            .iter()
            .position(|&other| other == threads)
            .unwrap_or(0)
            % SERIES.len()]
    };
    // An opaque background keeps the text legible on a dark page.
    area.fill(&WHITE)?;
    text(
        "torch-lite's speed-up over the fastest peer",
        (20, 26),
        24,
        &INK,
        HPos::Left,
    )?;
    text(
        &format!("Against {}. {}.", peers.join(", "), setup::machine()),
        (20, 52),
        15,
        &GREY,
        HPos::Left,
    )?;
    for (key, &threads) in (20..).step_by(110).zip(&series) {
        area.draw(&Rectangle::new(
            [(key, 72), (key + 12, 84)],
            color_of(threads).filled(),
        ))?;
        text(
            &table::count(threads, "thread"),
            (key + 18, 79),
            16,
            &INK,
            HPos::Left,
        )?;
    }

    for (left, (title, leads)) in (NAMES..).step_by(HALF_WIDTH as usize).zip(halves) {
        let x_of = |speed_up: f64| left + (speed_up / longest * f64::from(BARS)) as i32;
        text(title, (left, TOP - 22), 20, &INK, HPos::Left)?;
        for (top, group) in (TOP..)
            .step_by(group_height as usize)
            .zip(leads.chunks(series.len()))
        {
            text(
                group[0].workload,
                (left - 10, top + (group_height - GAP) / 2),
                17,
                &INK,
                HPos::Right,
            )?;
            for (top, lead) in (top..).step_by(BAR as usize).zip(group) {
                let end = x_of(lead.speed_up);
                area.draw(&Rectangle::new(
                    [(left, top), (end, top + BAR - 2)],
                    color_of(lead.threads).filled(),
                ))?;
                let label = format!("{:.1}× {}", lead.speed_up, lead.over);
                text(
                    &label,
                    (end.max(x_of(1.0)) + 6, top + BAR / 2),
                    15,
                    &INK,
                    HPos::Left,
                )?;
            }
        }
        let bottom = TOP + height_of(leads);
        area.draw(&PathElement::new(
            [(x_of(1.0), TOP - 6), (x_of(1.0), bottom)],
            INK,
        ))?;
        text(
            "1× = the fastest peer",
            (x_of(1.0) - 6, bottom + 14),
            15,
            &GREY,
            HPos::Left,
        )?;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}
