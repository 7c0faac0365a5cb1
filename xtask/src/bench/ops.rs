//! Single ops against PyTorch's, from the table that the tests check.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Options;
use super::program::{Program, number};
use super::setup::{Peer, Programs};
use super::table::{self, amount};

const TABLE: &str = include_str!("../../../crates/tl-nn/tests/pytorch/fixtures/table.json");

/// The most time that an op may take, relative to PyTorch's.
const TARGET: f64 = 1.2;
/// Ops that one program times before the other has its turn.
const TURN: usize = 8;
/// A run times many short cases, so each gets this share of `--seconds`.
const SHARE: f64 = 0.02;
/// That is too short for a large case to settle in the cache, so those that miss get this share too.
const LONGER_SHARE: f64 = 0.15;
const KINDS: [&str; 4] = ["small/forward", "small/both", "large/forward", "large/both"];

pub fn chosen_ops(options: &Options) -> Result<Vec<String>> {
    let table: Value = serde_json::from_str(TABLE)?;
    let ops = table["ops"].as_array().context("the table lists no ops")?;
    let mut names: Vec<String> = ops
        .iter()
        .filter_map(|op| op["name"].as_str())
        .map(String::from)
        .collect();
    for start in &options.ops {
        ensure!(
            names.iter().any(|name| name.starts_with(start)),
            "no op's name starts with {start:?}"
        );
    }
    names.retain(|name| {
        options.ops.is_empty() || options.ops.iter().any(|start| name.starts_with(start))
    });
    Ok(names)
}

pub fn run(options: &Options, programs: &Programs, ops: &[String]) -> Result<()> {
    if !options.uses(Peer::Torch) {
        println!("\nSingle ops were not measured: they are compared with PyTorch's.");
        return Ok(());
    }
    let target = table::times(TARGET);
    table::heading(
        "Single ops",
        &format!(
            "Our median time relative to PyTorch's (at most {target}), in f32, for the forward pass alone and with the backward one."
        ),
    );
    for threads in options.threads() {
        let contenders = [programs.probe("ops"), programs.python_peer("op_torch.py")];
        let times = measure(
            options,
            contenders.map(|program| program.option("--threads", threads)),
            ops,
        )?;
        let rows = KINDS
            .iter()
            .map(|kind| summarise(kind, &times))
            .collect::<Vec<_>>();
        table::print(
            &[
                &table::count(threads, "thread"),
                "Ops",
                "Geometric mean",
                "Above the target",
                "Slowest",
            ],
            &rows,
        );
    }
    Ok(())
}

/// Each case's best time in both programs.
fn measure(
    options: &Options,
    contenders: [Program; 2],
    ops: &[String],
) -> Result<BTreeMap<String, [f64; 2]>> {
    let mut times = BTreeMap::new();
    for round in 1..=options.rounds.get() {
        eprintln!(
            "round {round}/{}: {}",
            options.rounds,
            table::count(ops.len(), "op")
        );
        for turn in ops.chunks(TURN) {
            take_turns(&contenders, turn, options.seconds * SHARE, &mut times)?;
        }
    }
    for _ in 0..options.rounds.get() {
        let misses = times
            .iter()
            .filter(|(_, [ours, theirs])| ours / theirs > TARGET);
        let mut slow: Vec<String> = misses
            .filter_map(|(case, _)| case.split('/').next().map(String::from))
            .collect();
        slow.dedup();
        eprintln!("again, for longer: {}", table::count(slow.len(), "op"));
        for turn in slow.chunks(2) {
            take_turns(
                &contenders,
                turn,
                options.seconds * LONGER_SHARE,
                &mut times,
            )?;
        }
    }
    for (case, [ours, theirs]) in &times {
        eprintln!(
            "{:>6.2}× {:>8} µs, PyTorch {:>8} µs  {case}",
            ours / theirs,
            amount(*ours),
            amount(*theirs)
        );
    }
    Ok(times)
}

/// Times `ops` in one program and then in the other, and keeps the best `times` of each.
fn take_turns(
    contenders: &[Program; 2],
    ops: &[String],
    seconds: f64,
    times: &mut BTreeMap<String, [f64; 2]>,
) -> Result<()> {
    for (side, program) in contenders.iter().enumerate() {
        let program = ops
            .iter()
            .fold(program.clone(), |program, op| program.option("--op", op));
        let line = program.option("--seconds", seconds).last_line()?;
        for case in line.as_object().context("expected times by name")?.keys() {
            let best = &mut times.entry(case.clone()).or_insert([f64::INFINITY; 2])[side];
            *best = number(&line, case)?.min(*best);
        }
    }
    Ok(())
}

fn summarise(kind: &str, times: &BTreeMap<String, [f64; 2]>) -> Vec<String> {
    let of_kind = times.iter().filter_map(|(case, [ours, theirs])| {
        Some((
            case.strip_suffix(kind)?.trim_end_matches('/'),
            ours / theirs,
        ))
    });
    let mut ratios: Vec<(&str, f64)> = of_kind.collect();
    ratios.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mean = table::geometric_mean(ratios.iter().map(|(_, ratio)| *ratio));
    let missed = ratios.iter().filter(|(_, ratio)| *ratio > TARGET).count();
    let slowest = ratios
        .iter()
        .take(missed.max(1))
        .map(|(op, ratio)| format!("{op} {}", table::at_most(*ratio, TARGET)));
    vec![
        kind.replace("/both", ", with backward")
            .replace("/forward", ""),
        ratios.len().to_string(),
        table::times(mean),
        missed.to_string(),
        slowest.collect::<Vec<_>>().join(", "),
    ]
}
