//! Varied nets against tuned PyTorch, to find shapes where the kernels fall behind.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Options;
use super::program::{Program, Timings, number};
use super::scaling::HANDWRITTEN_LIMIT;
use super::setup::{Peer, Programs};
use super::table::{self, amount};
use crate::workspace_root;

const EACH_TARGET: f64 = 1.1;
const MEAN_TARGET: f64 = 2.0;

pub fn chosen_nets(options: &Options) -> Result<Vec<String>> {
    let listing = fs::read(workspace_root().join("benches/nets.json"))
        .context("cannot read benches/nets.json")?;
    let nets: Vec<Value> =
        serde_json::from_slice(&listing).context("benches/nets.json is damaged")?;
    let mut names: Vec<String> = nets
        .iter()
        .filter_map(|net| net["name"].as_str())
        .map(String::from)
        .collect();
    for name in &options.nets {
        ensure!(
            names.contains(name),
            "there is no net {name}; expected one of {}",
            names.join(", ")
        );
    }
    names.retain(|name| options.nets.is_empty() || options.nets.contains(name));
    Ok(names)
}

pub fn run(options: &Options, programs: &Programs, nets: &[String]) -> Result<()> {
    let on = |program: Program, net: &str, threads| {
        program.option("--net", net).option("--threads", threads)
    };
    let ours = |net, threads| on(programs.probe("sweep"), net, threads);
    let unfused = |net, threads| ours(net, threads).arg("--unfused");
    let torch = |net, threads| {
        let counts = options
            .threads_up_to(threads)
            .filter(|_| options.uses(Peer::Torch));
        counts.map(move |threads| on(programs.python_peer("sweep_torch.py"), net, threads))
    };
    let mut runs = Vec::new();
    for net in nets {
        for threads in options.threads() {
            runs.extend([ours(net, threads), unfused(net, threads)]);
            runs.extend(torch(net, threads));
        }
    }
    let timings = Timings::measure(options, &runs)?;

    let explanation = format!(
        "Median µs per training step of the nets in `benches/nets.json`. The targets are a speed-up of \
         {EACH_TARGET}× on each and {MEAN_TARGET}× as a geometric mean, and at most {HANDWRITTEN_LIMIT}× the time \
         when the layers are called one by one."
    );
    table::heading("Varied nets", &explanation);
    for threads in options.threads() {
        let (mut rows, mut speed_ups) = (Vec::new(), Vec::new());
        for net in nets {
            let time = timings.micros(&ours(net, threads));
            let one_by_one = timings.micros(&unfused(net, threads)) / time;
            let mut row = vec![
                net.clone(),
                amount(time),
                table::at_most(one_by_one, HANDWRITTEN_LIMIT),
            ];
            if let Some(peer) = torch(net, threads).next() {
                let size = |run| number(timings.line(run), "parameters");
                ensure!(
                    size(&peer)? == size(&ours(net, threads))?,
                    "PyTorch built a different {net}"
                );
                let theirs = timings.fastest(torch(net, threads));
                row.extend([amount(theirs), table::at_least(theirs / time, EACH_TARGET)]);
                speed_ups.push(theirs / time);
            }
            rows.push(row);
        }
        let title = table::count(threads, "thread");
        let header = [
            title.as_str(),
            "torch-lite",
            "One by one",
            "tuned PyTorch",
            "Speed-up",
        ];
        table::print(&header[..if speed_ups.is_empty() { 3 } else { 5 }], &rows);
        if !speed_ups.is_empty() {
            let mean = table::geometric_mean(speed_ups.iter().copied());
            println!("\nGeometric mean: {}.", table::at_least(mean, MEAN_TARGET));
        }
    }
    Ok(())
}
