//! The reference workloads against every peer.

use anyhow::Result;

use super::Options;
use super::chart::{self, Lead};
use super::program::{Program, Timings};
use super::setup::{Peer, Programs};
use super::table::{self, amount};
use super::workloads::{WORKLOADS, Workload};
use crate::workspace_root;

struct Rival {
    label: &'static str,
    program: Program,
}

impl Rival {
    /// The runs that count against ours on `threads` threads.
    fn runs(
        &self,
        options: &Options,
        workload: &Workload,
        threads: usize,
    ) -> impl Iterator<Item = Program> {
        let program = self.program.clone().option("--workload", workload.name);
        options
            .threads_up_to(threads)
            .map(move |threads| program.clone().option("--threads", threads))
    }
}

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    let torch = |mode| programs.python_peer("peer_torch.py").option("--mode", mode);
    let everyone = [
        (Peer::Torch, "PyTorch", torch("eager")),
        (Peer::Torch, "tuned PyTorch", torch("tuned")),
        (Peer::Jax, "JAX", programs.python_peer("peer_jax.py")),
        (Peer::Candle, "candle", programs.rust_peer("candle")),
        (Peer::Burn, "burn", programs.rust_peer("burn")),
    ];
    let complete = everyone.iter().all(|(peer, ..)| options.uses(*peer))
        && options.workloads().count() == WORKLOADS.len();
    let rivals = everyone
        .into_iter()
        .filter(|(peer, ..)| options.uses(*peer));
    let rivals: Vec<Rival> = rivals
        .map(|(_, label, program)| Rival { label, program })
        .collect();

    let mut runs = vec![programs.peak("f32"), programs.peak("f64")];
    for workload in options.workloads() {
        for threads in options.threads() {
            runs.push(programs.step(workload.name, threads));
            runs.extend(
                rivals
                    .iter()
                    .flat_map(|rival| rival.runs(options, workload, threads)),
            );
        }
    }
    let steps = Steps {
        options,
        programs,
        timings: Timings::measure(options, &runs)?,
        rivals,
    };

    steps.print_introduction(&runs)?;
    let mut leads = Vec::new();
    for threads in options.threads() {
        leads.extend(steps.print_table(threads)?);
    }
    let headline = complete.then(|| workspace_root().join("docs/speed.svg"));
    if let Some(path) = options.chart.clone().or(headline) {
        let labels: Vec<&str> = steps.rivals.iter().map(|rival| rival.label).collect();
        chart::draw(&path, &leads, &labels)?;
        eprintln!("drew {}", path.display());
    }
    Ok(())
}

struct Steps<'a> {
    options: &'a Options,
    programs: &'a Programs,
    rivals: Vec<Rival>,
    timings: Timings,
}

impl Steps<'_> {
    fn peak(&self, dtype: &str) -> Result<f64> {
        self.timings.gflops(&self.programs.peak(dtype))
    }

    fn print_introduction(&self, runs: &[Program]) -> Result<()> {
        let field = |run, name: &str| self.timings.line(run)[name].as_str().unwrap_or("unknown");
        let mut versions: Vec<String> = runs
            .iter()
            .map(|run| format!("{} {}", field(run, "peer"), field(run, "version")))
            .collect();
        versions.sort();
        versions.dedup();
        let explanation = format!(
            "Median µs per step. A peer counts with its best time on up to that many threads, and the \
             speed-up is over the fastest peer. One core's measured multiply-add peak ({}) is {:.1} GFLOP/s \
             in f32 and {:.1} in f64. The share of the peak uses the textbook operation count, so it passes \
             100% where kernels skip work. Programs: {}.",
            field(&runs[0], "isa"),
            self.peak("f32")?,
            self.peak("f64")?,
            versions.join(", ")
        );
        table::heading("Reference workloads", &explanation);
        Ok(())
    }

    fn print_table(&self, threads: usize) -> Result<Vec<Lead>> {
        let (mut rows, mut leads) = (Vec::new(), Vec::new());
        for workload in self.options.workloads() {
            let ours = self
                .timings
                .micros(&self.programs.step(workload.name, threads));
            let time_of = |rival: &Rival| {
                self.timings
                    .fastest(rival.runs(self.options, workload, threads))
            };
            let mut row = vec![workload.name.to_owned(), amount(ours)];
            row.extend(self.rivals.iter().map(time_of).map(amount));
            let target = workload.targets.get(threads - 1);
            match self
                .rivals
                .iter()
                .min_by(|a, b| time_of(a).total_cmp(&time_of(b)))
            {
                Some(fastest) => {
                    let speed_up = time_of(fastest) / ours;
                    row.push(table::at_least(speed_up, target.copied().unwrap_or(1.0)));
                    leads.push(Lead {
                        workload: workload.name,
                        threads,
                        speed_up,
                        over: fastest.label,
                    });
                }
                None => row.push("–".to_owned()),
            }
            row.push(target.map_or("–".to_owned(), |target| format!("{target}×")));
            let gflops = workload.flops as f64 / ours / 1e3;
            row.push(table::percent(
                gflops / (self.peak(workload.dtype)? * threads as f64),
            ));
            rows.push(row);
        }
        let title = table::count(threads, "thread");
        let mut header = vec![title.as_str(), "torch-lite"];
        header.extend(self.rivals.iter().map(|rival| rival.label));
        header.extend(["Speed-up", "Target", "Share of peak"]);
        table::print(&header, &rows);
        Ok(leads)
    }
}
