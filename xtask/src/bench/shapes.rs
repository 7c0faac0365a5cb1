//! Single ops on random shapes against PyTorch's, to find where the kernels fall off a cliff.

use anyhow::{Context, Result};
use serde_json::Value;

use super::Options;
use super::setup::{Peer, Programs};
use super::table;

/// A case that takes more of PyTorch's time than this is listed.
const LIMIT: f64 = 1.2;

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    if !options.uses(Peer::Torch) {
        println!("\nRandom shapes were not measured: they are compared with PyTorch's.");
        return Ok(());
    }
    table::heading(
        "Random shapes",
        "Our time relative to PyTorch's, in f32, for the worse of the forward pass alone and with the backward one.",
    );
    for threads in options.threads() {
        let program = programs
            .python_peer("shapes_torch.py")
            .running(programs.ours("tl-probe"));
        let lines = program
            .option("--seed", options.seed)
            .option("--threads", threads)
            .lines()?;
        let mut cases = lines
            .iter()
            .map(worse_ratio)
            .collect::<Option<Vec<_>>>()
            .context("a case has no times")?;
        cases.sort_by(|a, b| b.1.total_cmp(&a.1));
        let slow = cases.iter().filter(|(_, ratio)| *ratio > LIMIT).count();
        let rows = cases[..slow.max(1)]
            .iter()
            .map(|(case, ratio)| vec![case.to_string(), table::times(*ratio)]);
        table::print(
            &[&table::count(threads, "thread"), "Time"],
            &rows.collect::<Vec<_>>(),
        );
        let mean = table::geometric_mean(cases.iter().map(|(_, ratio)| *ratio));
        println!(
            "\nGeometric mean of {} cases: {}. Above {LIMIT}×: {slow}.",
            cases.len(),
            table::times(mean)
        );
    }
    Ok(())
}

fn worse_ratio(line: &Value) -> Option<(&str, f64)> {
    let ratios = line["ratios"].as_array()?.iter().filter_map(Value::as_f64);
    Some((line["case"].as_str()?, ratios.reduce(f64::max)?))
}
