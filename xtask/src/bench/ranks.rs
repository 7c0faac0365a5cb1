//! What sharing a batch between two MPI ranks costs, on one machine.

use std::path::Path;

use anyhow::{Context, Result};

use super::Options;
use super::program::{Program, number};
use super::setup::Programs;
use super::table::{self, amount};

/// Models and batch sizes, with steps that take about half a second and end within an epoch.
const CASES: [(&str, usize, usize); 6] = [
    ("mlp", 64, 900),
    ("fast", 64, 600),
    ("fast", 512, 80),
    ("lenet", 64, 300),
    ("wide", 64, 60),
    ("cnn", 64, 20),
];

pub fn run(options: &Options, programs: &Programs, data: &Path) -> Result<()> {
    let mut rows = Vec::new();
    for (model, batch, steps) in CASES {
        let train = |batch: usize, threads: usize| {
            let program = programs.ours("tl-mnist").arg("train").arg("--json");
            let program = program.arg("--data").arg(data).option("--model", model);
            (program
                .option("--batch-size", batch)
                .option("--threads", threads))
            .option("--max-steps", steps)
        };
        let two_ranks = |transport: &str| {
            let line = format!(
                "--allow-run-as-root --oversubscribe -n 2 --mca pml ob1 --mca btl self,{transport} \
                 --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
            );
            let mpirun = line.split(' ').fold(Program::new("mpirun"), Program::arg);
            mpirun.running(train(batch, 1).arg("--mpi"))
        };
        let runs = [
            train(batch, 1),
            train(batch / 2, 1),
            train(batch, 2),
            two_ranks("vader"),
            two_ranks("tcp"),
        ];
        let (mut best, mut parameters) = ([f64::INFINITY; 5], 0.0);
        for round in 1..=options.rounds.get() {
            eprintln!("round {round}/{}: {model} at batch {batch}", options.rounds);
            for (run, best) in runs.iter().zip(&mut best) {
                let lines = run.lines()?;
                let end = lines.last().context("the run printed nothing")?;
                *best = best.min(1e6 * number(end, "seconds")? / steps as f64);
                parameters = number(&lines[0], "parameters")?;
            }
        }
        let mut row = vec![model.to_owned(), amount(parameters), batch.to_string()];
        row.extend(best.map(amount));
        row.extend([best[3], best[4]].map(|shared| table::times(best[0] / shared)));
        rows.push(row);
    }
    table::heading(
        "Two ranks",
        "Mean µs per step of `tl-mnist` in f32, with one thread per rank. What two ranks take beyond \
         half the batch is the cost of the exchange.",
    );
    let header = "Model|Parameters|Batch|1 thread|Half the batch|2 threads|2 ranks, shared memory|2 ranks, TCP|Speed-up, shared memory|Speed-up, TCP";
    table::print(&header.split('|').collect::<Vec<_>>(), &rows);
    Ok(())
}
