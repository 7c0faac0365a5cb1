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

const WIDTH: i32 = 820;
/// The plot's edges, in pixels. Workload names go to its left, and the longest bar's label to its right.
const LEFT: i32 = 120;
const RIGHT: i32 = WIDTH - 170;
const TOP: i32 = 104;
const BAR: i32 = 17;
const GAP: i32 = 12;

const INK: RGBColor = RGBColor(36, 41, 47);
const GREY: RGBColor = RGBColor(87, 96, 106);
const SERIES: [RGBColor; 4] = [
    RGBColor(126, 178, 228),
    RGBColor(23, 92, 168),
    RGBColor(230, 159, 0),
    RGBColor(0, 138, 100),
];

pub fn draw(path: &Path, leads: &[Lead], peers: &[&str]) -> Result<()> {
    ensure!(!leads.is_empty(), "a chart needs at least one peer");
    let svg = render(leads, peers)?;
    let partial = path.with_extension("svg.partial");
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&partial, svg))
        .and_then(|()| fs::rename(&partial, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Each value's first occurrence, in order.
fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for value in values {
        if !seen.contains(&value) {
            seen.push(value);
        }
    }
    seen
}

fn render(leads: &[Lead], peers: &[&str]) -> Result<String> {
    let workloads = distinct(leads.iter().map(|lead| lead.workload));
    let series = distinct(leads.iter().map(|lead| lead.threads));
    let group_height = BAR * series.len() as i32 + GAP;
    let bottom = TOP + group_height * workloads.len() as i32;
    let longest = leads.iter().map(|lead| lead.speed_up).fold(1.0, f64::max);
    let x_of = |speed_up: f64| LEFT + (speed_up / longest * f64::from(RIGHT - LEFT)) as i32;

    let mut svg = String::new();
    let area =
        SVGBackend::with_string(&mut svg, (WIDTH as u32, bottom as u32 + 34)).into_drawing_area();
    let text = |content: &str, at, size: u32, color: &RGBColor, side| {
        let style = ("sans-serif", size)
            .into_font()
            .color(color)
            .pos(Pos::new(side, VPos::Center));
        area.draw_text(content, &style, at)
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
    let subtitle = format!(
        "Time per step against {}. {}.",
        peers.join(", "),
        setup::machine()
    );
    text(&subtitle, (20, 52), 15, &GREY, HPos::Left)?;

    for (index, (&threads, color)) in (0..).zip(series.iter().zip(SERIES.iter().cycle())) {
        let key = LEFT + 110 * index;
        area.draw(&Rectangle::new([(key, 76), (key + 12, 88)], color.filled()))?;
        text(
            &table::count(threads, "thread"),
            (key + 18, 83),
            16,
            &INK,
            HPos::Left,
        )?;
        for (row, &workload) in (0..).zip(&workloads) {
            let top = TOP + row * group_height + index * BAR;
            for lead in leads
                .iter()
                .filter(|lead| (lead.workload, lead.threads) == (workload, threads))
            {
                let end = x_of(lead.speed_up);
                area.draw(&Rectangle::new(
                    [(LEFT, top), (end, top + BAR - 2)],
                    color.filled(),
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
    }
    for (row, workload) in (0..).zip(&workloads) {
        let middle = TOP + row * group_height + (group_height - GAP) / 2;
        text(workload, (LEFT - 10, middle), 17, &INK, HPos::Right)?;
    }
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
    area.present()?;
    drop(area);
    Ok(svg)
}
