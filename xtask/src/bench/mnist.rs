//! Whole runs on full MNIST: the time to 99%, and resident memory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Options;
use super::program::{Program, number};
use super::setup::{Peer, Programs};
use super::table::{self, judged};

const SEEDS: usize = 5;
const TARGET_ACCURACY: f64 = 0.99;
const TARGET_SPEED_UP: f64 = 10.0;
const RESIDENT_LIMIT_MB: f64 = 100.0;

pub fn run(options: &Options, programs: &Programs, data: &Path) -> Result<()> {
    let on_data = |program: Program| program.arg("--data").arg(data).option("--threads", 2);
    let train = || on_data(programs.ours("tl-mnist").arg("train").arg("--json"));
    let torch = on_data(programs.python_peer("train_torch.py")).option("--model", "lenet");

    let (mut rows, mut total_seconds, mut total_accuracy) = (Vec::new(), 0.0, 0.0);
    let mut torch_seconds = f64::INFINITY;
    for seed in 0..SEEDS {
        eprintln!("training with seed {seed}");
        let lines = train().option("--seed", seed).lines()?;
        let start = lines
            .iter()
            .find(|line| line["event"] == "start")
            .context("the run has no start")?;
        ensure!(
            start["train_samples"] == 60_000,
            "{} is not full MNIST",
            data.display()
        );
        let (seconds, accuracy) = outcome(&lines)?;
        rows.push(vec![
            seed.to_string(),
            format!("{seconds:.2}"),
            accuracy_text(accuracy),
        ]);
        total_seconds += seconds;
        total_accuracy += accuracy;
        if options.uses(Peer::Torch) && seed < options.rounds.get() {
            torch_seconds = torch_seconds.min(outcome(&torch.lines()?)?.0);
        }
    }
    let (seconds, accuracy) = (total_seconds / SEEDS as f64, total_accuracy / SEEDS as f64);
    let accuracy = judged(accuracy_text(accuracy), accuracy >= TARGET_ACCURACY);
    rows.push(vec!["Mean".to_owned(), format!("{seconds:.2}"), accuracy]);
    table::heading(
        "Time to 99%",
        "The default recipe on two threads, without file loading and evaluation.",
    );
    table::print(&["Seed", "Seconds", "Test accuracy"], &rows);
    if options.uses(Peer::Torch) {
        let ratio = table::at_least(torch_seconds / seconds, TARGET_SPEED_UP);
        println!(
            "\nPlain PyTorch's fastest `lenet` epoch took {torch_seconds:.1} s, which is {ratio} the mean \
             (at least {TARGET_SPEED_UP}×)."
        );
    }

    if cfg!(unix) {
        let lenet = train().option("--model", "lenet").option("--epochs", 1);
        let line = programs
            .probe("resident")
            .arg("--")
            .running(lenet)
            .last_line()?;
        let megabytes = number(&line, "resident_bytes")? / 1e6;
        let figure = judged(format!("{megabytes:.0} MB"), megabytes < RESIDENT_LIMIT_MB);
        println!("\nOur `lenet` epoch peaks at {figure} resident (under {RESIDENT_LIMIT_MB} MB).");
    }
    Ok(())
}

/// A run's training seconds and final accuracy.
fn outcome(lines: &[Value]) -> Result<(f64, f64)> {
    let epochs: Vec<&Value> = lines
        .iter()
        .filter(|line| line["event"] == "epoch")
        .collect();
    let seconds = epochs
        .iter()
        .map(|epoch| number(epoch, "seconds"))
        .sum::<Result<f64>>()?;
    Ok((
        seconds,
        number(
            epochs.last().context("the run finished no epoch")?,
            "test_accuracy",
        )?,
    ))
}

fn accuracy_text(accuracy: f64) -> String {
    format!("{:.2}%", 100.0 * accuracy)
}
